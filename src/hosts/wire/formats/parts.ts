import type { Part, Role } from "../format.ts";
import { isJson, type Json, objects, parsed, string, without } from "../json.ts";
import { unmarked } from "../markers.ts";

export function roleOf(role: unknown): Role {
  if (role === "system" || role === "developer") return "system";
  return role === "assistant" || role === "tool" ? role : "user";
}

/** Whether an answer stopped at its output limit or at the end of the model's window, in Anthropic's or chat's words. */
export function isCutOff(reason: unknown): boolean {
  return ["length", "max_tokens", "model_context_window_exceeded"].includes(string(reason));
}

/** Content is either a string or a list of blocks. */
export function contentParts(content: unknown, read: (block: Json) => Part[] = textOrOther): Part[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : objects(content).flatMap(read);
}

export function textOrOther(block: Json): Part[] {
  const isText = /^((in|out)put_)?text$/.test(string(block.type));
  return [isText ? { type: "text", text: string(block.text) } : { type: "other", value: unmarked(block) }];
}

export function resultParts(id: unknown, content: unknown): Part[] {
  const parts = contentParts(content);
  const text = parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n");
  return [
    { type: "result", id: string(id) || undefined, text },
    ...parts.filter(({ type }) => type !== "text"),
  ];
}

/** A call whose arguments are no object gets a name that no tool has, so that it is left to the host. */
export function callPart(id: unknown, name: unknown, args: unknown): Part {
  const call = isJson(args)
    ? { name: string(name), args }
    : { name: `${string(name)} with malformed arguments`, args: { text: args } };
  return { type: "call", call: { id: string(id) || undefined, ...call } };
}

/** Arguments that came as JSON text, or that text if it is malformed. */
export function argumentsOf(text: unknown): unknown {
  return string(text).trim() === "" ? {} : (parsed(string(text)) ?? text);
}

/** Clients parse arguments and write them anew, and a provider's cache is keyed on their spelling. */
export function respelled(text: unknown): unknown {
  const args = argumentsOf(text);
  return isJson(args) ? JSON.stringify(args) : text;
}

/** An entry's fields that are not `known`, since the model may see them. */
export function otherFields(entry: Json, known: RegExp): Part[] {
  const value = unmarked(without(entry, known));
  return Object.keys(value).length > 0 ? [{ type: "other", value }] : [];
}
