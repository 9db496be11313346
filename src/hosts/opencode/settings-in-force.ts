import { isDeepStrictEqual } from "node:util";
import { resolveSettings } from "../../conversation/resolve-settings.ts";
import type { Settings } from "../../conversation/settings.ts";
import { readSettings } from "../settings-file.ts";
import type { ServerApi } from "./api.ts";
import { HEARTBEAT_MS, type HostSettings } from "./link.ts";
import { findFastModel } from "./models.ts";
import type { SessionInfo } from "./session-info.ts";
import { settingsFiles } from "./settings.ts";

const MISSED_HEARTBEATS = 4;

/** A conversation with no terminal, such as that of `opencode run`, gets nothing and leaves nothing. */
export const UNATTENDED = {
  suggestions: false,
  speculation: false,
  approvals: false,
  readCache: false,
  history: false,
};

interface Listener {
  changed(settings: Settings): void;
  notify(problem: string): void;
}

/** One conversation's settings as they apply now: by the files, by its model, and by whether a terminal shows it. */
export class SettingsInForce {
  given: Settings = resolveSettings({}).settings;
  current: Settings = { ...this.given, ...UNATTENDED };
  /** Undefined until a terminal has shown the conversation. */
  host: HostSettings | undefined;
  readonly #firstAttended = Promise.withResolvers<void>();
  readonly firstAttended = this.#firstAttended.promise;
  readonly #api: ServerApi;
  readonly #info: SessionInfo;
  readonly #listener: Listener;
  #unsaved: Partial<Settings> = {};
  #lease: NodeJS.Timeout | undefined;

  constructor(api: ServerApi, info: SessionInfo, listener: Listener) {
    this.#api = api;
    this.#info = info;
    this.#listener = listener;
  }

  /** Whether a terminal that has shown this conversation is still running. */
  get attended(): boolean {
    return this.#lease !== undefined;
  }

  attend(host: HostSettings): void {
    const changed = !this.attended || !isDeepStrictEqual(host, this.host);
    clearTimeout(this.#lease);
    this.#lease = setTimeout(() => this.leave(), HEARTBEAT_MS * MISSED_HEARTBEATS).unref();
    this.host = host;
    if (changed) this.#apply({ force: true });
    this.#firstAttended.resolve();
  }

  leave(): void {
    clearTimeout(this.#lease);
    this.#lease = undefined;
    this.#apply();
  }

  async load(unsaved = this.#unsaved): Promise<void> {
    this.#unsaved = unsaved;
    const { location, options } = this.#api;
    const read = await readSettings(settingsFiles(location.project.directory));
    // A project's opencode.json can set a plugin's options, so these too can only tighten.
    const { settings, problems } = resolveSettings({ user: read.settings, project: options });
    for (const problem of read.problems) this.#listener.notify(problem);
    for (const problem of problems.project) this.#listener.notify(`opencode.json: ${problem}`);
    this.given = { ...settings, ...unsaved };
    this.#apply();
  }

  #apply({ force = false } = {}): void {
    const settings = { ...this.given, fastModel: this.#fastModel(), ...(!this.attended && UNATTENDED) };
    if (!force && isDeepStrictEqual(settings, this.current)) return;
    this.current = settings;
    this.#listener.changed(settings);
  }

  #fastModel(): string {
    const { model, models } = this.#info;
    if (!this.given.fastModel || !model) return "";
    const found = findFastModel(this.given.fastModel, model, models);
    if ("modelID" in found) return found.modelID;
    this.#listener.notify(`forerun.fastModel: ${found.problem}. The main model is used`);
    return "";
  }
}
