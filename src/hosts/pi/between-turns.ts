import { contentText, getPromptCacheTtlMs, type Message } from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, SettingsManager } from "@earendil-works/pi-coding-agent";
import type { Forerun, TurnEnd } from "../../index.ts";
import type { Forks, MainCall, PiConfig } from "./model/forks.ts";
import { Rebuilder } from "./model/rebuild.ts";

/** Long enough that cycling through models or thinking levels starts nothing on the way. */
const REST_MS = 1000;

/** Follows the changes that the user makes to the conversation between turns, and tells the coordinator of each. */
export class BetweenTurns {
  readonly rebuilder: Rebuilder;
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #forerun: Forerun<Message, PiConfig>;
  readonly #forks: Forks;
  /** Whether the coordinator has yet to be told what the conversation has become. */
  #stale = false;
  /** While the user's shell command runs: how many had been recorded before it. pi has no event for its end. */
  #commandsBefore: number | undefined;
  /** Cycling to another provider's model is no wish yet to send that provider the conversation. */
  #passing = false;
  #timer: NodeJS.Timeout | undefined;

  /** `onOutdated` hears that pi's last request no longer stands for the conversation. */
  constructor(
    pi: ExtensionAPI,
    ctx: ExtensionContext,
    { forerun, forks }: { forerun: Forerun<Message, PiConfig>; forks: Forks },
    onOutdated: (reason: string) => void,
  ) {
    [this.#pi, this.#ctx, this.#forerun, this.#forks] = [pi, ctx, forerun, forks];
    this.rebuilder = new Rebuilder(pi, ctx, forks);
    const outdate = (reason: string, keepCommands = false): void => {
      onOutdated(reason);
      forerun.invalidate(reason, { keepCommands });
      this.changed();
    };
    pi.on("model_select", ({ source, model }) => {
      this.#passing = source === "cycle" && model.provider !== forks.main?.model.provider;
      outdate("the model changed");
    });
    pi.on("thinking_level_select", () => outdate("the thinking level changed"));
    pi.on("session_compact", () => outdate("the conversation was compacted", true));
    pi.on("user_bash", ({ excludeFromContext }) => {
      // The model never hears of a `!!` command, and what that changes in the project is checked on accept.
      if (excludeFromContext) return;
      this.#commandsBefore = this.#commands();
      outdate("you ran a command", true);
    });
    pi.on("session_tree", () => {
      forerun.input.dismiss();
      outdate("the conversation moved to another branch");
    });
  }

  changed(): void {
    this.#stale = true;
    clearTimeout(this.#timer);
    if (this.#passing) return;
    this.#timer = setTimeout(() => {
      if (this.#ready) this.#catchUp();
      else this.changed();
    }, REST_MS).unref();
  }

  ask(): void {
    if (this.#stale && this.#ready) this.#catchUp();
    this.#forerun.ask();
  }

  /** For when pi makes a request of its own, or closes. */
  cancel(): void {
    clearTimeout(this.#timer);
    [this.#stale, this.#passing, this.#commandsBefore] = [false, false, undefined];
  }

  limitsOf(main: MainCall): TurnEnd {
    const { model, options } = main;
    const { enabled, reserveTokens } = SettingsManager.inMemory(this.#pi.getSettings()).getCompactionSettings(
      model,
    );
    return {
      withhold: inPlanMode(main) ? "plan mode is on" : undefined,
      cacheTtlMs: getPromptCacheTtlMs(model, options),
      contextLimit: model.contextWindow - (enabled ? reserveTokens : 0),
    };
  }

  get #ready(): boolean {
    return this.#ctx.isIdle() && this.#commands() !== this.#commandsBefore;
  }

  #commands(): number {
    const entries = this.#ctx.sessionManager.getEntries();
    return entries.filter((entry) => entry.type === "message" && entry.message.role === "bashExecution")
      .length;
  }

  #catchUp(): void {
    this.cancel();
    try {
      const call = this.rebuilder.rebuild();
      if (typeof call === "string") this.#forerun.invalidate(call, { keepCommands: true });
      else if (call) {
        this.#forks.main = call;
        this.#forerun.conversationChanged(call.request, this.limitsOf(call));
      }
    } catch (error) {
      this.#forerun.invalidate(`forerun failed: ${error}`);
    }
  }
}

/** pi has no plan mode of its own. Its example extension, and those based on it, send this marker. */
export function inPlanMode({ request }: MainCall): boolean {
  const last = request.history.findLast(({ role }) => role === "user");
  return last?.role === "user" && contentText(last.content).trimStart().startsWith("[PLAN MODE ACTIVE]");
}
