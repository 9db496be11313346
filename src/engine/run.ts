import { setImmediate } from "node:timers/promises";
import { Boundary } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import type { Host, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import type { Guard } from "../workspace/guard.ts";
import { runTool } from "../workspace/run-tool.ts";
import { Scratch } from "../workspace/scratch.ts";
import { Overlay } from "../workspace/view/overlay.ts";
import { MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "./limits.ts";
import { RequestShape } from "./match.ts";
import { ModelStep, type Step, ToolStep, type Trace } from "./step.ts";

export type SpeculationState =
  | { status: "running" }
  | { status: "completed" }
  /** `call` is the one that runs live, if a call was the cause. `error` is set if something failed. */
  | { status: "boundary"; reason: string; call?: ToolCall; error?: unknown }
  | { status: "aborted" };

export interface RunOptions<Message> {
  guard: Guard;
  clock: Clock;
  model: string;
  maxTokens: number;
  readReal?(path: string): Promise<Buffer>;
  /** Called when a step starts, and again when it has finished or failed. */
  onStep?(step: Step<Message>): void;
}

/** The speculative loop: plays one turn into a trace. It can be halted and taken up again. */
export class Run<Message, Config> {
  readonly trace: Trace<Message> = [];
  /** Every model call, also those that failed or were cut short. */
  readonly modelSteps: ModelStep<Message>[] = [];
  /** The prompt, and each answer with its results once they are all there. */
  readonly messages: Message[] = [];
  state: SpeculationState = { status: "aborted" };
  readonly #host: Host<Message, Config>;
  readonly #base: ModelRequest<Message, Config>;
  readonly #options: RunOptions<Message>;
  readonly #scratch = new Scratch();
  readonly #undos: { step: ToolStep; undo(): void }[] = [];
  #shape: RequestShape<Message>;
  #calls: ToolCall[] = [];
  #results: { call: ToolCall; result: ToolResult }[] = [];
  #playing: Promise<SpeculationState> = Promise.resolve(this.state);
  #wanted = false;
  #disposed = false;

  constructor(
    host: Host<Message, Config>,
    base: ModelRequest<Message, Config>,
    prompt: string,
    options: RunOptions<Message>,
  ) {
    this.#host = host;
    this.#base = { ...base, history: [...base.history] };
    this.#options = options;
    this.#shape = RequestShape.of(base, host.messages);
    this.#add([host.messages.user(prompt)]);
  }

  /** The conversation as it would stand, under the model that the host will ask. */
  get request(): ModelRequest<Message, Config> {
    const { model, generationConfig, history } = this.#base;
    return { model, generationConfig, history: [...history, ...this.messages] };
  }

  get shape(): RequestShape<Message> {
    return this.#shape;
  }

  /** Starts, or goes on after a halt. Never rejects. */
  play(): Promise<SpeculationState> {
    this.#wanted = true;
    if (this.state.status === "aborted") this.state = { status: "running" };
    this.#playing = this.#playing.then(async (state) => {
      if (state.status !== "aborted") return state;
      this.state = { status: "running" };
      this.state = await this.#loop().catch((error: unknown) => this.#stoppedBy(error));
      return this.state;
    });
    return this.#playing;
  }

  /** Lets the running step finish, and starts no other. */
  seal(): void {
    this.#wanted = false;
  }

  /** Aborts the running step and keeps the finished ones. */
  halt(): void {
    this.seal();
    this.trace.at(-1)?.cancel();
  }

  async dispose(): Promise<void> {
    this.halt();
    this.#disposed = true;
    for (const { step, undo } of this.#undos.splice(0)) if (!step.retired) undo();
    await this.#scratch.remove();
  }

  async #loop(): Promise<SpeculationState> {
    // A halted step may have left part of its work on the previous overlay.
    const overlay = new Overlay(this.#options.guard.root, this.#scratch);
    for (const step of this.trace) {
      if (step.kind === "tool" && step.progress.state === "done")
        overlay.commit(step.progress.value.effects.changes);
    }
    while (this.#wanted) {
      const call = this.#calls[this.#results.length];
      this.#checkLimits(call);
      if (call) await this.#execute(call, overlay);
      else if ((await this.#ask()).length === 0) return { status: "completed" };
      // One step's end and the next one's start together would hold the host's screen too long.
      await setImmediate();
    }
    return { status: "aborted" };
  }

  async #ask(): Promise<ToolCall[]> {
    const { model, clock } = this.#options;
    const step = new ModelStep(this.#shape, clock);
    const light = model !== this.#base.model;
    this.modelSteps.push(step);
    const { message } = await this.#record(step, () =>
      step.run((signal) =>
        this.#host.callModel(
          { ...this.request, model },
          { signal, purpose: "speculation", light, onChunk: (chunk) => step.hear(chunk) },
        ),
      ),
    );
    const summary = this.#host.messages.read(message);
    this.#add([message]);
    this.#calls = summary.role === "assistant" ? summary.calls : [];
    this.#results = [];
    return this.#calls;
  }

  async #execute(call: ToolCall, overlay: Overlay): Promise<void> {
    const { guard, clock, readReal } = this.#options;
    const step = new ToolStep(call, clock);
    const tool = Object.hasOwn(this.#host.tools, call.name) ? this.#host.tools[call.name] : undefined;
    const onDiscard = (undo: () => void): void =>
      void (this.#disposed ? undo() : this.#undos.push({ step, undo }));
    const { result, held } = await this.#record(step, () =>
      step.run(async (signal) => {
        const veto = await this.#host.veto?.(call);
        if (veto && !veto.hold) throw new Boundary(veto.reason);
        const outcome = await runTool(step, tool, { guard, overlay, signal, readReal, onDiscard }).finally(
          () => this.#scratch.removeAgain(),
        );
        return { ...outcome, held: veto?.reason ?? outcome.held };
      }),
    );
    if (held) throw new Boundary(held);
    this.#results.push({ call, result });
    if (this.#results.length === this.#calls.length)
      this.#add(this.#host.messages.toolResults(this.#results));
  }

  async #record<Value>(step: Step<Message>, run: () => Promise<Value>): Promise<Value> {
    this.trace.push(step);
    const running = run();
    this.#options.onStep?.(step);
    try {
      return await running;
    } catch (error) {
      this.trace.pop();
      throw step.cancelled ? HALTED : error;
    } finally {
      this.#options.onStep?.(step);
    }
  }

  #checkLimits(call: ToolCall | undefined): void {
    const pending = call
      ? this.#host.messages.toolResults([...this.#results, { call, result: { text: "" } }]).length
      : 1;
    if (this.messages.length + pending > MAX_SPECULATION_MESSAGES) {
      throw new Boundary(`reached the limit of ${MAX_SPECULATION_MESSAGES} messages`);
    }
    if (call) return;
    const answers = this.modelSteps.flatMap(({ progress }) =>
      progress.state === "done" ? [progress.value] : [],
    );
    if (answers.length >= MAX_SPECULATION_TURNS)
      throw new Boundary(`reached the limit of ${MAX_SPECULATION_TURNS} turns`);
    const tokens = answers.reduce(
      (sum, { usage }) => sum + (usage ? usage.input - (usage.cached ?? 0) + usage.output : 0),
      0,
    );
    if (tokens >= this.#options.maxTokens)
      throw new Boundary(`reached the limit of ${this.#options.maxTokens} tokens`);
  }

  #add(messages: Message[]): void {
    this.messages.push(...messages);
    this.#shape = this.#shape.plus(messages);
  }

  #stoppedBy(error: unknown): SpeculationState {
    if (error === HALTED) return { status: "aborted" };
    const call = this.#calls[this.#results.length];
    if (error instanceof Boundary) return { status: "boundary", reason: error.message, call };
    const cause = error instanceof Error ? error.message : String(error);
    return { status: "boundary", reason: `${call?.name ?? "the model call"} failed: ${cause}`, call, error };
  }
}

const HALTED = Symbol("halted");
