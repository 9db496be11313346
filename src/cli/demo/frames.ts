/** A program puts these around each frame to ask for synchronized output. */
const BEGIN = "\x1b[?2026h";
const END = "\x1b[?2026l";

/**
 * Splits output into what a terminal may show, and a frame that is still coming. A pseudo-terminal delivers a frame
 * in pieces, and between two of them the screen lacks lines that are in both the old frame and the new.
 */
export function splitAtOpenFrame(output: string): { whole: string; open: string } {
  const lastEnd = output.lastIndexOf(END);
  const begin = output.indexOf(BEGIN, Math.max(lastEnd, 0));
  const lastEscape = output.lastIndexOf("\x1b");
  const mayBegin = lastEscape >= 0 && BEGIN.startsWith(output.slice(lastEscape));
  const cut = begin >= 0 ? begin : mayBegin ? lastEscape : output.length;
  return { whole: output.slice(0, cut), open: output.slice(cut) };
}
