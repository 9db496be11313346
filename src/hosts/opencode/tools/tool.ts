import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as v from "valibot";
import { Boundary, type ToolCall, type ToolContext, type ToolKind } from "../../../index.ts";
import type { Outcome, ShellStart } from "../api.ts";
import type { HostSettings } from "../link.ts";

/** Where one of OpenCode's tools runs ahead. */
export interface Place extends ToolContext {
  directory: string;
  host: HostSettings;
  /** Whether OpenCode has put this file of instructions into the conversation. */
  hasInstructions(path: string): boolean;
  /** For a command: how OpenCode would start it. */
  start?: ShellStart;
}

/**
 * One of OpenCode's tools, done again on the overlay: they take no file system of ours. Each covers the common
 * cases to the byte and throws a boundary for the rest, which includes every failure.
 */
export interface AheadTool {
  kind: ToolKind;
  /** The permission that OpenCode's tool asks for. */
  action: string;
  /** What it asks for that permission on. A command's parts are found by OpenCode itself. */
  resources?(call: ToolCall, directory: string): string[];
  run(call: ToolCall, place: Place): Promise<Outcome & { content: string }>;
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
