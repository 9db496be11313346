import type { Host, MessageAccess, ModelAnswer, ModelRequest } from "../base/host.ts";
import { saidIn } from "./said.ts";

/** Entries that a fork on another model is given. On the conversation's own model a fork has them all. */
export const MAX_HISTORY_FOR_CACHE = 40;

export interface ForkOptions {
  /** Defaults to the conversation's. */
  model?: string;
  signal?: AbortSignal;
}

export interface ForkedAnswer<Message> extends ModelAnswer<Message> {
  text: string;
}

/** Asks one question aside from the conversation, which it leaves as it is. No tool is run. */
export async function runForkedQuery<Message, Config>(
  host: Pick<Host<Message, Config>, "callModel" | "messages">,
  params: ModelRequest<Message, Config>,
  prompt: string,
  options: ForkOptions = {},
): Promise<ForkedAnswer<Message>> {
  const { signal = new AbortController().signal } = options;
  signal.throwIfAborted();
  const model = options.model || params.model;
  const light = model !== params.model;
  const past = light ? recentHistory(params.history, host.messages) : params.history;
  const answer = await host.callModel(
    { model, generationConfig: params.generationConfig, history: [...past, host.messages.user(prompt)] },
    { signal, purpose: "suggestion", light, onChunk() {} },
  );
  return { ...answer, text: saidIn(answer.message, host.messages).text };
}

/** System messages, and the newest turns that fit the window. Of one long turn: its prompt and its end. */
function recentHistory<Message>(history: readonly Message[], access: MessageAccess<Message>): Message[] {
  const roles = history.map((message) => access.read(message).role);
  const earliest = Math.max(0, history.length - MAX_HISTORY_FOR_CACHE);
  let from = roles.indexOf("user", earliest);
  let prompt = -1;
  if (from < 0) {
    prompt = roles.lastIndexOf("user");
    from = roles.indexOf("assistant", earliest + 1);
  }
  return history.filter((_, at) => (from >= 0 && at >= from) || at === prompt || roles[at] === "system");
}
