import type { ToolCall, ToolResult } from "../base/host.ts";
import { clipped, printable } from "../base/printable.ts";

export interface ToolDisplay {
  name: string;
  /** The main argument on one line: a command, a pattern or a path. */
  summary: string;
  result: string;
  status: "success" | "error";
}

export type DisplayItem =
  | { type: "user"; text: string }
  | { type: "assistant"; text: string }
  | { type: "tool_group"; tools: ToolDisplay[] };

const MAIN_ARGUMENTS = [
  "command",
  "pattern",
  "file_path",
  "absolute_path",
  "path",
  "dir_path",
  "query",
  "url",
];
const MAX_SUMMARY = 200;

export function argumentSummary({ args }: ToolCall): string {
  const main = MAIN_ARGUMENTS.map((key) => args[key]).find((value) => typeof value === "string");
  return printable(clipped(main ?? (Object.keys(args).length > 0 ? JSON.stringify(args) : ""), MAX_SUMMARY));
}

export function toolDisplay(call: ToolCall, result: ToolResult): ToolDisplay {
  const status = result.isError ? "error" : "success";
  return { name: call.name, summary: argumentSummary(call), result: result.text, status };
}
