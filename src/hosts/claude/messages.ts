import type { MessageAccess, ToolCall, ToolResult } from "../../base/host.ts";
import { saidIn } from "../../engine/said.ts";
import type { CallResult } from "../../engine/seed.ts";
import type { Json } from "../wire/json.ts";
import { objects, string } from "../wire/json.ts";
import { wireMessages } from "../wire/messages.ts";
import type { Block } from "./mod/protocol.ts";
import { blocksOf, essenceOf, type Message, messagesOf, notesIn, type Request } from "./request.ts";
import { taskReminderAfter } from "./tools/tasks.ts";

/** Some models are told how many tokens are left: in the system prompt, after each prompt and after each step. */
const COUNTER = /<total_tokens>(\d+) tokens left<\/total_tokens>/;
/** After this many answers with no text, Claude Code asks the model to say something. */
const SILENT_STEPS = 5;

/** The `data` of a tool's result. */
export interface Details {
  /** What the mod answers the call with. */
  served?: Block;
  /** Why the request after this result cannot be predicted. */
  unsure?: string;
  /** Instructions that Claude Code adds after the results. */
  reminders?: string[];
  /** One that it adds as a system message. */
  note?: string;
  /** For a call that has ended live: its place among those that have. */
  place?: number;
}

export function detailsOf({ data }: ToolResult): Details {
  return data ?? {};
}

/** Writes prompts and results as Claude Code would, with what it adds to them. */
export class Messages implements MessageAccess<Message> {
  readonly read = wireMessages.read;
  readonly essence = essenceOf;
  readonly #conversations = new WeakMap<ToolCall, Request>();
  readonly #nudgeFor: (model: string) => string | undefined;
  #fullCounter: string | undefined;
  /** Whether the model takes system messages in the midst of a conversation. Older ones do not. */
  #takesSystem = true;

  constructor(nudgeFor: (model: string) => string | undefined) {
    this.#nudgeFor = nudgeFor;
  }

  /** The request with its answer, which is also what that answer's calls are run and worded by. */
  extend(request: Request, answer: Message): Request {
    const conversation = { ...request, history: [...request.history, answer] };
    for (const call of saidIn(answer, this).calls) this.#conversations.set(call, conversation);
    const system = objects(request.generationConfig.body.system).map(({ text }) => string(text));
    this.#fullCounter = COUNTER.exec(system.join("\n"))?.[0];
    this.#takesSystem = request.history.some(({ entries }) => entries.some(({ role }) => role === "system"));
    return conversation;
  }

  conversationOf(call: ToolCall): Request {
    const conversation = this.#conversations.get(call);
    if (!conversation) throw new Error("the call is in no answer that forerun has seen");
    return conversation;
  }

  user(text: string): Message {
    const notes = this.#fullCounter ? [this.#fullCounter] : [];
    return this.#takesSystem
      ? joined(textsOf([text]), notes)
      : joined(textsOf([...notes.map(asReminder), text]), []);
  }

  /** Claude Code lists results in the order in which their calls ended. */
  toolResults(given: readonly CallResult[]): Message[] {
    const placeOf = ({ result }: CallResult): number => detailsOf(result).place ?? given.length;
    const results = given.toSorted((a, b) => placeOf(a) - placeOf(b));
    const details = results.map(({ result }) => detailsOf(result));
    const reminders = [...new Set(details.flatMap(({ reminders = [] }) => reminders))];
    const blocks = results.map(({ call, result }) => ({
      type: "tool_result",
      tool_use_id: call.id,
      content: result.text,
      is_error: result.isError || undefined,
    }));
    const conversation = this.conversationOf((given[0] as CallResult).call);
    const { model, history } = conversation;
    const tasks = taskReminderAfter(conversation);
    const nudge = isSilent(history, this.#nudgeFor(model)) ? this.#nudgeFor(model) : "";
    const counter = this.#fullCounter ? counterAfter(history) : "";
    const unsure =
      details.find((each) => each.unsure)?.unsure ??
      (nudge === undefined ? "Claude Code's reminder to a silent model has not been seen yet" : undefined) ??
      (tasks === undefined ? "Claude Code's reminder of its task tools has not been seen yet" : undefined) ??
      (awaitsAgents(conversation)
        ? "a sub-agent is told of the other agents after its first step"
        : undefined) ??
      (counter === undefined ? "the count of tokens left is not known" : undefined);
    const notes = [...details.map(({ note }) => note), tasks, nudge, counter].flatMap((note) => note || []);
    const message = this.#takesSystem
      ? joined([...blocks, ...textsOf(reminders)], notes)
      : folded(blocks, [...reminders, ...notes.map(asReminder)]);
    return [{ ...message, unsure }];
  }

  /** The nudge in a live request that should have one. Undefined if it should not, or if other reminders blur it. */
  nudgeIn({ model, history }: Request): string | undefined {
    const last = history.at(-1);
    if (last?.role !== "tool" || !isSilent(history.slice(0, -1), this.#nudgeFor(model))) return undefined;
    const texts = last.entries.slice(1).flatMap(blocksOf);
    const nudge = string(texts[0]?.text).replace(COUNTER, "").trim();
    // It is kept for other conversations, so it must not be a reminder that names or quotes anything.
    return /^[^\n/:\d]{0,300}$/.test(nudge) ? nudge : undefined;
  }
}

function joined(content: Json[], notes: string[]): Message {
  const note = notes.join("\n\n");
  const system = note ? [{ role: "system", content: note }] : [];
  return messagesOf([{ role: "user", content }, ...system])[0] as Message;
}

/** For an older model, the reminders go into the last result. */
function folded(results: Json[], reminders: string[]): Message {
  const last = results.at(-1) ?? {};
  const content = [string(last.content).trim(), ...reminders].join("\n\n");
  return joined(reminders.length > 0 ? results.with(-1, { ...last, content }) : results, []);
}

function textsOf(texts: string[]): Json[] {
  return texts.map((text, at) => ({ type: "text", text: at < texts.length - 1 ? `${text}\n` : text }));
}

export function asReminder(note: string): string {
  return `<system-reminder>\n${note}\n</system-reminder>`;
}

function awaitsAgents({ history, generationConfig }: Request): boolean {
  const isFirst = history.length === 2 && generationConfig.toolNames.includes("Agent");
  return isFirst && !history.flatMap(notesIn).some((note) => note.includes("agent types"));
}

/** Whether a nudge is due after the history's last answer. */
function isSilent(history: readonly Message[], nudge: string | undefined): boolean {
  const since = history.findLastIndex((message) =>
    message.role === "assistant"
      ? saidIn(message, wireMessages).text !== ""
      : message.role === "user" || (nudge && notesIn(message).some((note) => note.includes(nudge))),
  );
  return history.slice(since + 1).filter(({ role }) => role === "assistant").length === SILENT_STEPS;
}

/** The last counter, less what the conversation has grown by since the answer before. */
function counterAfter(history: readonly Message[]): string | undefined {
  const [last, before = { tokens: 0 }] = history.filter(({ role }) => role === "assistant").reverse();
  const counted = history.at(-2);
  const [counter, left] = COUNTER.exec(counted ? notesIn(counted).join("\n") : "") ?? [];
  if (!counter || !left || last?.tokens === undefined || before.tokens === undefined) return undefined;
  return counter.replace(left, String(Number(left) - Math.max(0, last.tokens - before.tokens)));
}
