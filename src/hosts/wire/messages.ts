import type { MessageAccess } from "../../index.ts";
import type { Format, Part, Reading, Result } from "./format.ts";
import type { Json } from "./json.ts";

/** A prompt, an answer, or all the results for one answer, however many entries the format takes for it. */
export interface WireMessage extends Reading {
  /** As the client or the provider wrote them. A message that forerun made has none until it is sent. */
  entries?: Json[];
}

export const wireMessages: MessageAccess<WireMessage> = {
  user: (text) => ({ role: "user", parts: [{ type: "text", text }] }),
  toolResults: (results) => [
    {
      role: "tool",
      parts: results.map(({ call: { id, name }, result: { text, isError } }) => ({
        type: "result",
        id,
        name,
        text,
        isError,
      })),
    },
  ],
  read({ role, parts }) {
    if (role === "tool") return { role, results: resultsIn(parts).map(({ id }) => ({ id })) };
    if (role !== "assistant") return { role, text: textIn(parts) };
    return {
      role,
      text: textIn(parts),
      calls: parts.flatMap((part) => (part.type === "call" ? [part.call] : [])),
    };
  },
  essence: ({ role, parts, identity }) => [role, essenceOf(identity ?? parts)],
};

export function readMessages(format: Format, entries: readonly Json[], body: Json): WireMessage[] {
  const messages: Required<WireMessage>[] = [];
  for (const entry of entries) {
    const { role, parts, identity = parts } = format.read(entry, body);
    const last = messages.at(-1);
    if (last?.role === role && (role === "tool" || (role === "assistant" && format.splitsAnswers))) {
      last.parts.push(...parts);
      last.identity.push(...identity);
      last.entries.push(entry);
    } else messages.push({ role, parts: [...parts], identity: [...identity], entries: [entry] });
  }
  return messages;
}

export function writeMessages(format: Format, messages: readonly WireMessage[]): Json[] {
  return messages.flatMap(({ role, parts, entries }, at) => {
    if (entries) return entries;
    if (role !== "tool") return [format.user(textIn(parts))];
    return format.results(resultsIn(parts), messages[at - 1]?.entries ?? []);
  });
}

/**
 * Leaves out what clients write each in their own way when they send an answer back: reasoning and its
 * signatures, ids (which they shorten or invent), blank text, and where text is split into blocks. Whether a
 * result is an error is left out too, as only one format can say it.
 */
function essenceOf(parts: readonly Part[]): unknown[] {
  const said: unknown[] = [];
  for (const part of parts) {
    if (part.type === "call") said.push({ name: part.call.name, args: part.call.args });
    else if (part.type === "result") said.push({ result: part.text });
    else if (part.type === "other") said.push({ other: part.value });
    else if (part.type === "text" && part.text.trim() !== "")
      said.push(typeof said.at(-1) === "string" ? said.pop() + part.text : part.text);
  }
  return said;
}

export function textIn(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === "text" ? part.text : "")).join("");
}

function resultsIn(parts: readonly Part[]): Result[] {
  return parts.filter((part) => part.type === "result");
}
