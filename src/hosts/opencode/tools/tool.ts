import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import type { ToolCall, ToolContext, ToolKind } from "../../../base/host.ts";
import type { Outcome } from "../api.ts";
import type { HostSettings } from "../link.ts";

export interface AheadContext extends ToolContext {
  directory: string;
  host: HostSettings;
}

/**
 * OpenCode's file tools cannot be pointed at the overlay, so their common cases are predicted and the rest are
 * boundaries. OpenCode runs the real tool on accept. If its words differ, the next request misses.
 */
export interface PredictedTool {
  kind: ToolKind;
  /** The permission that OpenCode's tool asks for. */
  action: string;
  /** The files that it asks that permission for. A search asks for its pattern instead. */
  paths?(call: ToolCall): string[];
  predict(call: ToolCall, context: AheadContext): Promise<string>;
}

export const count = v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(1)));

/** OpenCode repairs or refuses other arguments, in its own ways. */
export function argumentsOf<const Entries extends v.ObjectEntries>(
  { name, args }: ToolCall,
  entries: Entries,
): v.InferOutput<v.StrictObjectSchema<Entries, undefined>> {
  const parsed = v.safeParse(v.strictObject(entries), args);
  if (!parsed.success) throw new Boundary(`${name} was given unusual arguments`);
  return parsed.output;
}

export function textOf({ content = "" }: Outcome): string {
  return typeof content === "string" ? content : content.map((part) => part.text ?? "").join("\n");
}

export function absoluteOf(directory: string, path: string): string {
  return resolve(directory, path === "~" || path.startsWith("~/") ? join(homedir(), path.slice(1)) : path);
}
