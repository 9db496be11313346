import { boundary } from "../../../base/boundary.ts";
import { piecesOf, timeSlicer } from "../../../base/files/slices.ts";
import type { GrepLine, GrepOptions } from "../../../base/host.ts";
import { runProcess } from "../../../base/process.ts";

const MAX_GREP_OUTPUT_BYTES = 16 << 20;
const MAX_ARGUMENT_CHARS = process.platform === "win32" ? 24_000 : 100_000;
/** In a walk, ripgrep drops a file if its first block of this size has a NUL, and stops at a later one. */
const BLOCK_BYTES = 1 << 16;

/** ripgrep refused the pattern, as it would in a live run. */
export class PatternError extends Error {}

export interface SearchedFile {
  /** The path to report. `source` is where the bytes are, which may be in the overlay. */
  path: string;
  source: string;
}

export interface Query extends Pick<GrepOptions, "ignoreCase" | "literal" | "context"> {
  pattern: string;
  /** True for files that a walk found. A file that is asked for by name is searched whatever it holds. */
  skipBinary: boolean;
  signal: AbortSignal;
}

type Budget = { bytes: number };
type Text = { text: string } | { bytes: string };
type Message =
  | { type: "match" | "context"; data: { lines: Text; line_number: number } }
  | { type: "end"; data: { path: { text: string }; binary_offset: number | null } }
  | { type: "begin" | "summary" };

/** Searches exactly these files, and answers in their order. */
export async function ripgrep(files: readonly SearchedFile[], query: Query): Promise<GrepLine[]> {
  const answer: GrepLine[] = [];
  const budget = { bytes: MAX_GREP_OUTPUT_BYTES };
  const pause = timeSlicer();
  for (const batch of batches(files)) {
    const found = await search(batch, query, budget);
    for (const { path, source } of batch) {
      for (const line of found.get(source) ?? []) answer.push(Object.assign(line, { path }));
      await pause();
    }
  }
  return answer;
}

/** Gives one batch even with no files, so that a bad pattern still fails. */
function* batches(files: readonly SearchedFile[]): Generator<SearchedFile[]> {
  let batch: SearchedFile[] = [];
  let size = 0;
  for (const file of files) {
    if (size > MAX_ARGUMENT_CHARS) {
      yield batch;
      batch = [];
      size = 0;
    }
    batch.push(file);
    size += file.source.length + 1;
  }
  yield batch;
}

/** The lines found, by source. */
async function search(files: SearchedFile[], query: Query, budget: Budget): Promise<Map<string, GrepLine[]>> {
  const found = new Map<string, GrepLine[]>();
  let lines: GrepLine[] = [];
  // Given no file, ripgrep would search its folder. `-` is its empty standard input.
  const sources = files.length > 0 ? files.map(({ source }) => source) : ["-"];
  for await (const message of run(sources, query, budget)) {
    if (message.type === "match" || message.type === "context") {
      const { lines: content, line_number: line } = message.data;
      const whole = "text" in content ? content.text : Buffer.from(content.bytes, "base64").toString();
      lines.push({ path: "", line, text: whole.replace(/\r?\n$/, ""), isMatch: message.type === "match" });
    } else if (message.type === "end") {
      const { path, binary_offset: firstNul } = message.data;
      if (firstNul === null || !query.skipBinary) found.set(path.text, lines);
      else if (firstNul >= BLOCK_BYTES) throw boundary("not-the-same", "a matching file is partly binary");
      lines = [];
    }
  }
  return found;
}

async function* run(sources: string[], query: Query, budget: Budget): AsyncGenerator<Message> {
  const { rgPath } = await import("@vscode/ripgrep");
  const flags = ["--json", "--no-config", "--no-messages", `--regexp=${query.pattern}`];
  // ripgrep memory-maps a named file but reads the files of a walk, and the two treat a NUL differently.
  if (query.skipBinary) flags.push("--no-mmap");
  if (query.ignoreCase) flags.push("--ignore-case");
  if (query.literal) flags.push("--fixed-strings");
  if (query.context && query.context > 0) flags.push(`--context=${Math.floor(query.context)}`);
  const onOutput = (_: unknown, chunk: Buffer): void => {
    budget.bytes -= chunk.length;
    if (budget.bytes < 0)
      throw boundary("too-large", `the search found over ${MAX_GREP_OUTPUT_BYTES >> 20} MB`);
  };
  const argv = [rgPath, ...flags, "--", ...sources];
  const { stdout, stderr, exitCode } = await runProcess(argv, { signal: query.signal, onOutput });
  // --no-messages silences failures to read a file, so what is left is about the pattern.
  if (exitCode > 1)
    throw stderr.length > 0
      ? new PatternError(String(stderr).trim())
      : boundary("not-the-same", "a searched file could not be read");
  for await (const line of piecesOf(stdout, "\n")) {
    query.signal.throwIfAborted();
    if (line) yield JSON.parse(line) as Message;
  }
}
