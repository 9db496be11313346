import { setImmediate } from "node:timers/promises";
import { untilAborted } from "../base/deadline.ts";
import { callSafely } from "../base/error.ts";
import type { ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Retired, Workspace } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import type { AnswerOptions, ModelStep, Step, ToolStep } from "./step.ts";
import type { Trace } from "./trace.ts";

export interface RetirementOptions {
  workspace: Workspace;
  /** Hears whether the host's next request bore out the results that were predicted for its own tools. */
  onPrediction?(held: boolean): void;
  /** The summary, or the output of a joined command, may have changed. */
  onProgress?(): void;
}

export interface RetireOptions {
  signal?: AbortSignal;
  onOutput?(text: string): void;
  /** Called if the call is left to the host. Resolves when the host has run it, or to false if it is late. */
  ran?(): Promise<boolean>;
}

/** A call that the host is executing, while it waits for its turn. */
interface Arrival extends RetireOptions {
  call: ToolCall;
  /** When the host would have started it in a live turn. */
  liveAt: number;
  resolve(result: ToolResult | undefined): void;
}

/**
 * Serves the host from the head of a trace, one request or call at a time. The host may run a recorded call itself.
 * That step is passed over, and the next request shows whether its result was the recorded one.
 */
export class Retirement<Message> {
  /** How long a joined model call may be silent. */
  patienceMs = 0;
  readonly #trace: Trace<Message>;
  readonly #options: RetirementOptions;
  readonly #arrivals: Arrival[] = [];
  /** The steps since the last answer that the host has run itself, and whether each should have come out the same. */
  readonly #passedOver: { step: ToolStep; predicted: boolean }[] = [];

  constructor(trace: Trace<Message>, options: RetirementOptions) {
    this.#trace = trace;
    this.#options = options;
  }

  /** Whether the host is running this call itself, with its changes foreseen. */
  predicted(call: ToolCall): boolean {
    return this.#passedOver.some(
      ({ step }) => step.value?.result.provisional && step.value.changed && sameCall(call, step.call),
    );
  }

  answer(
    request: ModelRequest<Message>,
    options: AnswerOptions = {},
  ): Promise<ModelAnswer<Message> | undefined> {
    const liveAt = this.#trace.savings.liveNow();
    return this.#inTurn(options.signal, async () => {
      const unclaimed = this.#trace.siblings();
      const step = this.#trace.waiting[unclaimed.length];
      if (step?.kind !== "model") return because("call-changed");
      const difference = this.#compare(step, request);
      if (difference) return unclaimed.length > 0 ? because("call-changed") : difference;
      const withheld = step.value?.answer.withheld;
      if (withheld) return because("stopped-by-host", withheld);
      for (const each of unclaimed) this.#trace.advance(each, "dropped");
      await step.join(options, this.patienceMs, () =>
        this.#trace.end(because("model-failed", "the model call hung")),
      );
      this.#trace.savings.book(liveAt, step.value?.liveMs);
      if (!step.value) return because("model-failed");
      this.#trace.advance(step, "retired");
      return { served: step.value.answer };
    });
  }

  /** Sibling calls may arrive together and in any order; each waits for those recorded before it. */
  retire(call: ToolCall, options: RetireOptions = {}): Promise<ToolResult | undefined> {
    return new Promise((resolve) => {
      this.#arrivals.push({ ...options, call, liveAt: this.#trace.savings.liveNow(), resolve });
      let arrival: Arrival | undefined;
      const retiring = this.#inTurn(options.signal, async (head) => {
        if (head.kind !== "tool") return because("call-changed", "the host ran a call that was not recorded");
        if (this.#arrivalFor(head) < 0) await setImmediate();
        const siblings = this.#trace.siblings();
        const step = siblings.find((each) => this.#arrivalFor(each) >= 0);
        if (!step) return because("call-changed", `${head.call.name} was blocked or rewritten`);
        [arrival] = this.#arrivals.splice(this.#arrivalFor(step), 1) as [Arrival];
        const overtaken = siblings.slice(0, siblings.indexOf(step));
        // A call that waits for the user keeps its place, and the host runs this one itself.
        if (overtaken.some(({ asks }) => asks)) return undefined;
        for (const each of overtaken) this.#trace.advance(each, "dropped");
        return this.#apply(step, arrival);
      });
      void retiring.then((result) => (arrival ?? this.#arrivals.shift())?.resolve(result));
    });
  }

  /** Whether the head needs the host's own checks. Waits for a running step, which may yet turn out to be held. */
  async headNeedsHost(signal: AbortSignal = this.#trace.signal): Promise<boolean> {
    const step = this.#trace.head;
    if (step?.kind !== "tool") return false;
    const liveAt = this.#trace.savings.liveNow();
    this.#joinTool(step);
    await untilAborted(step.settled, signal).catch(() => {});
    const needed = step.asks || step.value?.held !== undefined;
    // The host may well run such a call itself, on the project as the earlier steps have left it.
    if (needed) await this.#options.workspace.finish();
    this.#trace.savings.book(liveAt);
    return needed;
  }

  /** How the host's request differs from the step's. A call that the host has run itself is the likely cause. */
  #compare(step: ModelStep<Message>, request: ModelRequest<Message>): Reason | undefined {
    const difference = step.expects.difference(request);
    const passed = this.#passedOver.splice(0);
    if (passed.length === 0 || (difference && step.expects.differenceInSetup(request))) return difference;
    const wasPredicted = passed.every(({ predicted }) => predicted);
    const mayDiffer = passed.some(({ step }) => step.value?.result.mayDiffer);
    if (wasPredicted && !mayDiffer) this.#options.onPrediction?.(!difference);
    if (difference && passed.some(({ step }) => step.asks && step.value?.result.mayDiffer))
      return because("went-on", "you gave another answer");
    const names = [...new Set(passed.map(({ step }) => step.call.name))].join(" or ");
    const code = mayDiffer ? "went-on" : wasPredicted ? "mispredicted" : "changed";
    return difference && because(code, `${names} ran live, with another result`);
  }

  /** Calls `serve` after all earlier calls. It returns a value, undefined for none, or why the trace must end. */
  async #inTurn<Value extends ModelAnswer<Message> | ToolResult>(
    signal: AbortSignal | undefined,
    serve: (head: Step<Message>) => Promise<{ served: Value } | Reason | undefined>,
  ): Promise<Value | undefined> {
    const interrupt = (): void => {
      this.#trace.spares.clear();
      this.#trace.end(because("went-on", "interrupted"));
    };
    if (signal?.aborted) interrupt();
    signal?.addEventListener("abort", interrupt);
    const served = await this.#trace.queue(async () => {
      const { head } = this.#trace;
      if (!head) return void this.#trace.end();
      const outcome = await serve(head).catch((error: unknown) =>
        because("failed", `forerun failed: ${error}`),
      );
      return outcome && "code" in outcome ? void this.#trace.end(outcome) : outcome?.served;
    });
    signal?.removeEventListener("abort", interrupt);
    if (served === undefined) await (this.#trace.head ? this.#options.workspace.finish() : this.#trace.ended);
    return served;
  }

  #joinTool(step: ToolStep): void {
    this.#options.workspace.join(step.number, (output) => {
      step.hear(output);
      this.#options.onProgress?.();
    });
  }

  #arrivalFor(step: ToolStep): number {
    return this.#arrivals.findIndex(({ call }) => sameCall(call, step.call));
  }

  async #apply(
    step: ToolStep,
    { liveAt, onOutput, ran }: Arrival,
  ): Promise<{ served: ToolResult } | Reason | undefined> {
    const { workspace } = this.#options;
    step.listener = (text) => callSafely("onOutput", () => onOutput?.(text));
    this.#joinTool(step);
    await step.settled;
    const served = step.served();
    const later = this.#trace.waiting.slice(1).reduce((sum, { value }) => sum + (value?.liveMs ?? 0), 0);
    const retired: Retired = !served
      ? { kind: "stale", ...because("went-on", `${step.call.name} could not finish ahead`) }
      : step.expired || served.provisional
        ? { kind: "live" }
        : await workspace.retire(step.number, this.#trace.signal, later);
    const predicted = served?.provisional === true && (await workspace.leaveToHost(step.number, ran));
    this.#trace.savings.book(liveAt, retired.kind === "applied" ? step.value?.liveMs : 0);
    if (retired.kind === "stale") {
      this.#trace.leave(step, "dropped");
      return because(retired.code, retired.reason);
    }
    if (retired.kind === "live") this.#passedOver.push({ step, predicted });
    this.#trace.advance(step, retired.kind === "applied" ? "retired" : "dropped");
    return retired.kind === "applied" && served ? { served } : undefined;
  }
}
