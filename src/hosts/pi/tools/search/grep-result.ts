import { basename, relative } from "node:path";
import {
  type AgentToolResult,
  DEFAULT_MAX_BYTES,
  formatSize,
  type GrepToolDetails,
  truncateHead,
  truncateLine,
} from "@earendil-works/pi-coding-agent";
import type { GrepLine } from "../../../../index.ts";
import { timeSlicer } from "./programs.ts";

export interface GrepShape {
  /** The file or folder searched; absolute. */
  path: string;
  isFolder: boolean;
  context: number;
  limit: number;
}

/** Where pi's `truncateLine` cuts. */
const LINE_CHARS = 500;

/** The result that pi's grep makes of these lines, to the letter. */
export async function grepResult(
  lines: AsyncIterable<GrepLine>,
  shape: GrepShape,
): Promise<AgentToolResult<GrepToolDetails | undefined>> {
  const details: GrepToolDetails = {};
  const pause = timeSlicer();
  const rows: string[] = [];
  const totals = { totalLines: 0, totalBytes: -1 };
  const cutOff = (): void => {
    details.matchLimitReached = shape.limit;
  };
  for await (const { path, line, text, isMatch } of withinLimit(lines, shape, cutOff)) {
    const shown = truncateLine(text);
    if (shown.wasTruncated) details.linesTruncated = true;
    const mark = isMatch ? ":" : "-";
    const row = `${nameOf(path, shape)}${mark}${line}${mark} ${shown.text}`;
    if (totals.totalBytes <= DEFAULT_MAX_BYTES) rows.push(row);
    totals.totalLines++;
    totals.totalBytes += Buffer.byteLength(row) + 1;
    await pause();
  }
  if (rows.length === 0) return { content: [{ type: "text", text: "No matches found" }], details: undefined };

  const head = truncateHead(rows.join("\n"), { maxLines: Number.MAX_SAFE_INTEGER });
  if (head.truncated) details.truncation = { ...head, ...totals };
  const notices = noticesOf(details);
  if (notices.length === 0) return { content: [{ type: "text", text: head.content }], details: undefined };
  return { content: [{ type: "text", text: `${head.content}\n\n[${notices.join(". ")}]` }], details };
}

/** Stops at the match limit. Lines after the last match still come as its context, even if they match. */
async function* withinLimit(
  lines: AsyncIterable<GrepLine>,
  { limit, context }: GrepShape,
  cutOff: () => void,
): AsyncGenerator<GrepLine> {
  let matches = 0;
  let last: GrepLine | undefined;
  for await (const found of lines) {
    if (found.isMatch && ++matches > limit) cutOff();
    if (!last) {
      yield found;
      if (matches === limit) last = found;
      continue;
    }
    const linesLeft = found.path === last.path ? last.line + context - found.line : -1;
    if (linesLeft >= 0) yield { ...found, isMatch: false };
    if (matches > limit && linesLeft <= 0) return;
  }
}

function nameOf(file: string, { path, isFolder }: GrepShape): string {
  const within = isFolder ? relative(path, file) : "";
  return within === "" || within.startsWith("..") ? basename(file) : within.replaceAll("\\", "/");
}

function noticesOf({ matchLimitReached: limit, truncation, linesTruncated }: GrepToolDetails): string[] {
  return [
    limit && `${limit} matches limit reached. Use limit=${limit * 2} for more, or refine pattern`,
    truncation && `${formatSize(DEFAULT_MAX_BYTES)} limit reached`,
    linesTruncated && `Some lines truncated to ${LINE_CHARS} chars. Use read tool to see full lines`,
  ].filter((notice) => typeof notice === "string");
}
