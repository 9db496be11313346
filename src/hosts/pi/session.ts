import {
  type AssistantMessage,
  contentText,
  createAssistantMessageEventStream,
  lazyStream,
  type Message,
} from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import {
  Forerun,
  type ForerunEvent,
  type Host,
  printable,
  type ResolvedSettings as Settings,
} from "../../index.ts";
import { BetweenTurns, inPlanMode } from "./between-turns.ts";
import { Commands, settingsFor } from "./commands.ts";
import { withCacheMarkers } from "./model/dashscope.ts";
import { Forks, mainCall, type PiConfig, type PiRequest } from "./model/forks.ts";
import { piMessages, toPiUsage } from "./model/messages.ts";
import { ProviderTap, type Stream } from "./model/provider.ts";
import { serve } from "./model/serve.ts";
import { Approvals } from "./permissions/approvals.ts";
import { Hooks } from "./permissions/hooks.ts";
import { Permissions, strictest } from "./permissions/permissions.ts";
import { Saved } from "./saved.ts";
import type { GhostEditor } from "./screen/editor.ts";
import { PreviewPanel } from "./screen/preview-panel.ts";
import { Extensions } from "./tools/extensions.ts";
import { PiTools } from "./tools/tools.ts";

/** One pi conversation: turns pi's events into calls on the coordinator, and its events into pi's screen. */
export class Session {
  readonly commands: Commands;
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #editor: GhostEditor;
  readonly #forerun: Forerun<Message, PiConfig>;
  readonly #preview: PreviewPanel;
  readonly #approvals: Approvals;
  readonly #figures: Saved;
  readonly #tap: ProviderTap;
  readonly #forks: Forks;
  readonly #between: BetweenTurns;
  /** The answer to pi's latest request. Undefined once anything else has changed the conversation. */
  #answer: AssistantMessage | undefined;
  #withhold: string | undefined;
  #status: string | undefined;
  #closed = false;

  static async open(pi: ExtensionAPI, ctx: ExtensionContext, editor: GhostEditor): Promise<Session> {
    const session = new Session(pi, ctx, editor, await settingsFor(ctx));
    await session.#forerun.ready;
    // It may be a resumed conversation.
    session.#between.changed();
    void session.#forerun.introduce().then((line) => {
      if (line && !session.#closed) ctx.ui.notify(`forerun: ${line}`, "info");
    });
    return session;
  }

  private constructor(pi: ExtensionAPI, ctx: ExtensionContext, editor: GhostEditor, settings: Settings) {
    [this.#pi, this.#ctx, this.#editor] = [pi, ctx, editor];
    const permissions = new Permissions(pi, ctx);
    const guarded = new Saved(pi, ctx, "forerun_guarded", {});
    const extensions = new Extensions(pi);
    const hooks = new Hooks(ctx.cwd, (call) => permissions.foresees(call), guarded.value, extensions);
    pi.on("agent_settled", () => guarded.save(hooks.paths));
    const tools = new PiTools(pi, ctx, hooks, extensions, () => this.commands.settings);
    this.#forks = new Forks(ctx.modelRegistry);
    const host: Host<Message, PiConfig> = {
      cwd: ctx.cwd,
      callModel: (request, options) => this.#forks.call(request, options),
      get tools() {
        return tools.offered;
      },
      messages: piMessages((call) => tools.prepare(call)),
      async veto(call) {
        const forms = hooks.rewrites.forms(call);
        return strictest(
          await Promise.all(forms.flatMap((form) => [permissions.veto(form), hooks.veto(form)])),
        );
      },
      denies: (path) => permissions.denies(path) ?? hooks.denies(path),
    };
    const forerun = new Forerun(host, { settings, onEvent: (event) => this.#show(event) });
    this.#forerun = forerun;
    this.#figures = new Saved(pi, ctx, "forerun_figures", forerun.figures());
    forerun.reset(this.#figures.value);
    this.#tap = new ProviderTap(ctx.modelRegistry, (inner) => this.#intercepting(inner));
    this.#preview = new PreviewPanel(ctx, editor, forerun);
    this.#between = new BetweenTurns(pi, ctx, { forerun, forks: this.#forks }, (reason) => {
      [this.#answer, this.#withhold] = [undefined, reason];
    });
    const ask = (): void => this.#between.ask();
    this.commands = new Commands(ctx, forerun, { preview: this.#preview, ask }, settings);
    this.#approvals = new Approvals(pi, ctx, {
      forerun,
      hooks,
      messages: host.messages,
      conversation: () => (this.#forks.main && inPlanMode(this.#forks.main) ? undefined : this.#conversation),
      rows: () => editor.size.rows,
    });
    tools.install(forerun);
    editor.actions = {
      input: forerun.input,
      preview: this.#preview,
      ask,
      acceptsOnEnter: () => this.commands.settings.acceptOnEnter,
      resized: () => this.#redraw(),
    };
    this.#listen();
  }

  /** pi's latest request with its answer appended. */
  get #conversation(): PiRequest | undefined {
    const [request, answer] = [this.#forks.main?.request, this.#answer];
    return request && answer && { ...request, history: [...request.history, answer] };
  }

  submitted(text: string): void {
    this.#between.cancel();
    this.#forerun.submit(text);
  }

  beforeTurn(): void {
    this.#answer = undefined;
    this.#withhold = "pi's requests for this model cannot be seen";
    this.#editor.attach();
  }

  /** `stays` is false where pi goes on to another conversation. */
  async close(stays: boolean): Promise<void> {
    this.#editor.actions = undefined;
    this.#preview.close();
    this.#closed = true;
    this.#between.cancel();
    this.#ctx.ui.setStatus("forerun", undefined);
    await this.#forerun.close();
    this.#tap.remove();
    // `--continue` opens the session that was written last, which must not be one that the user has left.
    if (stays) this.#figures.save(this.#forerun.figures());
  }

  #listen(): void {
    const [pi, forerun] = [this.#pi, this.#forerun];
    // Before a compaction that the turn may set off.
    pi.on("agent_end", () => {
      const history = this.#conversation?.history;
      if (history) this.#between.rebuilder.learn(history);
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

      this.#between.cancel();
      const call = mainCall(model, context.messages, options);
      [this.#forks.main, this.#answer, this.#withhold] = [call, undefined, undefined];
      const out = createAssistantMessageEventStream();
      void serve(this.#forerun, call, this.#forks.rewrites, live, (event) => out.push(event)).then((last) => {
        if (last?.type === "done" && this.#forks.main === call && !this.#withhold)
          this.#answer = last.message;
        if (last) out.push(last);
        out.end();
      });
      return out;
    };
  }

  #settled(aborted: boolean): void {
    const [main, answer] = [this.#forks.main, this.#answer];
    this.#editor.sync();
    if (!main || !answer || aborted || answer.stopReason !== "stop") {
      this.#forerun.turnEnded(undefined, { withhold: aborted ? undefined : this.#withhold });
      return;
    }
    const limits = this.#between.limitsOf(main);
    const withhold = limits.withhold ?? (this.#editor.focused ? undefined : "a dialog was open");
    this.#forerun.turnEnded(this.#conversation, { ...limits, withhold });
  }

  #show(event: ForerunEvent): void {
    if (this.#closed) return;
    if (event.type === "redraw") this.#redraw();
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
      if (!this.#ctx.isIdle()) return;
      this.#figures.save(this.#forerun.figures());
      this.#between.rebuilder.remember();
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
