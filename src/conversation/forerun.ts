import { type Clock, systemClock } from "../base/clock.ts";
import type { Host, ModelAnswer, ModelRequest, ToolCall, ToolResult, Usage } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { CacheSafeParams } from "../engine/cache-safe-params.ts";
import type { Accepted } from "../engine/inject.ts";
import type { AnswerOptions } from "../engine/step.ts";
import { openSandbox } from "../sandbox/sandbox.ts";
import { firstStartLine } from "../sandbox/setup/first-start.ts";
import { recover } from "../workspace/apply/recover.ts";
import { Ledger } from "./accounts/ledger.ts";
import { type Report, reportOf } from "./accounts/report.ts";
import type { TurnLimits } from "./accounts/throttle.ts";
import { Baseline } from "./baseline.ts";
import type { ForerunEvent } from "./events.ts";
import type { Candidate } from "./guess/generate.ts";
import type { PendingCall } from "./question.ts";
import type { FollowupController } from "./screen/controller.ts";
import { type PreviewLine, previewOf } from "./screen/preview.ts";
import { type Settings, settingsFrom } from "./settings.ts";
import { Speculator } from "./speculator.ts";
import { SubAgent } from "./sub-agent.ts";
import { Suggester } from "./suggester.ts";
import { Turn } from "./turn.ts";
import { type Undo, undo } from "./undo.ts";

export interface ForerunOptions {
  settings?: Partial<Settings>;
  clock?: Clock;
  onEvent?(event: ForerunEvent): void;
}

export interface TurnEnd extends TurnLimits {
  /** A reason to make no suggestion, such as an open dialog. */
  withhold?: string;
}

/** The coordinator of one conversation: suggests after each turn, speculates, and serves the work on accept. */
export class Forerun<Message, Config = unknown> {
  /** The input box's side: its ghost text and its keys. */
  readonly input: FollowupController;
  /** Resolves when applies that a crash cut short have been dealt with. Await it before the first turn. */
  readonly ready: Promise<void>;
  readonly #host: Host<Message, Config>;
  readonly #ledger: Ledger;
  readonly #baseline: Baseline<Message, Config>;
  readonly #speculator: Speculator<Message, Config>;
  readonly #suggester: Suggester<Message, Config>;
  /** Undefined between turns. */
  #turn: Turn<Message, Config> | undefined;

  constructor(host: Host<Message, Config>, { settings, clock = systemClock, onEvent }: ForerunOptions = {}) {
    this.#host = host;
    this.#ledger = new Ledger(clock, onEvent, () => this.#speculator.settings);
    this.#speculator = new Speculator(host, settingsFrom(settings), clock, this.#ledger);
    this.#baseline = new Baseline(host, this.#ledger);
    this.#suggester = new Suggester(this.#speculator);
    this.input = this.#suggester.input;
    this.ready = recover().then((lines) => {
      for (const text of lines) this.#ledger.emit({ type: "notice", text });
    });
    this.#speculator.tidy(this.ready);
  }

  /** What the last good turn left for forks, such as `runForkedQuery`. */
  get params(): CacheSafeParams<Message, Config> | undefined {
    return this.#baseline.params;
  }

  /** On the user's first start, one line on which sandbox is in use, or what is missed and how to get it. */
  async introduce(): Promise<string | undefined> {
    const { sandbox, speculation, history } = this.#speculator.settings;
    // Remembering that it has been said takes a file, which `history` must allow.
    return sandbox && speculation && history ? firstStartLine(openSandbox) : undefined;
  }

  /** Changes the given settings, drops work that was done under the old ones, and lifts any pause. */
  configure(changes: Partial<Settings>): void {
    // A host may turn `history` off as its user leaves.
    void this.#ledger.saveLog();
    this.#speculator.configure(settingsFrom(changes, this.#speculator.settings));
    this.#ledger.throttle.forgive();
    const cause = because("host-changed", "the settings changed");
    this.#suggester.end(cause);
    this.#speculator.discardAll(cause);
  }

  /** The user has submitted a prompt, by Tab or by hand. `answer` and `inject` call this if the host has not. */
  submit(prompt: string): void {
    this.#begin(prompt, true);
  }

  /** Replay: the recorded answer to one of the host's own requests, or undefined if it must ask the model. */
  async answer(
    request: ModelRequest<Message, Config>,
    options?: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined> {
    const last = request.history.at(-1);
    const summary = last === undefined ? undefined : this.#host.messages.read(last);
    if (!this.#turn) this.submit(summary?.role === "user" ? summary.text : "");
    const turn = this.#turn;
    const answer = await turn?.answer(request, options);
    // A turn that has ended meanwhile has left a newer baseline than this request's.
    if (turn === this.#turn) this.#baseline.requested(request, answer !== undefined);
    return answer;
  }

  /**
   * Replay: the recorded result of a call, its changes applied, or undefined if the host must run it.
   * While a command is being waited for, `onOutput` is given the end of what it has printed.
   */
  async retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined> {
    return this.#turn?.retire(call, { signal, onOutput });
  }

  /** A call that `retire` left to the host has ended. Needed only of a host with `reportsRuns`. */
  ran(call: ToolCall): void {
    this.#turn?.ran(call);
  }

  /**
   * The host has stopped to ask the user about a call. forerun runs it out of sight and carries the turn on. A
   * yes is `retire`. Resolves when `effect` has all that it will have of this call.
   */
  async asking(pending: PendingCall<Message, Config>): Promise<void> {
    settingsFrom({ approvalMode: pending.approvalMode });
    // A host that resumes a conversation at a question has made no request in this turn.
    this.#turn ??= new Turn(this.#speculator, "", {}, true);
    await this.#turn.questions.asking(pending);
  }

  /** The call will not run as it stands: the user said no or edited it, or a rule blocked it. */
  refused(call: ToolCall): void {
    this.#turn?.refused(call);
    this.#ledger.emit({ type: "redraw" });
  }

  /** What a yes to this call will do, in about `rows` lines, to show beside the question. */
  effect(call: ToolCall, rows?: number): PreviewLine[] | undefined {
    return this.#turn?.questions.effect(call, rows);
  }

  /** For one run of a sub-agent, whose questions get their previews too. Close it when the run ends. */
  subAgent(host: Host<Message, Config>): SubAgent<Message, Config> {
    return new SubAgent(this.#speculator.forSubAgent(host));
  }

  /** Inject: submits the prompt and returns as much of its turn as is done, which may be only the prompt. */
  async inject(
    prompt: string,
    { signal, current }: { signal?: AbortSignal; current?: ModelRequest<Message, Config> } = {},
  ): Promise<Accepted<Message>> {
    const turn = this.#begin(prompt, false);
    const conversation = current ??
      this.params ?? { model: "", generationConfig: undefined as Config, history: [] };
    return turn.inject(conversation, this.answer.bind(this), signal);
  }

  /**
   * Reports one of the host's own model calls. The budget is a share of what these cost. `answer` is needed of a
   * host that does not call `retire` for each of its calls.
   */
  recordCall(
    call:
      | { request: ModelRequest<Message, Config>; usage?: Usage; ms?: number; answer?: Message }
      | { error: unknown },
  ): void {
    if ("error" in call) this.#ledger.throttle.failed(call.error);
    else {
      this.#ledger.throttle.liveCall(this.#ledger.spend("live", call.request, call.usage), call.ms);
      this.#turn?.answered(call.answer);
    }
  }

  /** The host has renewed the provider's prompt cache by a call of its own. */
  recordCacheRefresh(): void {
    this.#ledger.throttle.warmed();
  }

  /** `conversation` is the last request with its answer appended, or undefined after an error or an abort. */
  turnEnded(conversation: ModelRequest<Message, Config> | undefined, options: TurnEnd = {}): void {
    const ledger = this.#ledger;
    this.#suggester.end(because("went-on", "the conversation went on"));
    const pipelined = conversation && this.#turn?.takeNext(conversation);
    this.#endTurn(because("went-on", "the turn ended early"));
    ledger.log.turnEnded();
    const ended = this.#baseline.turnEnded(conversation, options);
    this.#suggester.turnEnded(ended, { withhold: hostsReason(options), pipelined });
    ledger.emit({ type: "redraw" });
    this.#speculator.tidy(this.#speculator.tidied.then(() => void ledger.history.save()));
  }

  /**
   * The conversation is changing, as by a model switch. The suggestion stays, and its work is dropped.
   * `keepCommands` spares finished commands, where the change is to the messages alone.
   */
  invalidate(reason: string, { keepCommands = false }: { keepCommands?: boolean } = {}): void {
    const cause = because("host-changed", reason);
    this.#suggester.invalidate(cause);
    this.#turn?.discard(cause);
    if (!keepCommands) this.#speculator.discardAll(cause);
    this.#baseline.outdated();
    this.#ledger.emit({ type: "redraw" });
  }

  /**
   * Between turns: what the conversation is now, after a model switch, a compaction, a resume or a command of the
   * user's. A suggestion that still applies is run ahead again. Otherwise there is a new guess. `runsLive` says
   * why the next request will differ even from this, so that the guess is only shown.
   */
  conversationChanged(
    conversation: ModelRequest<Message, Config>,
    options: TurnEnd & { runsLive?: string } = {},
  ): void {
    if (!this.#turn && !options.runsLive && this.#baseline.matches(conversation)) return;
    if (this.#turn || this.params?.model !== conversation.model)
      this.#endTurn(because("host-changed", "the model changed"));
    this.#suggester.move(this.#baseline.moved(conversation, options), hostsReason(options));
    this.#ledger.emit({ type: "redraw" });
  }

  /** Between turns: shows a guess that the host has made, in place of forerun's, and runs it ahead if it is likely enough. */
  suggest(candidate: Candidate): void {
    if (!this.#turn) this.#suggester.adopt(candidate);
  }

  /** The user wants a suggestion: brings back a dismissed one, or else guesses, whatever the budget says. */
  ask(): void {
    if (!this.#turn) this.#suggester.ask();
    this.#ledger.emit({ type: "redraw" });
  }

  /** This conversation's figures as plain JSON, for the host to store with it. */
  figures(): unknown {
    return this.#ledger.figures();
  }

  /** For a new, resumed or switched conversation. A resumed one goes on from its `figures`. */
  reset(figures?: unknown): void {
    this.#suggester.forget(because("went-on", "the conversation was replaced"));
    this.#endTurn(because("went-on", "the conversation was replaced"));
    this.#suggester.queued.set(undefined);
    this.#baseline.clear();
    this.#speculator.outside.folders.clear();
    this.#ledger.reset(figures);
  }

  async close(): Promise<void> {
    this.#suggester.forget(because("went-on", "forerun closed"));
    this.#endTurn(because("went-on", "forerun closed"));
    await this.#speculator.tidied;
    this.#speculator.undoLog.close();
    await Promise.all([this.#speculator.reads?.stop(), this.#ledger.history.save(), this.#ledger.saveLog()]);
  }

  /** One plain line that says what Tab would do, or undefined when there is nothing to say. `key` names another key than Tab. */
  status(width = 60, { key = "Tab" }: { key?: string } = {}): string | undefined {
    const offered = this.#suggester.status(width, key);
    if (offered || this.input.ghost) return offered;
    return this.#turn
      ? (this.#turn.status(width) ?? this.#suggester.queued.status(width))
      : this.#suggester.pauseLine(width);
  }

  get canPreview(): boolean {
    return this.#suggester.speculation !== undefined;
  }

  /** The steps and the diff of the suggestion on show. Undefined if it is not being run ahead. */
  async preview(): Promise<PreviewLine[] | undefined> {
    const speculation = this.#suggester.speculation;
    return speculation && previewOf(speculation, this.#host.messages);
  }

  /** What taking back the last Tab or yes would restore. Nothing changes until its `confirm` is called. */
  async undo(): Promise<Undo> {
    await this.#speculator.tidied;
    return undo(this.#speculator.undoLog);
  }

  report(): Report {
    return reportOf(this.#ledger, this.#speculator.reads?.stats());
  }

  /** The last turns: the guesses, what ran, why it stopped, what was served, the cost, and what to do about it. */
  log(turns = 10): PreviewLine[] {
    return this.#ledger.log.lines(turns);
  }

  /** For the host's live read tool: `readFile`, through the cache that speculation warms. */
  read(path: string): Promise<Buffer> {
    return this.#speculator.read(path);
  }

  /** Prefetches the files that a reply or a tool's output names. */
  mention(text: string): void {
    this.#speculator.reads?.mention(text);
  }

  #begin(prompt: string, replays: boolean): Turn<Message, Config> {
    this.#turn?.discard(because("went-on", "another prompt was submitted"));
    this.#turn = new Turn(this.#speculator, prompt, this.#suggester.submit(prompt), replays);
    this.mention(prompt);
    this.#ledger.emit({ type: "redraw" });
    return this.#turn;
  }

  #endTurn(reason: Reason): void {
    this.#turn?.discard(reason);
    this.#turn = undefined;
    this.#speculator.discardAll(reason);
  }
}

function hostsReason({ withhold }: TurnEnd): Reason | undefined {
  return withhold ? because("host-changed", withhold) : undefined;
}
