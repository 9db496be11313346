import { Boundary, type BoundaryCode, boundary } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import { nextTurn } from "../base/clock.ts";
import { messageOf } from "../base/error.ts";
import type { Host, ModelRequest, ToolCall } from "../base/host.ts";
import { mayRunPast } from "../policy/verdict.ts";
import type { Effect, Summary, Workspace } from "../workspace/workspace.ts";
import { Judge, type JudgeOptions } from "./judge.ts";
import { MAX_LIFE_MS, MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "./limits.ts";
import type { RequestShape } from "./match.ts";
import type { Seed } from "./seed.ts";
import { ModelStep, type Step, ToolStep } from "./step.ts";
import { Trace } from "./trace.ts";
import { Transcript } from "./transcript.ts";

export type SpeculationState =
  | { status: "running" }
  | { status: "completed" }
  /** `call` is the one that runs live, if a call was the cause. `error` is set if something failed. */
  | { status: "boundary"; code: BoundaryCode; reason: string; call?: ToolCall; error?: unknown }
  | { status: "aborted" };

export interface SpeculationOptions<Message> extends JudgeOptions {
  workspace: Workspace;
  clock: Clock;
  /** The model that does the work, which need not be the conversation's. */
  model: string;
  maxTokens: number;
  /** How long a command's result is good for. */
  expiryMs: number;
  /** Why the model may not be called, if it may not. */
  noModel?: string;
  /** Whether to keep `summary` up to date. */
  summarise?: boolean;
  /** Hears a step start, and finish or fail. */
  onStep?(step: Step<Message>): void;
  /** Hears each step once, when it retires or is dropped. */
  onLeave?(step: Step<Message>): void;
  /** The summary, or the output of a joined command, may have changed. */
  onProgress?(): void;
}

/** One turn run ahead. It runs until it completes or meets a boundary, and is then accepted or discarded. */
export class Speculation<Message, Config> {
  readonly prompt: string;
  readonly model: string;
  readonly trace: Trace<Message>;
  /** Resolves when the trace has ended and the overlay is gone. */
  readonly closed: Promise<void>;
  state: SpeculationState = { status: "aborted" };
  /** Whether it has been accepted or discarded. */
  fate: "accepted" | "discarded" | undefined;
  summary: Summary = { files: [], losses: [] };
  readonly #host: Host<Message, Config>;
  readonly #transcript: Transcript<Message, Config>;
  readonly #judge: Judge;
  readonly #options: SpeculationOptions<Message>;
  readonly #decided = new AbortController();
  #looping: Promise<unknown> = Promise.resolve();
  #summarising: Promise<unknown> = Promise.resolve();
  /** Finished commands whose changes are not in `summary` yet. */
  #unjudged = 0;
  #wanted = false;
  /** False once the steps that there are now are all that the host will get. */
  #grows = true;

  constructor(
    host: Host<Message, Config>,
    seed: Seed<Message, Config>,
    options: SpeculationOptions<Message>,
  ) {
    const { workspace, clock, onLeave } = options;
    [this.prompt, this.model, this.#host, this.#options] = [seed.prompt, options.model, host, options];
    this.#transcript = new Transcript(seed, host.messages);
    this.#judge = new Judge(host, options);
    this.trace = new Trace({ workspace, clock, onLeave });
    const cancelExpiry = clock.after(MAX_LIFE_MS, () => void this.discard("it expired"));
    this.closed = this.trace.ended
      .then(() => this.trace.spares.drained())
      .then(cancelExpiry)
      .then(() => workspace.close());
  }

  /** The conversation as it would stand, under the model that the host will ask. */
  get request(): ModelRequest<Message, Config> {
    return this.#transcript.request;
  }

  /** What a request must look like to follow on from the steps so far. */
  get shape(): RequestShape<Message> {
    return this.#transcript.shape;
  }

  /** Whether accepting destroys something that git cannot bring back, or a finished command has yet to be judged. */
  get mayDestroy(): boolean {
    return this.summary.losses.length > 0 || this.#unjudged > 0;
  }

  /** The running tool step, if the host is waiting for it. */
  get joined(): ToolStep | undefined {
    const last = this.trace.steps.at(-1);
    return last?.kind === "tool" && this.#options.workspace.isJoined(last.number) ? last : undefined;
  }

  /** Starts, or goes on after a pause. Resolves with the state in which it stops, and never rejects. */
  async run(): Promise<SpeculationState> {
    this.#wanted = this.#grows;
    if (this.#wanted && this.state.status === "aborted") this.state = { status: "running" };
    this.#looping = this.#looping.then(async () => {
      if (this.state.status === "completed" || this.state.status === "boundary") return;
      this.state = { status: "running" };
      const state = await this.#loop().catch((error: unknown) => this.#stoppedBy(error));
      if (state.status !== "aborted" && this.#options.summarise) await this.#summarising;
      this.state = state;
    });
    await this.#looping;
    return this.state;
  }

  /** Aborts the running step and keeps the finished ones. */
  pause(): void {
    this.#wanted = false;
    if (!this.fate) this.trace.trim();
  }

  /**
   * Opens the trace to the host. The running step may finish; others start only if the trace `grows`, which is
   * of use where the host may stop to ask the user. False if it is too late.
   */
  accept(patienceMs: number, { grows = false } = {}): boolean {
    if (this.fate) return false;
    this.#decide("accepted", grows);
    this.trace.open(patienceMs, () => this.#options.onProgress?.());
    return true;
  }

  /** The host is asking the user about this call. */
  asked(call: ToolCall): void {
    this.#judge.asked(call);
    this.#options.workspace.distrust();
    // The question was not foreseen, and the model may have had the result. Nothing more is built on that.
    const step = this.trace.stepOf(call);
    if (step?.kindOfCall && !mayRunPast(step.kindOfCall, true)) this.#decide("accepted", false);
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
    this.#decide("accepted", false);
    const step = this.trace.stepOf(call);
    if (step) this.trace.cut(step, `${call.name} was refused`);
  }

  /** What retiring one finished step would do. Undefined if something that the step observed has changed. */
  effectOf(step: ToolStep, signal: AbortSignal): Promise<Effect | undefined> {
    return this.#options.workspace.effectOf(step.number, signal);
  }

  /** Drops whatever has not retired, but keeps finished commands as the trace's spares. */
  part(reason: string): void {
    this.#decide("discarded", false);
    this.trace.end(reason);
    this.#options.onProgress?.();
  }

  /** Drops whatever has not retired. Safe at any time, and more than once. */
  discard(reason: string): Promise<void> {
    this.trace.spares.clear();
    this.part(reason);
    return this.closed;
  }

  #decide(fate: "accepted" | "discarded", grows: boolean): void {
    this.fate ??= fate;
    this.#grows &&= grows;
    this.#wanted &&= grows;
    this.#decided.abort();
  }

  async #loop(): Promise<SpeculationState> {
    while (this.#wanted && this.trace.mayGrow) {
      const call = this.#transcript.nextCall;
      this.#checkLimits(call);
      const finished = await (call ? this.#execute(call) : this.#ask());
      if (finished && !this.#transcript.hasCalls) return { status: "completed" };
      // One step's end and the next one's start together would hold the host's screen too long.
      if (finished) await nextTurn();
    }
    return { status: "aborted" };
  }

  async #ask(): Promise<boolean> {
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
    await this.#record(step);
    if (!step.value) return false;
    this.#transcript.addAnswer(step.value.answer.message);
    return true;
  }

  async #execute(call: ToolCall): Promise<boolean> {
    const { workspace, clock, expiryMs } = this.#options;
    const step = new ToolStep(this.trace.steps.length, call, clock, expiryMs);
    step.start(async (signal) => {
      const request = await this.#judge.admit(step);
      signal.throwIfAborted();
      // The host has come to the call already, or cannot be far from it.
      if (step.listener || !this.#grows) throw boundary("quicker-live");
      return workspace.run(request);
    });
    await this.#record(step);
    if (!step.value) return false;
    if (this.#options.summarise && step.value.changed) this.#summarise("command" in call.args);
    if (step.value.held) throw boundary("held", { why: step.value.held });
    this.#transcript.addResult(call, step.value.result);
    return true;
  }

  /** Keeps a started step in the trace and waits for it. Throws its error, unless it was only cancelled. */
  async #record(step: Step<Message>): Promise<void> {
    this.trace.add(step);
    this.#options.onStep?.(step);
    await step.settled;
    const { progress, cancelled } = step;
    this.trace.trim();
    this.#options.onStep?.(step);
    if (progress.state === "failed" && !cancelled) throw progress.error;
  }

  #summarise(afterCommand: boolean): void {
    const { workspace, onProgress } = this.#options;
    const { signal } = this.#decided;
    if (afterCommand) this.#unjudged++;
    this.#summarising = this.#summarising.then(async () => {
      if (!signal.aborted) this.summary = await workspace.summary(signal).catch(() => this.summary);
      if (afterCommand) this.#unjudged--;
      onProgress?.();
    });
  }

  #checkLimits(call: ToolCall | undefined): void {
    const { maxTokens, noModel } = this.#options;
    if (this.#transcript.lengthAfterStep > MAX_SPECULATION_MESSAGES)
      throw boundary("message-limit", { limit: MAX_SPECULATION_MESSAGES });
    if (call) return;
    if (noModel) throw new Boundary(noModel);
    const usages = this.trace.steps.flatMap((step) =>
      step.kind === "model" ? [step.value?.answer.usage] : [],
    );
    if (usages.length >= MAX_SPECULATION_TURNS)
      throw boundary("turn-limit", { limit: MAX_SPECULATION_TURNS });
    const tokens = usages.reduce(
      (sum, each) => sum + (each ? each.input - (each.cached ?? 0) + each.output : 0),
      0,
    );
    if (tokens >= maxTokens) throw boundary("token-limit", { limit: maxTokens });
  }

  #stoppedBy(error: unknown): SpeculationState {
    const call = this.#transcript.nextCall;
    if (error instanceof Boundary) {
      const { code, message: reason } = error;
      return { status: "boundary", code, reason, call: code === "held" ? undefined : call };
    }
    const { code, message } = boundary("failed", {
      what: call?.name ?? "the model call",
      why: messageOf(error),
    });
    return { status: "boundary", code, reason: message, call, error };
  }
}
