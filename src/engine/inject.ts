import { ForerunError } from "../base/error.ts";
import type { MessageAccess, ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { type DisplayItem, toolDisplay } from "./display.ts";
import type { RetireOptions } from "./retirement.ts";
import type { Seed } from "./seed.ts";
import type { Speculation } from "./speculation.ts";
import type { AnswerOptions } from "./step.ts";

export interface Accepted<Message> {
  /** To append to the history: the prompt, then every answer and result that still held. */
  messages: Message[];
  items: DisplayItem[];
  /** Calls of the last answer that have not run. The host runs them, or strips them with `ensureToolResultPairing`. */
  pendingCalls: ToolCall[];
  /** `messages`, with these results of `pendingCalls`, in their order, added to those of their siblings. */
  resume(results: readonly ToolResult[]): Message[];
  /** Whether the turn is over. If not, the host's own loop goes on from here. */
  completed: boolean;
  /** Why it is not. */
  reason?: string;
  /** The guess after this one, if it is there already. */
  pipelinedSuggestion?: string;
}

/** The two calls by which a host takes steps. */
type Server<Message, Config> = {
  answer(
    request: ModelRequest<Message, Config>,
    options: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined>;
  retire(call: ToolCall, options: RetireOptions): Promise<ToolResult | undefined>;
};

/**
 * Plays a replaying host's part, and returns what that host would have added to its history. It stops before
 * a step that is held or that the host asks about, since only the host can make the checks that it waits for.
 */
export async function inject<Message, Config>(
  server: Server<Message, Config>,
  speculation: Speculation<Message, Config> | undefined,
  turn: Seed<Message, Config> & { access: MessageAccess<Message>; signal?: AbortSignal },
): Promise<Accepted<Message>> {
  const { conversation, prompt, access, signal } = turn;
  const trace = speculation?.accepted ? speculation.trace : undefined;
  const whole = [access.user(prompt)];
  const items: DisplayItem[] = [{ type: "user", text: prompt }];
  let results: { call: ToolCall; result: ToolResult }[] = [];
  let pendingCalls: ToolCall[] = [];
  let completed = false;
  while (!completed && pendingCalls.length === 0) {
    const answer = await server.answer(
      { ...conversation, history: [...conversation.history, ...whole] },
      { signal },
    );
    const summary = answer && access.read(answer.message);
    if (!answer || summary?.role !== "assistant") break;
    whole.push(answer.message);
    if (summary.text) items.push({ type: "assistant", text: summary.text });
    for (const call of summary.calls) {
      const result =
        trace && (await speculation?.retirement.headNeedsHost(signal))
          ? undefined
          : await server.retire(call, { signal });
      if (!result) break;
      results.push({ call, result });
    }
    if (results.length > 0)
      items.push({ type: "tool_group", tools: results.map(({ call, result }) => toolDisplay(call, result)) });
    pendingCalls = summary.calls.slice(results.length);
    completed = summary.calls.length === 0;
    if (!completed && pendingCalls.length === 0) {
      whole.push(...access.toolResults(results));
      results = [];
    }
  }
  const dropped = trace?.head ? undefined : (await trace?.ended)?.cause?.reason;
  const reason = completed ? undefined : (dropped ?? whyUnfinished(speculation));

  const including = (more: typeof results): Message[] =>
    results.length + more.length === 0
      ? [...whole]
      : [...whole, ...access.toolResults([...results, ...more])];
  const resume = (given: readonly ToolResult[]): Message[] => {
    if (given.length !== pendingCalls.length) {
      throw new ForerunError(
        "invalid-argument",
        `resume takes ${pendingCalls.length} results, not ${given.length}`,
      );
    }
    return including(pendingCalls.map((call, at) => ({ call, result: given[at] as ToolResult })));
  };
  return { messages: including([]), items, pendingCalls: [...pendingCalls], resume, completed, reason };
}

function whyUnfinished<Message, Config>(
  speculation: Speculation<Message, Config> | undefined,
): string | undefined {
  const steps = speculation?.accepted ? speculation.trace.steps : [];
  if (steps.some((step) => step.kind === "tool" && step.value && step.fate === "dropped"))
    return "a call is left to the host: its result is too old, or it is quicker to run than to apply";
  if (speculation?.state.status === "boundary") return speculation.state.reason;
  return speculation && (speculation.accepted ? "it had not finished" : "it was aborted or expired");
}
