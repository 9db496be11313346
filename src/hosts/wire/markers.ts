import { type MarkerAccess, withMarkerAt } from "../kit/cache-markers.ts";
import { isJson, type Json, objects, string, without } from "./json.ts";

/** Asks the provider to cache the request up to here. Clients move these from one request to the next. */
const MARKER = /^((copilot_)?cache_control|prompt_cache_breakpoint)$/;
/** The lists whose elements can carry a marker. A field of that name in a tool's arguments is no marker. */
const MARKABLE = ["content", "output", "tool_calls", "system", "tools"];

/** Some clients put a marker's field on the entry itself, and the rest on one of its blocks. */
const ENTRIES: MarkerAccess<Json, { field: Json; onEntry: boolean }> = {
  find(entry) {
    const field = entry.role === "system" || entry.role === "developer" ? undefined : markerIn(entry);
    return field && { field, onEntry: markerOn(entry) !== undefined };
  },
  remove: unmarked,
  put: (entry, { field, onEntry }) => (onEntry ? { ...entry, ...field } : marked(entry, field)),
};

/** A body, an entry or a block without its markers. */
export function unmarked(value: Json): Json {
  const copy = without(value, MARKER);
  for (const key of MARKABLE) {
    const list = copy[key];
    if (Array.isArray(list)) copy[key] = list.map((each) => (isJson(each) ? unmarked(each) : each));
  }
  return copy;
}

/** The body with its newest marker on the entry at `end` of the conversation, which is under `key`. */
export function bodyMarkedAt(end: number, body: Json, key: string): Json {
  const entries = objects(body[key]);
  const target = entries[end];
  if (!target) return body;
  if (!body.cache_control || end === entries.length - 1)
    return { ...body, [key]: withMarkerAt(end, entries, ENTRIES) };
  // The provider applies a marker on the body to the last entry, which here is forerun's own question.
  const moved = marked(target, { cache_control: body.cache_control });
  return moved ? { ...without(body, MARKER), [key]: entries.with(end, moved) } : body;
}

function markerOn(value: Json): Json | undefined {
  const key = Object.keys(value).find((each) => MARKER.test(each) && value[each]);
  return key === undefined ? undefined : { [key]: value[key] };
}

function markerIn(value: Json): Json | undefined {
  return markerOn(value) ?? MARKABLE.flatMap((key) => objects(value[key]).map(markerIn)).findLast(Boolean);
}

/** Undefined if the entry has no block that can take a marker. */
function marked(entry: Json, marker: Json): Json | undefined {
  const { content } = entry;
  const blocks =
    content && typeof content === "string" ? [{ type: "text", text: content }] : objects(content);
  const at = blocks.findLastIndex(({ type }) => !/thinking|^output_text$/.test(string(type)));
  return at < 0 ? undefined : { ...entry, content: blocks.with(at, { ...blocks[at], ...marker }) };
}
