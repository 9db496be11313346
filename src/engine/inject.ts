import { ForerunError } from "../base/error.ts";
import type { MessageAccess, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { type DisplayItem, toolDisplay } from "./display.ts";
import type { Replay } from "./replay.ts";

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

/** Plays the host's part in a replay, and returns what the host would have added to its history. */
export async function inject<Message>(
  replay: Replay<Message> | undefined,
  turn: { base: ModelRequest<Message>; prompt: string; access: MessageAccess<Message>; signal?: AbortSignal },
): Promise<Accepted<Message>> {
  const { base, prompt, access, signal } = turn;
  const whole = [access.user(prompt)];
  const items: DisplayItem[] = [{ type: "user", text: prompt }];
  let results: { call: ToolCall; result: ToolResult }[] = [];
  let pendingCalls: ToolCall[] = [];
  let completed = false;
  while (replay && !completed && pendingCalls.length === 0) {
    const answer = await replay.answer({ ...base, history: [...base.history, ...whole] }, { signal });
    const summary = answer && access.read(answer.message);
    if (!answer || summary?.role !== "assistant") break;
    whole.push(answer.message);
    if (summary.text) items.push({ type: "assistant", text: summary.text });
    for (const call of summary.calls) {
      const result = await replay.retire(call, signal);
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
  replay?.end();
  const reason = (await replay?.ended)?.reason;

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
