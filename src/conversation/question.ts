import type { ModelRequest, ToolCall } from "../base/host.ts";
import type { CallResult } from "../engine/seed.ts";
import type { Speculation } from "../engine/speculation.ts";
import type { ToolStep } from "../engine/step.ts";
import type { ApprovalMode } from "../policy/verdict.ts";
import type { Effect } from "../workspace/workspace.ts";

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
}

export type Prospect =
  | { kind: "running" }
  | { kind: "ready"; step: ToolStep; effect: Effect }
  /** The call runs live after a yes. */
  | { kind: "live"; reason: string };

/** One approval prompt, and what is known of what a yes to it will do. */
export class Question<Message, Config> {
  readonly call: ToolCall;
  prospect: Prospect = { kind: "running" };
  /** The speculation that has the call. */
  speculation: Speculation<Message, Config> | undefined;
  readonly #closed = new AbortController();

  constructor(call: ToolCall) {
    this.call = call;
  }

  get open(): boolean {
    return !this.#closed.signal.aborted;
  }

  close(): void {
    this.#closed.abort();
  }

  /** Waits for the speculation to come to the call. False if it does not, or its result there is stale. */
  async follow(speculation: Speculation<Message, Config>): Promise<boolean> {
    [this.speculation, this.prospect] = [speculation, { kind: "running" }];
    speculation.asked(this.call);
    const step = await speculation.reach(this.call);
    const live = (reason: string, settled: boolean): boolean => {
      this.prospect = { kind: "live", reason };
      return settled;
    };
    const { state } = speculation;
    if (!step?.value) return live(state.status === "boundary" ? state.reason : "its work was dropped", false);
    // The later steps are kept, since they hold if the output comes out the same.
    if (step.expired) return live("its result is too old, so it runs again", true);
    const effect = await speculation.effectOf(step, this.#closed.signal).catch(() => undefined);
    if (!effect) return live("a file has changed", false);
    this.prospect = { kind: "ready", step, effect };
    return true;
  }
}
