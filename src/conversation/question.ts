import type { Clock } from "../base/clock.ts";
import type { ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { poll } from "../base/poll.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { CallResult } from "../engine/seed.ts";
import type { Speculation } from "../engine/speculation.ts";
import type { ToolStep } from "../engine/step.ts";
import type { ApprovalMode } from "../policy/verdict.ts";
import type { Effect } from "../workspace/workspace.ts";

/** The likeliest answer to a question with options, or the approval of a plan. */
export interface Assumed {
  /** The option as the user reads it. */
  label: string;
  /** What the call gives if that option is chosen. */
  result: ToolResult;
}

/** A call that the host is asking the user about. */
export interface PendingCall<Message, Config = unknown> {
  /** The last request with its answer appended. `call` is one of that answer's. */
  conversation: ModelRequest<Message, Config>;
  call: ToolCall;
  /** Of the answer's other calls, those that have ended already. */
  results?: readonly CallResult[];
  /**
   * What may run ahead from here, in place of the setting. It can safely be freer: this work is applied only by
   * `retire`, one call at a time.
   */
  approvalMode?: ApprovalMode;
  /**
   * Set where the call itself asks the user to choose. The turn is carried on from this answer, and served only if
   * the host's next request holds it. Call `retire` once the user has answered, whatever they chose.
   */
  assumed?: Assumed;
}

export type Prospect =
  | { kind: "running" }
  | { kind: "ready"; step: ToolStep; effect: Effect }
  /** The call runs live after a yes. */
  | ({ kind: "live" } & Reason);

/** One approval prompt or question with options, and what is known of what the likeliest answer will do. */
export class Question<Message, Config> {
  pending: PendingCall<Message, Config>;
  prospect: Prospect = { kind: "running" };
  /** The speculation that has the call. */
  speculation: Speculation<Message, Config> | undefined;
  /** Whether forerun says beside this question what it is doing. Decided when there is first something to show. */
  introduces: boolean | undefined;
  readonly #closed = new AbortController();

  constructor(pending: PendingCall<Message, Config>) {
    this.pending = pending;
  }

  get call(): ToolCall {
    return this.pending.call;
  }

  get open(): boolean {
    return !this.#closed.signal.aborted;
  }

  close(): void {
    this.#closed.abort();
    this.speculation?.review.close();
  }

  /** Waits for the speculation to come to the call. Resolves to why it has no result there that holds, if so. */
  async follow(speculation: Speculation<Message, Config>): Promise<Reason | undefined> {
    this.speculation = speculation;
    this.prospect = { kind: "running" };
    // A choice is no sign that the host asks about calls.
    if (!this.pending.assumed) speculation.asked(this.call);
    const step = await speculation.reach(this.call);
    const { state } = speculation;
    if (!step?.value)
      return state.status === "boundary"
        ? because(state.code, state.reason)
        : because("went-on", "its work was dropped");
    if (step.expired) {
      // The later steps are kept, since they hold if the output comes out the same.
      this.prospect = { kind: "live", ...because("expired", "its result is too old, so it runs again") };
      return undefined;
    }
    const effect = await speculation.effectOf(step, this.#closed.signal).catch(() => undefined);
    if (!effect || (this.pending.assumed && (await speculation.firstStale()))) return because("changed");
    this.prospect = { kind: "ready", step, effect };
    return undefined;
  }

  /** Resolves to why what is on show is no longer true, or to undefined once the question has closed. */
  async outdated(clock: Clock): Promise<Reason | undefined> {
    const { prospect, speculation } = this;
    const check = async (): Promise<Reason | undefined> => {
      if (prospect.kind !== "ready") return because("changed");
      if (prospect.step.fate) return because("went-on", "its work was dropped");
      const stale = await speculation?.firstStale();
      // At a choice, what is on show is all the work after it.
      const isOnShow = stale && (this.pending.assumed || stale.step <= prospect.step.number);
      return isOnShow ? because(stale.code, stale.reason) : undefined;
    };
    const mayChange = prospect.kind === "ready" || (prospect.kind === "live" && prospect.code === "changed");
    return mayChange ? poll(check, clock, this.#closed.signal) : undefined;
  }
}
