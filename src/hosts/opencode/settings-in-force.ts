import { isDeepStrictEqual } from "node:util";
import { type Forerun, resolveSettings, type ResolvedSettings as Settings } from "../../index.ts";
import { readSettings } from "../settings-file.ts";
import type { WireConfig, WireMessage } from "../wire/index.ts";
import type { ServerApi } from "./api.ts";
import type { Desk } from "./desk.ts";
import type { Facts } from "./facts.ts";
import { findFastModel } from "./models.ts";
import { settingsFiles } from "./settings.ts";

/** A conversation with no terminal, such as that of `opencode run`, gets nothing and leaves nothing. */
export const UNATTENDED = {
  suggestions: false,
  speculation: false,
  approvals: false,
  readCache: false,
  history: false,
};

/** Reads one conversation's settings, and gives the coordinator those that apply to it now. */
export class SettingsInForce {
  given: Settings = resolveSettings({}).settings;
  readonly #api: ServerApi;
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #facts: Facts;
  readonly #desk: Desk;
  #unsaved: Partial<Settings> = {};
  #inForce: Settings | undefined;

  constructor(api: ServerApi, forerun: Forerun<WireMessage, WireConfig>, facts: Facts, desk: Desk) {
    [this.#api, this.#forerun, this.#facts, this.#desk] = [api, forerun, facts, desk];
  }

  get suggests(): boolean {
    return this.#inForce?.suggestions === true;
  }

  get runsPastQuestions(): boolean {
    return Boolean(this.#inForce?.speculation && this.#inForce.approvals);
  }

  async load(unsaved = this.#unsaved): Promise<void> {
    this.#unsaved = unsaved;
    const { location, options } = this.#api;
    const read = await readSettings(settingsFiles(location.project.directory));
    // A project's opencode.json can set a plugin's options, so these too can only tighten.
    const { settings, problems } = resolveSettings({ user: read.settings, project: options });
    for (const problem of read.problems) this.#desk.notify(problem);
    for (const problem of problems.project) this.#desk.notify(`opencode.json: ${problem}`);
    this.given = { ...settings, ...unsaved };
    this.apply();
  }

  apply(): void {
    const [{ fastModel }, { model, models }] = [this.given, this.#facts];
    const found = fastModel && model ? findFastModel(fastModel, model, models) : undefined;
    if (found && "problem" in found)
      this.#desk.notify(`forerun.fastModel: ${found.problem}. The main model is used`);
    const settings = {
      ...this.given,
      fastModel: found && "modelID" in found ? found.modelID : "",
      ...(!this.#desk.attended && UNATTENDED),
    };
    if (!isDeepStrictEqual(settings, this.#inForce)) this.#forerun.configure(settings);
    this.#inForce = settings;
  }
}
