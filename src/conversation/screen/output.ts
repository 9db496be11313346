import { clipped } from "../../base/printable.ts";
import { whySecret } from "../../policy/secrets.ts";
import type { ToolOutcome } from "../../workspace/workspace.ts";

/** Only the end of an output is ever shown. */
const MAX_DRAWN = 64 * 1024;
const MAX_COLUMNS = 2000;
const MAX_LINE = 300;
const HIDDEN: Drawn = { lines: ["(output not shown: it may hold a secret)"], earlier: 0 };
/** A control sequence with its first number and its letter, an operating system command, or one character. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are the characters that a terminal obeys
const PIECE = /\x1b\[(\d*)[0-?]*[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[()]?[0-~]|./gsu;

export interface Drawn {
  /** The last lines that are not blank. */
  lines: string[];
  /** How many come before them. */
  earlier: number;
}

/** The end of a finished step's result. */
export function outputLines(
  { result, secret }: Pick<ToolOutcome, "result" | "secret">,
  count: number,
): Drawn {
  return secret ? HIDDEN : lastLines(result.text, count);
}

/** The last lines that a terminal would show of this output. */
export function lastLines(output: string, count: number): Drawn {
  const cut = output.length > MAX_DRAWN ? output.indexOf("\n", output.length - MAX_DRAWN) : -1;
  const all = drawn(output.slice(cut + 1).slice(-MAX_DRAWN)).filter((text) => text.trim());
  const lines = all.slice(-count).map((text) => clipped(text, MAX_LINE));
  // Colours may have split a secret, so that it was not found in the output as it was printed.
  if (whySecret(all.join("\n"), process.env)) return HIDDEN;
  const skipped = output.slice(0, cut + 1).match(/\S.*/g)?.length ?? 0;
  return { lines, earlier: skipped + all.length - lines.length };
}

/** Obeys what progress bars use: carriage return, backspace, erasing in a line, and moving up or to a column. */
function drawn(output: string): string[] {
  const rows: string[][] = [[]];
  let row = 0;
  let column = 0;
  for (const [piece, digits, letter] of output.matchAll(PIECE)) {
    const cells = rows[row] as string[];
    const number = Number(digits);
    if (piece === "\n") {
      column = 0;
      if (++row === rows.length) rows.push([]);
    } else if (piece === "\r") column = 0;
    else if (piece === "\b") column = Math.max(0, column - 1);
    else if (letter === "G") column = Math.min(MAX_COLUMNS, Math.max(0, number - 1));
    else if (letter === "D") column = Math.max(0, column - (number || 1));
    else if (letter === "A") row = Math.max(0, row - (number || 1));
    else if (letter === "K" && number === 1) cells.fill(" ", 0, column + 1);
    else if (letter === "K") cells.splice(number === 2 ? 0 : column);
    else if (!piece.startsWith("\x1b") && column < MAX_COLUMNS) cells[column++] = piece;
  }
  return rows.map((cells) => Array.from(cells, (cell) => cell ?? " ").join(""));
}
