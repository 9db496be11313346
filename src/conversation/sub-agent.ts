import type { ModelAnswer, ModelRequest, ToolCall, ToolResult, Usage } from "../base/host.ts";
import { because } from "../base/reasons.ts";
import type { AnswerOptions } from "../engine/step.ts";
import type { PendingCall } from "./question.ts";
import type { PreviewLine } from "./screen/preview.ts";
import type { Speculator } from "./speculator.ts";
import { Turn } from "./turn.ts";

/** What the coordinator of a conversation and that of a sub-agent have in common. */
export type InTurn<Message, Config> = Pick<SubAgent<Message, Config>, keyof SubAgent<Message, Config>>;

/**
 * One run of a sub-agent. Nobody prompts it, so forerun works ahead only at its questions. The methods are those
 * of `Forerun`, and the settings, budget, log and undo are those of the conversation that started it.
 */
export class SubAgent<Message, Config = unknown> {
  readonly #speculator: Speculator<Message, Config>;
  readonly #turn: Turn<Message, Config>;

  constructor(speculator: Speculator<Message, Config>) {
    this.#speculator = speculator;
    this.#turn = new Turn(speculator, "a sub-agent's work", {}, true);
  }

  answer(
    request: ModelRequest<Message, Config>,
    options?: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined> {
    return this.#turn.answer(request, options);
  }

  retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined> {
    return this.#turn.retire(call, { signal, onOutput });
  }

  ran(call: ToolCall): void {
    this.#turn.ran(call);
  }

  asking(pending: PendingCall<Message, Config>): Promise<void> {
    return this.#turn.questions.asking(pending);
  }

  refused(call: ToolCall): void {
    this.#turn.refused(call);
  }

  effect(call: ToolCall, rows?: number): PreviewLine[] | undefined {
    return this.#turn.questions.effect(call, rows);
  }

  /** Only the cost is booked: a sub-agent's calls say nothing of the conversation's cache or size. */
  recordCall(
    call:
      | { request: ModelRequest<Message, Config>; usage?: Usage; ms?: number; answer?: Message }
      | { error: unknown },
  ): void {
    const { ledger } = this.#speculator;
    if ("error" in call) ledger.throttle.failed(call.error);
    else {
      ledger.spend("live", call.request, call.usage);
      this.#turn.answered(call.answer);
    }
  }

  invalidate(reason: string): void {
    const cause = because("host-changed", reason);
    this.#turn.discard(cause);
    this.#speculator.discardAll(cause);
  }

  async close(): Promise<void> {
    this.invalidate("the sub-agent ended");
    await this.#speculator.leaveParent();
  }
}
