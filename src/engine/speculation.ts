import { Boundary, type BoundaryCode, boundary } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import { nextTurn } from "../base/clock.ts";
import { messageOf } from "../base/error.ts";
import type { Host, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { type ApprovalMode, judgeTool } from "../policy/verdict.ts";
import type { Summary, Workspace } from "../workspace/workspace.ts";
import { MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "./limits.ts";
import { RequestShape } from "./match.ts";
import { ModelStep, type Step, ToolStep } from "./step.ts";
import { Trace } from "./trace.ts";

/** What a speculation starts from: a conversation, and the prompt that may come next. */
export interface Seed<Message, Config> {
  conversation: ModelRequest<Message, Config>;
  prompt: string;
  /** The conversation's shape, if the caller has it already: copying a long history takes a while. */
  shape?: RequestShape<Message>;
}

export type SpeculationState =
  | { status: "running" }
  | { status: "completed" }
  /** `call` is the one that runs live, if a call was the cause. `error` is set if something failed. */
  | { status: "boundary"; code: BoundaryCode; reason: string; call?: ToolCall; error?: unknown }
  | { status: "aborted" };

export interface SpeculationOptions<Message> {
  workspace: Workspace;
  clock: Clock;
  mode: ApprovalMode;
  /** The model that does the work, which need not be the conversation's. */
  model: string;
  maxTokens: number;
  expiryMs: number;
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
  /** What a request must look like to follow on from the steps so far. */
  shape: RequestShape<Message>;
  readonly #host: Host<Message, Config>;
  readonly #conversation: ModelRequest<Message, Config>;
  readonly #options: SpeculationOptions<Message>;
  /** The prompt, and each answer with its results once they are all there. */
  readonly #messages: Message[] = [];
  readonly #decided = new AbortController();
  /** The calls of the last answer, and the results of the first so many of them. */
  #calls: ToolCall[] = [];
  #results: { call: ToolCall; result: ToolResult }[] = [];
  #looping: Promise<unknown> = Promise.resolve();
  #summarising: Promise<unknown> = Promise.resolve();
  /** Finished commands whose changes are not in `summary` yet. */
  #unjudged = 0;
  #wanted = false;

  constructor(
    host: Host<Message, Config>,
    { conversation, prompt, shape }: Seed<Message, Config>,
    options: SpeculationOptions<Message>,
  ) {
    const { workspace, clock, onLeave } = options;
    [this.prompt, this.model, this.#host, this.#options] = [prompt, options.model, host, options];
    const { model, generationConfig, history } = conversation;
    this.#conversation = { model, generationConfig, history: [...history] };
    this.shape = shape ?? RequestShape.of(conversation, host.messages);
    this.#say([host.messages.user(prompt)]);
    this.trace = new Trace({ workspace, clock, onLeave });
    const cancelExpiry = clock.after(options.expiryMs, () => void this.discard("it expired"));
    this.closed = this.trace.ended.then(cancelExpiry).then(() => workspace.close());
  }

  /** The conversation as it would stand, under the model that the host will ask. */
  get request(): ModelRequest<Message, Config> {
    return { ...this.#conversation, history: [...this.#conversation.history, ...this.#messages] };
  }

  /** Whether accepting destroys something that git cannot bring back, or a finished command has yet to be judged. */
  get mayDestroy(): boolean {
    return this.summary.losses.length > 0 || this.#unjudged > 0;
  }

  /** Starts, or goes on after a pause. Resolves with the state in which it stops, and never rejects. */
  async run(): Promise<SpeculationState> {
    this.#wanted = !this.fate;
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

  /** Opens the trace to the host: the running step may finish, and no other starts. False if it is too late. */
  accept(patienceMs: number): boolean {
    if (this.fate) return false;
    this.#decide("accepted");
    this.trace.open(patienceMs, () => this.#options.onProgress?.());
    return true;
  }

  /** Drops whatever has not retired. Safe at any time, and more than once. */
  discard(reason: string): Promise<void> {
    this.#decide("discarded");
    this.trace.end(reason);
    this.#options.onProgress?.();
    return this.closed;
  }

  #decide(fate: "accepted" | "discarded"): void {
    this.fate ??= fate;
    this.#wanted = false;
    this.#decided.abort();
  }

  async #loop(): Promise<SpeculationState> {
    while (this.#wanted) {
      const call = this.#calls[this.#results.length];
      this.#checkLimits(call);
      const finished = await (call ? this.#execute(call) : this.#ask());
      if (finished && this.#calls.length === 0) return { status: "completed" };
      // One step's end and the next one's start together would hold the host's screen too long.
      if (finished) await nextTurn();
    }
    return { status: "aborted" };
  }

  async #ask(): Promise<boolean> {
    const { model, clock } = this.#options;
    const request = { ...this.request, model };
    const step = new ModelStep(request, this.shape, clock);
    step.start(async (signal) => {
      const since = clock.now();
      const answer = await this.#host.callModel(request, {
        signal,
        purpose: "speculation",
        light: model !== this.#conversation.model,
        onChunk: (chunk) => step.hear(chunk),
        onUsage: (usage) => Object.assign(step, { reported: usage }),
      });
      return { answer, liveMs: clock.now() - since };
    });
    await this.#record(step);
    if (!step.value) return false;
    const summary = this.#host.messages.read(step.value.answer.message);
    this.#say([step.value.answer.message]);
    [this.#calls, this.#results] = [summary.role === "assistant" ? summary.calls : [], []];
    return true;
  }

  async #execute(call: ToolCall): Promise<boolean> {
    const { workspace, mode } = this.#options;
    const { tools } = this.#host;
    const step = new ToolStep(this.trace.steps.length, call);
    step.start(async (signal) => {
      const verdict = judgeTool(
        call.name,
        Object.hasOwn(tools, call.name) ? tools[call.name] : undefined,
        mode,
      );
      if (verdict.kind === "boundary") throw verdict.boundary;
      const veto = await this.#host.veto?.(call);
      if (veto && !veto.hold) throw new Boundary(veto.reason);
      signal.throwIfAborted();
      if (this.fate) throw boundary("quicker-live");
      return workspace.run({ step: step.number, call, kind: verdict.kind, hold: veto?.reason });
    });
    await this.#record(step);
    if (!step.value) return false;
    if (this.#options.summarise && step.value.changed) this.#summarise("command" in call.args);
    if (step.value.held) throw boundary("held", { why: step.value.held });
    this.#results.push({ call, result: step.value.result });
    if (this.#results.length === this.#calls.length)
      this.#say(this.#host.messages.toolResults(this.#results));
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
    const { maxTokens } = this.#options;
    const more = call
      ? this.#host.messages.toolResults([...this.#results, { call, result: { text: "" } }]).length
      : 1;
    if (this.#messages.length + more > MAX_SPECULATION_MESSAGES)
      throw boundary("message-limit", { limit: MAX_SPECULATION_MESSAGES });
    if (call) return;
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

  #say(messages: Message[]): void {
    this.#messages.push(...messages);
    this.shape = this.shape.plus(messages);
  }

  #stoppedBy(error: unknown): SpeculationState {
    const call = this.#calls[this.#results.length];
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
