import type { Message } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { truncateToWidth } from "@earendil-works/pi-tui";
import { type Forerun, printable, type ResolvedSettings as Settings } from "../../index.ts";
import { modelName, type PiConfig } from "./model/forks.ts";
import { drawnLine } from "./screen/lines-widget.ts";
import type { PreviewPanel } from "./screen/preview-panel.ts";
import { loadSettings, saveSetting } from "./settings-file.ts";

/** `/forerun` and `/model --fast`, and the settings that they change. */
export class Commands {
  settings: Settings;
  readonly #ctx: ExtensionContext;
  readonly #forerun: Forerun<Message, PiConfig>;
  readonly #preview: PreviewPanel;
  readonly #ask: () => void;

  constructor(
    ctx: ExtensionContext,
    forerun: Forerun<Message, PiConfig>,
    { preview, ask }: { preview: PreviewPanel; ask(): void },
    settings: Settings,
  ) {
    this.#ctx = ctx;
    this.#forerun = forerun;
    this.#preview = preview;
    this.#ask = ask;
    this.settings = settings;
  }

  async forerun(argument: string): Promise<void> {
    const { ui } = this.#ctx;
    const log = /^log(?: +([1-9]\d*))?$/.exec(argument);
    if (log) this.#log(log[1] === undefined ? undefined : Number(log[1]));
    else if (argument === "guess") this.#guess();
    else if (argument === "")
      ui.notify(
        [
          `forerun is ${this.#state()}`,
          ...this.#forerun.report().lines,
          "/forerun log has each turn, and what you can do",
        ].join("\n"),
      );
    else if (argument === "preview") {
      if (this.#preview.available) this.#preview.open();
      else
        ui.notify(
          `Nothing to preview${this.#forerun.report().lastReason ? ": see /forerun log for why" : ""}`,
        );
    } else if (argument === "on" || argument === "off") {
      if (await this.#change("suggestions", argument === "on")) ui.notify(`forerun is ${this.#state()}`);
    } else
      warn(
        this.#ctx,
        `/forerun takes guess, preview, log [TURNS], on, off or nothing, not "${truncateToWidth(argument, 30, "…")}"`,
      );
  }

  async fastModel(name: string): Promise<void> {
    const clears = name === "off" || name === "none";
    const found = name === "" || clears ? undefined : findModel(this.#ctx, name);
    if (found && "problem" in found) return warn(this.#ctx, `/model --fast: ${found.problem}`);
    // A bare id is saved as typed only if just one usable provider has it. Otherwise the full name is saved.
    if (name !== "" && !(await this.#change("fastModel", found && (found.unique ? name : found.name))))
      return;
    const { fastModel, speculateOn } = this.settings;
    const work = speculateOn === "fast" ? "suggests and runs ahead" : "makes the suggestions";
    this.#ctx.ui.notify(
      fastModel ? `Fast model: ${fastModel} ${work}` : "No fast model. Set one with /model --fast NAME",
    );
  }

  #guess(): void {
    if (this.#ctx.isIdle()) this.#ask();
    else this.#ctx.ui.notify("A guess is made when this turn ends");
  }

  #log(turns: number | undefined): void {
    const { ui } = this.#ctx;
    const rows = this.#forerun.log(turns).flatMap((each) => drawnLine(each, ui.theme, this.#preview.columns));
    ui.notify(rows.join("\n") || "Nothing has happened since this conversation was opened");
  }

  #state(): string {
    const { suggestions, speculation, approvalMode } = this.settings;
    if (!suggestions) return "off";
    return speculation ? `on, in ${approvalMode} mode` : "on, with speculation off in the settings";
  }

  async #change<Key extends keyof Settings>(key: Key, value: Settings[Key] | undefined): Promise<boolean> {
    try {
      await saveSetting(key, value);
    } catch (error) {
      warn(this.#ctx, `forerun.${key} was not saved: ${(error as Error).message}`);
      // Turning forerun off takes effect even though it could not be saved.
      if (value === false) this.#use({ ...this.settings, [key]: value, approvals: false });
      return false;
    }
    this.#use(await settingsFor(this.#ctx));
    return true;
  }

  #use(settings: Settings): void {
    this.settings = settings;
    this.#forerun.configure(settings);
  }
}

/** The settings in force, with the fast model's full name. The user is told of every fault in them. */
export async function settingsFor(ctx: ExtensionContext): Promise<Settings> {
  const { settings, problems, fastModelFile } = await loadSettings(ctx.cwd, ctx.isProjectTrusted());
  const found = settings.fastModel ? findModel(ctx, settings.fastModel) : undefined;
  if (found && "problem" in found)
    problems.push(`${fastModelFile}: forerun.fastModel: ${found.problem}. The main model is used`);
  else if (!found && settings.speculateOn === "fast") {
    problems.push(
      `${fastModelFile}: forerun.speculateOn is "fast", but no fastModel is set. The main model is used`,
    );
  }
  for (const problem of problems) warn(ctx, problem);
  return { ...settings, fastModel: found && "name" in found ? found.name : "" };
}

function findModel(
  ctx: ExtensionContext,
  name: string,
): { name: string; unique: boolean } | { problem: string } {
  const { modelRegistry: registry, model: current } = ctx;
  const wanted = name.toLowerCase();
  const known = registry
    .getAll()
    .filter((model) => [modelName(model), model.id].some((form) => form.toLowerCase() === wanted));
  const usable = known.filter((model) => registry.hasConfiguredAuth(model));
  const exact = usable.find((model) => modelName(model).toLowerCase() === wanted);
  const chosen =
    exact ??
    (usable.length === 1 ? usable[0] : usable.find(({ provider }) => provider === current?.provider));
  if (chosen) return { name: modelName(chosen), unique: exact !== undefined || usable.length === 1 };
  const shown = `"${truncateToWidth(name, 60, "…")}"`;
  if (usable.length > 0) return { problem: `${shown} could be ${usable.map(modelName).join(" or ")}` };
  return {
    problem:
      known.length > 0
        ? `no login or key for the model ${shown}`
        : `unknown model ${shown} (/model lists them)`,
  };
}

function warn(ctx: ExtensionContext, text: string): void {
  ctx.ui.notify(printable(text), "warning");
}
