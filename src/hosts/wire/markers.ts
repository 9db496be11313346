import { isJson, type Json, object, objects, string, without } from "./json.ts";

/** Asks the provider to cache the request up to here. Clients move these from one request to the next. */
const MARKER = /^((copilot_)?cache_control|prompt_cache_breakpoint)$/;
/** The lists whose elements can carry a marker. A field of that name in a tool's arguments is no marker. */
const MARKABLE = ["content", "output", "tool_calls", "system", "tools"];

/** A body, an entry or a block without its markers. */
export function unmarked(value: Json): Json {
  const copy = without(value, MARKER);
  for (const key of MARKABLE) {
    const list = copy[key];
    if (Array.isArray(list)) copy[key] = list.map((each) => (isJson(each) ? unmarked(each) : each));
  }
  return copy;
}

/**
 * A fork's entries have the client's markers where its last request left them. The newest moves to the entry
 * at `end`, the last that a later request will share, as the client would move it. Their number stays.
 */
export function withMarkerAt(end: number, body: Json, key: string): Json {
  const entries = objects(body[key]);
  const target = entries[end];
  if (!target) return body;
  if (body.cache_control && end < entries.length - 1) {
    // The provider applies a marker on the body to the last entry, which here is forerun's own question.
    const moved = marked(target, { cache_control: body.cache_control });
    return moved ? { ...without(body, MARKER), [key]: entries.with(end, moved) } : body;
  }
  const from = entries.findLastIndex(
    (entry) => entry.role !== "system" && entry.role !== "developer" && markerIn(entry),
  );
  const source = entries[from];
  if (!source || from >= end) return body;
  const onEntry = markerOn(source);
  const moved = onEntry ? { ...target, ...onEntry } : marked(target, object(markerIn(source)));
  return moved ? { ...body, [key]: entries.with(from, unmarked(source)).with(end, moved) } : body;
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
