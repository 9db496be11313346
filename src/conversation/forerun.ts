import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { type Clock, nextTurn, systemClock } from "../base/clock.ts";
import { ForerunError } from "../base/error.ts";
import type { Host, ModelAnswer, ModelRequest, ToolCall, ToolResult, Usage } from "../base/host.ts";
import { clipped } from "../base/printable.ts";
import { ProjectReads } from "../cache/project-reads.ts";
import { type CacheSafeParams, ForkBase } from "../engine/cache-safe-params.ts";
import { type Accepted, inject } from "../engine/inject.ts";
import { RequestShape } from "../engine/match.ts";
import { Speculation } from "../engine/speculation.ts";
import type { Step } from "../engine/step.ts";
import type { AnswerOptions } from "../engine/trace.ts";
import { recover } from "../workspace/apply/recover.ts";
import { createGuard, type Guard, guardAt } from "../workspace/guard.ts";
import { Workspace } from "../workspace/workspace.ts";
import { historyPath } from "./accounts/history-file.ts";
import { Ledger } from "./accounts/ledger.ts";
import { type Report, reportOf } from "./accounts/report.ts";
import type { TurnLimits } from "./accounts/throttle.ts";
import { type ForerunEvent, stepEvent } from "./events.ts";
import type { Candidate } from "./guess/generate.ts";
import { Guess } from "./guess/guess.ts";
import { type Ahead, Offer } from "./offer.ts";
import { type FollowupChange, FollowupController, SUGGESTION_DELAY_MS } from "./screen/controller.ts";
import { type PreviewLine, previewOf } from "./screen/preview.ts";
import { joinedLine } from "./screen/status.ts";
import { checkSettings, DEFAULT_SETTINGS, type Settings } from "./settings.ts";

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
  readonly #clock: Clock;
  readonly #ledger: Ledger;
  readonly #base = new ForkBase<Message, Config>();
  #settings: Settings;
  #guard: Guard;
  #reads: ProjectReads | undefined;
  /** Between two turns: what is suggested. */
  #offer: Offer<Message, Config> | undefined;
  /** During a turn: what was done ahead for its prompt, which may be nothing. */
  #turn: Ahead<Message, Config> | undefined;
  /** The conversation as the last turn left it, until the next turn's first request has been compared with it. */
  #foreseen: RequestShape<Message> | undefined;
  /** Discarded work being removed, and an accepted speculation's last touches to the project. */
  #tidying: Promise<unknown>;

  constructor(host: Host<Message, Config>, { settings, clock = systemClock, onEvent }: ForerunOptions = {}) {
    [this.#host, this.#clock, this.#settings] = [host, clock, checked(settings)];
    this.#ledger = new Ledger(clock, onEvent);
    this.#guard = createGuard(host.cwd, this.#settings, (path) => host.denies?.(path));
    this.input = new FollowupController({
      clock,
      onChange: (change) => this.#inputChanged(change),
      needsConfirming: (text) => this.#offer?.speculationFor(text)?.mayDestroy === true,
    });
    this.#equip();
    this.ready = recover().then((lines) => {
      for (const text of lines) this.#ledger.emit({ type: "notice", text });
    });
    this.#tidying = this.ready;
  }

  /** What the last good turn left for forks, such as `runForkedQuery`. */
  get params(): CacheSafeParams<Message, Config> | undefined {
    return this.#base.params;
  }

  /** Changes the given settings, drops work that was done under the old ones, and lifts any pause. */
  configure(changes: Partial<Settings>): void {
    this.#settings = checked(changes, this.#settings);
    this.#guard = guardAt(this.#guard.root, this.#settings, (path) => this.#host.denies?.(path));
    this.#ledger.throttle.forgive();
    this.#endOffer("the settings changed");
    this.#equip();
  }

  /** The user has submitted a prompt, by Tab or by hand. `answer` and `inject` call this if the host has not. */
  submit(prompt: string): void {
    const [ledger, offer] = [this.#ledger, this.#offer];
    this.#endTurn("another prompt was submitted");
    this.input.clear();
    this.#turn = offer?.take(prompt) ?? {};
    const { speculation } = this.#turn;
    if (speculation?.accept(ledger.throttle.patienceMs))
      void speculation.trace.ended.then((end) => ledger.emit({ type: "replayed", prompt, ...end }));
    if (offer?.shown) {
      const hit = offer.isHitBy(prompt);
      offer.guess.close(hit);
      if (offer.guess.arrived?.candidates.some(({ text }) => text === prompt)) ledger.count({ accepts: 1 });
      ledger.emit({ type: "submitted", prompt, hit });
    }
    if (!offer?.tabbed) ledger.history.addPrompt(prompt);
    this.#endOffer("another prompt was submitted");
    this.mention(prompt);
    ledger.emit({ type: "redraw" });
  }

  /** Replay: the recorded answer to one of the host's own requests, or undefined if it must ask the model. */
  async answer(
    request: ModelRequest<Message, Config>,
    options?: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined> {
    const last = request.history.at(-1);
    const summary = last === undefined ? undefined : this.#host.messages.read(last);
    if (!this.#turn) this.submit(summary?.role === "user" ? summary.text : "");
    const [turn, foreseen] = [this.#turn, this.#foreseen];
    this.#foreseen = undefined;
    const answer = await turn?.speculation?.trace.answer(request, options);
    // The guess for the next turn is of no use now, and a server with one slot would make this call wait for it.
    if (!answer) turn?.next?.close();
    if (foreseen) {
      const before = { ...request, history: request.history.slice(0, -1) };
      this.#ledger.throttle.turnBegan(answer !== undefined || !foreseen.difference(before));
    }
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
    const turn = this.#turn;
    const result = await turn?.speculation?.trace.retire(call, signal, onOutput);
    if (!result) turn?.next?.close();
    return result;
  }

  /** Inject: submits the prompt and returns as much of its turn as is done, which may be only the prompt. */
  async inject(
    prompt: string,
    { signal, current }: { signal?: AbortSignal; current?: ModelRequest<Message, Config> } = {},
  ): Promise<Accepted<Message>> {
    this.submit(prompt);
    const { speculation, next } = this.#turn ?? {};
    const conversation = current ??
      this.params ?? { model: "", generationConfig: undefined as Config, history: [] };
    const accepted = await inject(this, speculation, {
      conversation,
      prompt,
      access: this.#host.messages,
      signal,
    });
    return accepted.completed
      ? { ...accepted, pipelinedSuggestion: next?.arrived?.candidates[0]?.text }
      : accepted;
  }

  /** Reports one of the host's own model calls. The budget is a share of what these cost. */
  recordCall(
    call: { request: ModelRequest<Message, Config>; usage?: Usage; ms?: number } | { error: unknown },
  ): void {
    const { throttle } = this.#ledger;
    if ("error" in call) throttle.failed(call.error);
    else throttle.liveCall(this.#ledger.spend("live", call.request, call.usage), call.ms);
  }

  /** The host has renewed the provider's prompt cache by a call of its own. */
  recordCacheRefresh(): void {
    this.#ledger.throttle.warmed();
  }

  /** `conversation` is the last request with its answer appended, or undefined after an error or an abort. */
  turnEnded(conversation: ModelRequest<Message, Config> | undefined, options: TurnEnd = {}): void {
    const [ledger, { messages }] = [this.#ledger, this.#host];
    this.#endOffer("the conversation went on");
    const { speculation, next } = this.#turn ?? {};
    const served = conversation && speculation?.trace.steps.every(({ fate }) => fate === "retired");
    const pipelined =
      served && next && !next.closed && !speculation?.shape.difference(conversation) ? next : undefined;
    if (pipelined) this.#turn = { speculation };
    this.#endTurn("the turn ended early");
    ledger.throttle.turnEnded(options);
    const params = conversation && this.#base.save(conversation, messages);
    this.#foreseen = params && RequestShape.of(params, messages);

    let withheld = options.withhold ?? (params ? undefined : "the turn failed or was interrupted");
    if (this.#settings.approvalMode === "plan") withheld = "plan mode is on";
    if (!this.#settings.suggestions) withheld = "suggestions are off";
    if (!withheld && !this.input.expect()) withheld = "you were typing";
    const guess = params && !withheld ? (pipelined ?? this.#guess(params)) : (withheld ?? "");
    if (params && typeof guess === "object") void this.#makeOffer(params, guess, guess === pipelined);
    else {
      pipelined?.close();
      ledger.emit({ type: "withheld", reason: String(guess) });
    }
    ledger.emit({ type: "redraw" });
    this.#tidy(this.#tidying.then(() => void ledger.history.save()));
  }

  /** The conversation changed outside a turn, as by a model switch. The suggestion stays; its work is dropped. */
  invalidate(reason: string): void {
    const prompt = this.input.current?.text;
    this.#tidy(this.#offer?.discard(reason));
    this.#tidy(this.#turn?.speculation?.discard(reason));
    this.#turn?.next?.close();
    this.#foreseen = undefined;
    this.#ledger.throttle.conversationChanged();
    if (prompt !== undefined) this.#ledger.emit({ type: "skipped", prompt, reason });
    this.#ledger.emit({ type: "redraw" });
  }

  /** This conversation's figures as plain JSON, for the host to store with it. */
  figures(): unknown {
    return this.#ledger.figures();
  }

  /** For a new, resumed or switched conversation. A resumed one goes on from its `figures`. */
  reset(figures?: unknown): void {
    this.#endOffer("the conversation was replaced");
    this.#endTurn("the conversation was replaced");
    this.#foreseen = undefined;
    this.#base.clear();
    this.#ledger.reset(figures);
  }

  async close(): Promise<void> {
    this.#endOffer("forerun closed");
    this.#endTurn("forerun closed");
    await this.#tidying;
    await Promise.all([this.#reads?.stop(), this.#ledger.history.save()]);
  }

  /** One plain line that says what Tab would do, or undefined when there is nothing to say. */
  status(width = 60): string | undefined {
    const { ghost, confirming } = this.input;
    if (ghost) return this.#offer?.status(ghost.text, width, confirming);
    const last = this.#turn?.speculation?.trace.steps.at(-1);
    if (last?.kind === "tool" && last.progress.state === "running") return joinedLine(last, width);
    const pause = this.#turn
      ? undefined
      : (this.#ledger.throttle.pauseReason ??
        this.#ledger.whyOverBudget("guess", this.#settings.maxWasteShare));
    return pause && this.#settings.suggestions ? clipped(`forerun paused · ${pause}`, width) : undefined;
  }

  get canPreview(): boolean {
    return this.#offer?.speculationFor(this.input.current?.text) !== undefined;
  }

  /** The steps and the diff of the suggestion on show. Undefined if it is not being run ahead. */
  async preview(): Promise<PreviewLine[] | undefined> {
    const speculation = this.#offer?.speculationFor(this.input.current?.text);
    return speculation && previewOf(speculation, this.#host.messages);
  }

  report(): Report {
    return reportOf(this.#ledger, this.#reads?.stats());
  }

  /** For the host's live read tool: `readFile`, through the cache that speculation warms. */
  read(path: string): Promise<Buffer> {
    const absolute = resolve(this.#guard.root, path);
    return this.#reads?.read(absolute) ?? readFile(absolute);
  }

  /** Prefetches the files that a reply or a tool's output names. */
  mention(text: string): void {
    this.#reads?.mention(text);
  }

  #guess(conversation: ModelRequest<Message, Config>): Guess<Message, Config> | string {
    const model = this.#settings.fastModel || conversation.model;
    const why =
      this.#ledger.throttle.whyNotSuggest(model === conversation.model) ??
      this.#ledger.whyOverBudget("guess", this.#settings.maxWasteShare);
    return why ?? new Guess(this.#host, conversation, { model, ledger: this.#ledger, clock: this.#clock });
  }

  async #makeOffer(
    conversation: ModelRequest<Message, Config>,
    guess: Guess<Message, Config>,
    immediate: boolean,
  ): Promise<void> {
    const ledger = this.#ledger;
    const offer = new Offer(guess, {
      clock: this.#clock,
      model: conversation.model,
      tellOfSandbox: !ledger.met.has("no-sandbox"),
      speculate: (candidate) => this.#speculate(conversation, candidate),
      guess: (after) => this.#guess(after),
      emit: (event) => ledger.emit(event),
    });
    this.#offer = offer;
    const [{ candidates, withheld }] = await Promise.all([guess.suggestions, this.#tidying]);
    await nextTurn();
    if (this.#offer !== offer || offer.dismissed) return;
    ledger.emit(withheld ? { type: "withheld", reason: withheld } : { type: "suggested", candidates });
    this.input.offer(candidates, { immediate });
  }

  #speculate(
    conversation: ModelRequest<Message, Config>,
    candidate: Candidate,
  ): Speculation<Message, Config> | string | undefined {
    const [host, clock, ledger, settings] = [this.#host, this.#clock, this.#ledger, this.#settings];
    const prompt = candidate.text;
    // A slash command is the host's business, and never reaches the model as typed.
    if (!settings.speculation || prompt.startsWith("/")) return undefined;
    const model = (settings.speculateOn === "fast" && settings.fastModel) || conversation.model;
    const onMainModel = model === conversation.model;
    const why =
      ledger.throttle.whyNotSpeculate(candidate, settings, onMainModel) ??
      ledger.whyOverBudget("speculation", settings.maxWasteShare);
    if (why) return why;
    try {
      const speculation = new Speculation(
        host,
        { conversation, prompt, shape: this.#foreseen },
        {
          workspace: new Workspace({ host, clock, guard: this.#guard, readReal: (path) => this.read(path) }),
          clock,
          model,
          mode: settings.approvalMode,
          maxTokens: settings.maxTokens,
          expiryMs: settings.expiryMinutes * 60_000,
          summarise: true,
          onStep: (step) => this.#stepped(prompt, step, onMainModel),
          onLeave: (step) => step.kind === "model" && ledger.stepLeft(step),
          onProgress: () => ledger.emit({ type: "redraw" }),
        },
      );
      ledger.emit({ type: "started", prompt, model });
      this.mention(prompt);
      return speculation;
    } catch (error) {
      return `forerun failed: ${error}`;
    }
  }

  #stepped(prompt: string, step: Step<Message>, onMainModel: boolean): void {
    const { throttle } = this.#ledger;
    if (step.kind === "tool") {
      if (step.value && !step.value.held) this.mention(step.value.result.text);
    } else if (step.value) {
      throttle.forkCall(step.value.answer.usage, onMainModel);
      const summary = this.#host.messages.read(step.value.answer.message);
      if (summary.role === "assistant") this.mention(summary.text);
    } else if (step.progress.state === "failed") throttle.failed(step.progress.error);
    this.#ledger.emit(stepEvent(prompt, step));
    this.#ledger.emit({ type: "redraw" });
  }

  #inputChanged(change: FollowupChange): void {
    const [offer, { current }] = [this.#offer, this.input];
    if (change === "shown") this.#ledger.count({ offers: 1 });
    if (offer && change === "shown") offer.shown = true;
    if (offer && change === "accepted") offer.tabbed = true;
    if (change === "dismissed") offer?.dismiss();
    if (current && change !== "shown") offer?.follow(current, change === "offered" ? 0 : SUGGESTION_DELAY_MS);
    this.#ledger.emit({ type: "redraw" });
  }

  #endOffer(reason: string): void {
    this.input.dismiss();
    this.#offer?.guess.close();
    this.#tidy(this.#offer?.discard(reason));
    this.#offer = undefined;
  }

  #endTurn(reason: string): void {
    this.#turn?.next?.close();
    this.#tidy(this.#turn?.speculation?.discard(reason));
    this.#turn = undefined;
  }

  #tidy(work: Promise<unknown> | undefined): void {
    if (work) this.#tidying = Promise.all([this.#tidying, work]).then(() => {});
  }

  #equip(): void {
    const { history, readCache } = this.#settings;
    this.#ledger.history.use(history ? historyPath() : undefined);
    const isDenied = (path: string): boolean => this.#guard.denied(path) !== undefined;
    if (!readCache) this.#tidy(this.#reads?.stop());
    this.#reads = readCache
      ? (this.#reads ?? new ProjectReads({ root: this.#guard.root, isDenied }))
      : undefined;
  }
}

function checked(given: Partial<Settings> | undefined, base: Settings = DEFAULT_SETTINGS): Settings {
  const { values, problems } = checkSettings(given);
  if (problems.length > 0) throw new ForerunError("invalid-argument", problems.join("; "));
  return { ...base, ...values };
}
