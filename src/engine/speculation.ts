import { Boundary, boundary } from "../base/boundary.ts";
import { nextTurn } from "../base/clock.ts";
import { messageOf } from "../base/error.ts";
import type { Host, ModelRequest, ToolCall, Usage } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Effect, Summary } from "../workspace/workspace.ts";
import { Judge, type JudgeOptions } from "./judge.ts";
import { MAX_LIFE_MS, MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "./limits.ts";
import type { RequestShape } from "./match.ts";
import { Retirement, type RetirementOptions } from "./retirement.ts";
import { Review } from "./review.ts";
import type { Seed } from "./seed.ts";
import type { SpeculationState, Stage } from "./state.ts";
import { ModelStep, type Step, ToolStep } from "./step.ts";
import { Trace, type TraceOptions } from "./trace.ts";
import { Transcript } from "./transcript.ts";

export type { SpeculationState };

export interface SpeculationOptions<Message> extends JudgeOptions, TraceOptions<Message>, RetirementOptions {
  /** The model that does the work, which need not be the conversation's. */
  model: string;
  maxTokens: number;
  /** How long a command's result is good for. */
  expiryMs: number;
  /** Why the model may not be called, if it may not. */
  noModel?: Reason;
  /** Asked before each model call, with what the answers that have not been served have cost. */
  whyTooCostly?(unserved: readonly Usage[]): Reason | undefined;
  /** Whether only tokens and messages limit it, and not the number of model calls. */
  runsLong?: boolean;
  /** Whether to keep `summary` up to date. */
  summarise?: boolean;
  /** Hears a step start, and finish or fail. */
  onStep?(step: Step<Message>): void;
}

/** One turn run ahead. It runs until it completes or meets a boundary, and is then accepted or discarded. */
export class Speculation<Message, Config> {
  readonly prompt: string;
  readonly model: string;
  readonly trace: Trace<Message>;
  readonly retirement: Retirement<Message>;
  readonly review: Review;
  /** Resolves when the trace has ended and the overlay is gone. */
  readonly closed: Promise<void>;
  state: SpeculationState = { status: "paused" };
  stage: Stage = "undecided";
  readonly #host: Host<Message, Config>;
  readonly #transcript: Transcript<Message, Config>;
  readonly #judge: Judge;
  readonly #options: SpeculationOptions<Message>;
  #noModel: Reason | undefined;
  #looping: Promise<unknown> = Promise.resolve();

  constructor(
    host: Host<Message, Config>,
    seed: Seed<Message, Config>,
    options: SpeculationOptions<Message>,
  ) {
    const { workspace, clock } = options;
    this.prompt = seed.prompt;
    this.model = options.model;
    this.trace = new Trace(options);
    this.retirement = new Retirement(this.trace, options);
    this.review = new Review(workspace, () => options.onProgress?.());
    this.#host = host;
    this.#options = options;
    this.#noModel = options.noModel;
    this.#transcript = new Transcript(seed, host.messages);
    this.#judge = new Judge(host, options, seed.assumed);
    const cancelExpiry = clock.after(MAX_LIFE_MS, () => void this.discard(because("expired")));
    this.closed = this.trace.ended
      .then(() => this.trace.spares.drained())
      .then(cancelExpiry)
      .then(() => workspace.close());
  }

  get accepted(): boolean {
    return this.stage === "growing" || this.stage === "draining";
  }

  /** Whether it has gone as far as it ever can: neither a pause nor the budget has stopped it. */
  get hasRunItsCourse(): boolean {
    const { state } = this;
    return (
      state.status === "completed" || (state.status === "boundary" && state.code !== this.#noModel?.code)
    );
  }

  get summary(): Summary {
    return this.review.summary;
  }

  /** The conversation as it would stand, under the model that the host will ask. */
  get request(): ModelRequest<Message, Config> {
    return this.#transcript.request;
  }

  /** What a request must look like to follow on from the steps so far. */
  get shape(): RequestShape<Message> {
    return this.#transcript.shape;
  }

  /** The running tool step, if the host is waiting for it. */
  get joined(): ToolStep | undefined {
    const last = this.trace.steps.at(-1);
    return last?.kind === "tool" && this.#options.workspace.isJoined(last.number) ? last : undefined;
  }

  /** Starts, or goes on after a pause. Resolves with the state in which it stops, and never rejects. */
  async run(): Promise<SpeculationState> {
    if (this.state.status === "paused" && this.#mayGrow) this.state = { status: "running" };
    this.#looping = this.#looping.then(async () => {
      const started = this.state;
      if (started.status !== "running") return;
      const state = await this.#loop(started).catch((error: unknown) => this.#stoppedBy(error));
      if (state.status !== "paused") await this.review.settled;
      if (this.state === started) this.state = state;
    });
    await this.#looping;
    return this.state;
  }

  /** Why the budget allows this work no further model call, if it does not. */
  whyTooCostly(): Reason | undefined {
    const unserved = this.trace.steps.filter(({ fate }) => !fate);
    return this.#options.whyTooCostly?.(usagesOf(unserved).filter((usage) => usage !== undefined));
  }

  /** Aborts the running step and keeps the finished ones. */
  pause(): void {
    if (this.stage !== "undecided") return;
    if (this.state.status === "running") this.state = { status: "paused" };
    this.trace.trim();
  }

  /** The first finished step whose observations no longer hold, by its number, and why. */
  firstStale(): Promise<({ step: number } & Reason) | undefined> {
    return this.#options.workspace.firstStale();
  }

  /**
   * Takes back a stale step and all after it, for `run` to do again. The model is asked again only where a result
   * comes out otherwise, and not at all with `noModel`.
   */
  rewind(step: number, noModel: Reason | undefined): void {
    if (this.stage !== "undecided") return;
    this.state = { status: "paused" };
    this.#noModel = noModel;
    this.trace.rewind(step);
    this.#transcript.rebuild(this.trace.steps);
    this.review.refresh({ filesChanged: true });
  }

  /**
   * Opens the trace to the host. The running step may finish; others start only if the trace `grows`, which is
   * of use where the host may stop to ask the user. With `isOnShow` the summary is kept up to date until the
   * review is closed. False if it is too late.
   */
  accept(patienceMs: number, { grows = false, isOnShow = false } = {}): boolean {
    if (this.stage !== "undecided") return false;
    this.stage = grows ? "growing" : "draining";
    if (!isOnShow) this.review.close();
    this.retirement.patienceMs = patienceMs;
    this.trace.open();
    return true;
  }

  /** The host is asking the user about this call. */
  asked(call: ToolCall): void {
    this.#judge.asked(call);
    this.#options.workspace.distrust();
  }

  /** Waits until a call of the host's current answer has been run ahead, or it is clear that it will not be. */
  async reach(call: ToolCall): Promise<ToolStep | undefined> {
    const { trace } = this;
    while (this.state.status === "running" && !trace.over && !trace.stepOf(call)?.value) {
      await trace.steps.at(-1)?.settled;
      await nextTurn();
    }
    return trace.stepOf(call);
  }

  /** The call will not run. It is dropped with all after it; its earlier siblings can still retire. */
  refuse(call: ToolCall): void {
    this.#stopGrowing();
    const step = this.trace.stepOf(call);
    if (step) this.trace.cut(step, because("went-on", `${call.name} was refused`));
  }

  /** What retiring one finished step would do. Undefined if something that the step observed has changed. */
  effectOf(step: ToolStep, signal: AbortSignal): Promise<Effect | undefined> {
    return this.#options.workspace.effectOf(step.number, signal);
  }

  /** Drops whatever has not retired, but keeps finished commands as the trace's spares. */
  part(reason: Reason): void {
    this.#stopGrowing();
    this.trace.end(reason);
    this.#options.onProgress?.();
  }

  /** Drops whatever has not retired. Safe at any time, and more than once. */
  discard(reason: Reason): Promise<void> {
    this.trace.spares.clear();
    this.part(reason);
    return this.closed;
  }

  get #mayGrow(): boolean {
    return (this.stage === "undecided" || this.stage === "growing") && this.trace.mayGrow;
  }

  #stopGrowing(): void {
    this.stage = this.accepted ? "draining" : "discarded";
    this.review.close();
  }

  /** Runs until the state is no longer the one that it `started` in, which a pause or a rewind replaces. */
  async #loop(started: SpeculationState): Promise<SpeculationState> {
    while (this.state === started && this.#mayGrow) {
      if (this.#transcript.isComplete) break;
      const call = this.#transcript.nextCall;
      this.#checkLimits(call);
      await (call ? this.#execute(call) : this.#ask());
      // One step's end and the next one's start together would hold the host's screen too long.
      if (!this.#transcript.isComplete) await nextTurn();
    }
    return { status: this.#transcript.isComplete ? "completed" : "paused" };
  }

  async #ask(): Promise<void> {
    for (const step of this.trace.waiting) {
      const why = step.kind === "tool" && this.#judge.whyHeld(step);
      if (why) throw boundary("held", `result held back: ${why}`);
    }
    await this.#record(this.trace.unshelve(this.request) ?? this.#callModel());
  }

  #callModel(): ModelStep<Message> {
    this.#noModel ??= this.whyTooCostly();
    if (this.#noModel) throw boundary(this.#noModel.code, this.#noModel.reason);
    const { model, clock } = this.#options;
    const conversation = this.request;
    const request = { ...conversation, model };
    const step = new ModelStep(request, this.shape, clock);
    step.start(async (signal) => {
      const since = clock.now();
      const answer = await this.#host.callModel(request, {
        signal,
        purpose: "speculation",
        light: model !== conversation.model,
        onChunk: (chunk) => step.hear(chunk),
        onUsage: (usage) => Object.assign(step, { reported: usage }),
      });
      return { answer, liveMs: clock.now() - since };
    });
    return step;
  }

  async #execute(call: ToolCall): Promise<void> {
    const { workspace, clock, expiryMs, summarise } = this.#options;
    const step = new ToolStep(this.trace.steps.length, call, clock, expiryMs);
    step.start(async (signal) => {
      const request = await this.#judge.admit(step);
      signal.throwIfAborted();
      // The host has come to the call already, or cannot be far from it.
      if (step.listener || this.stage === "draining") throw boundary("quicker-live");
      const outcome = await workspace.run({ ...request, earlier: this.#transcript.ended });
      if (summarise) this.review.refresh({ filesChanged: outcome.changed });
      return outcome;
    });
    await this.#record(step);
  }

  /** Keeps a started step in the trace and waits for it. Throws its error, unless it was only cancelled. */
  async #record(step: Step<Message>): Promise<void> {
    const { trace } = this;
    trace.add(step);
    if (!step.value) this.#options.onStep?.(step);
    await step.settled;
    const { progress, cancelled } = step;
    if (trace.steps.at(-1) === step) this.#transcript.add(step);
    trace.trim();
    this.#options.onStep?.(step);
    if (progress.state === "failed" && !cancelled) throw progress.error;
  }

  #checkLimits(call: ToolCall | undefined): void {
    const { maxTokens, runsLong } = this.#options;
    if (this.#transcript.lengthAfterStep > MAX_SPECULATION_MESSAGES)
      throw boundary("limit", `reached the limit of ${MAX_SPECULATION_MESSAGES} messages`);
    if (call) return;
    const usages = usagesOf(this.trace.steps);
    if (!runsLong && usages.length >= MAX_SPECULATION_TURNS)
      throw boundary("limit", `reached the limit of ${MAX_SPECULATION_TURNS} turns`);
    const tokens = usages.reduce(
      (sum, each) => sum + (each ? each.input - (each.cached ?? 0) + each.output : 0),
      0,
    );
    if (tokens >= maxTokens) throw boundary("limit", `reached the limit of ${maxTokens} tokens`);
  }

  #stoppedBy(error: unknown): SpeculationState {
    const call = this.#transcript.nextCall;
    if (error instanceof Boundary)
      return { status: "boundary", code: error.code, reason: error.message, call };
    const { code, message } = boundary(
      "failed",
      `${call?.name ?? "the model call"} failed: ${messageOf(error)}`,
    );
    return { status: "boundary", code, reason: message, call, error };
  }
}

function usagesOf<Message>(steps: readonly Step<Message>[]): (Usage | undefined)[] {
  return steps.flatMap((step) => (step.kind === "model" ? [step.value?.answer.usage] : []));
}
