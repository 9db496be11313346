import {
  type AssistantMessage,
  contentText,
  createAssistantMessageEventStream,
  getPromptCacheTtlMs,
  lazyStream,
  type Message,
} from "@earendil-works/pi-ai";
import { type ExtensionAPI, type ExtensionContext, SettingsManager } from "@earendil-works/pi-coding-agent";
import { systemClock } from "../../base/clock.ts";
import { poll } from "../../base/poll.ts";
import {
  Forerun,
  type ForerunEvent,
  type Host,
  printable,
  type ResolvedSettings as Settings,
} from "../../index.ts";
import { BetweenTurns, PLAN_MODE } from "../kit/between-turns.ts";
import { Commands } from "../kit/commands.ts";
import { SearchOrder } from "../kit/search-order.ts";
import { withCacheMarkers } from "./model/dashscope.ts";
import { Forks, type MainCall, mainCall, type PiConfig, type PiRequest } from "./model/forks.ts";
import { piMessages, toPiUsage } from "./model/messages.ts";
import { ProviderTap, type Stream } from "./model/provider.ts";
import { serve } from "./model/serve.ts";
import { Approvals } from "./permissions/approvals.ts";
import { Hooks } from "./permissions/hooks.ts";
import { Permissions, strictest } from "./permissions/permissions.ts";
import { Saved } from "./saved.ts";
import type { GhostEditor } from "./screen/editor.ts";
import { PreviewPanel } from "./screen/preview-panel.ts";
import { drawReply } from "./screen/replies.ts";
import { findModel, settingsFiles, settingsFor } from "./settings.ts";
import { followCalls } from "./tools/live-calls.ts";
import { OfferedTools } from "./tools/offered.ts";
import { Registry } from "./tools/registry.ts";

const UNSEEN = "pi's requests for this model cannot be seen";

/** One pi conversation: turns pi's events into calls on the coordinator, and its events into pi's screen. */
export class Session {
  readonly #commands: Commands<Message, PiConfig>;
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #editor: GhostEditor;
  readonly #forerun: Forerun<Message, PiConfig>;
  readonly #preview: PreviewPanel;
  readonly #approvals: Approvals;
  readonly #figures: Saved;
  readonly #tap: ProviderTap;
  readonly #forks: Forks;
  readonly #between: BetweenTurns<Message, PiConfig>;
  #settings: Settings;
  /** The answer to pi's latest request. */
  #answer: AssistantMessage | undefined;
  /** Whether a request of this turn has come through the tap. */
  #seen = false;
  #status: string | undefined;
  #planWatch: AbortController | undefined;
  #closed = false;

  static async open(pi: ExtensionAPI, ctx: ExtensionContext, editor: GhostEditor): Promise<Session> {
    const session = new Session(pi, ctx, editor, await settingsFor(ctx));
    await session.#forerun.ready;
    void session.#forerun.introduce().then((line) => {
      if (line && !session.#closed) ctx.ui.notify(`forerun: ${line}`, "info");
    });
    return session;
  }

  private constructor(pi: ExtensionAPI, ctx: ExtensionContext, editor: GhostEditor, settings: Settings) {
    this.#pi = pi;
    this.#ctx = ctx;
    this.#editor = editor;
    this.#settings = settings;
    const permissions = new Permissions(pi, ctx);
    const guarded = new Saved(pi, ctx, "forerun_guarded", {});
    const registry = new Registry(pi);
    const hooks = new Hooks(ctx.cwd, (call) => permissions.foresees(call), guarded.value, registry);
    pi.on("agent_settled", () => guarded.save(hooks.paths));
    const order = new SearchOrder((result) => result.split("\n"));
    const tools = new OfferedTools(pi, ctx, { registry, hooks, order, settings: () => this.#settings });
    this.#forks = new Forks(ctx.modelRegistry);
    const host: Host<Message, PiConfig> = {
      cwd: ctx.cwd,
      callModel: (request, options) => this.#forks.call(request, options),
      get tools() {
        return tools.current;
      },
      messages: piMessages((call) => tools.prepare(call)),
      reportsRuns: true,
      veto: async (call) => strictest(await Promise.all([permissions.veto(call), hooks.veto(call)])),
      mayAsk: (call) => permissions.mayAsk(call, registry.hooking("tool_call")),
      allowsByName: (call) => permissions.allowsByName(call),
      denies: (path) => permissions.denies(path) ?? hooks.denies(path),
    };
    const forerun = new Forerun(host, { settings, onEvent: (event) => this.#show(event) });
    this.#forerun = forerun;
    this.#figures = new Saved(pi, ctx, "forerun_figures", forerun.figures());
    forerun.reset(this.#figures.value);
    this.#tap = new ProviderTap(ctx.modelRegistry, (inner) => this.#intercepting(inner));
    this.#preview = new PreviewPanel(ctx, editor, forerun);
    this.#between = new BetweenTurns(forerun);
    this.#commands = new Commands(forerun, {
      files: settingsFiles(),
      settings: () => this.#settings,
      reload: async (unsaved) => {
        this.#settings = { ...(await settingsFor(ctx)), ...unsaved };
        forerun.configure(this.#settings);
      },
      isIdle: () => ctx.isIdle(),
      findModel(name) {
        const found = findModel(ctx, name);
        // A bare id is saved as typed only if just one usable provider has it.
        return "unique" in found && found.unique ? { name } : found;
      },
    });
    this.#approvals = new Approvals(pi, ctx, {
      forerun,
      hooks,
      messages: host.messages,
      conversation: () => {
        if (this.#forks.main && inPlanMode(this.#forks.main)) return PLAN_MODE;
        return this.#conversation ?? this.#between.outdated ?? UNSEEN;
      },
      isOn: () => this.#settings.approvals && this.#settings.speculation,
      size: () => editor.size,
    });
    followCalls(pi, { forerun, registry, hooks, order, approvals: this.#approvals });
    editor.actions = {
      input: forerun.input,
      preview: this.#preview,
      ask: () => forerun.ask(),
      acceptsOnEnter: () => this.#settings.acceptOnEnter,
      resized: () => this.#redraw(),
    };
    this.#listen();
  }

  /** pi's latest request with its answer appended. */
  get #conversation(): PiRequest | undefined {
    const request = this.#forks.main?.request;
    if (!request || !this.#answer || this.#between.outdated) return undefined;
    return { ...request, history: [...request.history, this.#answer] };
  }

  async command(argument: string): Promise<void> {
    await drawReply(await this.#commands.run(argument), this.#ctx, this.#preview);
  }

  submitted(text: string): void {
    this.#forerun.submit(text);
  }

  beforeTurn(): void {
    this.#answer = undefined;
    this.#seen = false;
    this.#planWatch?.abort();
    this.#editor.attach();
  }

  /** `stays` is false where pi goes on to another conversation. */
  async close(stays: boolean): Promise<void> {
    this.#editor.actions = undefined;
    this.#preview.close();
    this.#closed = true;
    this.#planWatch?.abort();
    this.#ctx.ui.setStatus("forerun", undefined);
    await this.#forerun.close();
    this.#tap.remove();
    // `--continue` opens the session that was written last, which must not be one that the user has left.
    if (stays) this.#figures.save(this.#forerun.figures());
  }

  #listen(): void {
    const pi = this.#pi;
    const forerun = this.#forerun;
    pi.on("model_select", () => this.#between.changed("model"));
    pi.on("thinking_level_select", () => this.#between.changed("thinking"));
    pi.on("session_compact", () => this.#between.changed("compaction"));
    pi.on("session_tree", () => this.#between.changed("rewind"));
    pi.on("user_bash", ({ excludeFromContext }) => {
      // The model never hears of a `!!` command, and what that changes in the project is checked on accept.
      if (!excludeFromContext) this.#between.changed("command");
    });
    pi.on("agent_settled", ({ aborted }) => {
      this.#settled(aborted);
      this.#figures.save(forerun.figures());
    });
    pi.on("turn_start", () => {
      if (this.#ctx.model && !this.#closed) this.#tap.follow(this.#ctx.model);
    });
    pi.on("ui_prompt_start", () => {
      if (!forerun.input.ghost) forerun.input.dismiss();
    });
    pi.on("message_end", ({ message }) => {
      if (message.role === "assistant" || message.role === "toolResult")
        forerun.mention(contentText(message.content));
    });
  }

  #intercepting(inner: Stream): Stream {
    return (given, context, givenOptions = {}) => {
      const [model, options] = withCacheMarkers(given, givenOptions);
      const live = (sent = options): ReturnType<Stream> =>
        lazyStream(model, async () => inner(model, context, sent), undefined, options.signal);
      // Compaction and summaries have a session id of their own. Forks and cache warming disable continuation.
      if (this.#closed || options.sessionId !== this.#ctx.sessionManager.getSessionId()) return live();
      if (options.maxTokens === 1) this.#forerun.recordCacheRefresh();
      if (options.disableContinuation || options.maxTokens === 1 || this.#ctx.isIdle()) return live();

      this.#between.requested();
      const call = mainCall(model, context.messages, options);
      this.#forks.main = call;
      this.#answer = undefined;
      this.#seen = true;
      const out = createAssistantMessageEventStream();
      void serve(this.#forerun, call, this.#forks.rewrites, live, (event) => out.push(event)).then((last) => {
        if (last?.type === "done" && this.#forks.main === call) this.#answer = last.message;
        if (last) out.push(last);
        out.end();
      });
      return out;
    };
  }

  #settled(aborted: boolean): void {
    const { main } = this.#forks;
    this.#editor.sync();
    if (!main || aborted || this.#answer?.stopReason !== "stop") {
      const withhold = aborted || this.#seen ? undefined : UNSEEN;
      this.#forerun.turnEnded(undefined, { withhold });
      return;
    }
    const { model, options } = main;
    const compaction = SettingsManager.inMemory(this.#pi.getSettings()).getCompactionSettings(model);
    const dialog = this.#editor.focused ? undefined : "a dialog was open";
    this.#between.turnEnded(this.#conversation, {
      planning: inPlanMode(main),
      withhold: dialog,
      cacheTtlMs: getPromptCacheTtlMs(model, options),
      contextLimit: model.contextWindow - (compaction.enabled ? compaction.reserveTokens : 0),
    });
    if (inPlanMode(main)) void this.#watchPlanMode();
  }

  /** No event tells of the end of plan mode, but the extension then gives pi its other tools back. */
  async #watchPlanMode(): Promise<void> {
    const before = this.#pi.getActiveTools();
    const hasEnded = async (): Promise<true | undefined> =>
      this.#pi.getActiveTools().some((name) => !before.includes(name)) || undefined;
    this.#planWatch = new AbortController();
    if (await poll(hasEnded, systemClock, this.#planWatch.signal)) this.#between.leftPlanMode();
  }

  #show(event: ForerunEvent): void {
    if (this.#closed) return;
    if (event.type === "redraw") this.#redraw();
    else if (event.type === "cleared") this.#editor.resumeAccept();
    else if (event.type === "added" && event.send)
      this.#pi.sendUserMessage(event.text, { deliverAs: "followUp" });
    else if (event.type === "added") this.#editor.restore(event.text);
    else if (event.type === "notice") this.#ctx.ui.notify(printable(`forerun: ${event.text}`), "warning");
    // pi's footer counts the usage of served answers already, so only the other accounts are added.
    else if (event.type === "spent" && (event.account === "suggestion" || event.account === "wasted")) {
      const [provider = "", ...id] = event.model.split("/");
      this.#pi.appendUsage({
        kind: `forerun_${event.account}`,
        provider,
        model: id.join("/"),
        usage: toPiUsage(event.usage),
      });
      if (this.#ctx.isIdle()) this.#figures.save(this.#forerun.figures());
    }
  }

  #redraw(): void {
    const status = this.#forerun.status(this.#editor.size.columns);
    if (status !== this.#status) this.#ctx.ui.setStatus("forerun", status);
    this.#status = status;
    this.#approvals.redraw();
    void this.#preview.refresh();
    this.#editor.redraw();
  }
}

/** pi has no plan mode of its own. Its example extension, and those based on it, send this marker. */
function inPlanMode({ request }: MainCall): boolean {
  const last = request.history.findLast(({ role }) => role === "user");
  return last?.role === "user" && contentText(last.content).trimStart().startsWith("[PLAN MODE ACTIVE]");
}
