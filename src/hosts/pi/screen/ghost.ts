import {
  CURSOR_MARKER,
  renderFakeCursor,
  sliceByColumn,
  stripTerminalSequences,
  visibleWidth,
} from "@earendil-works/pi-tui";

/** Faint is an attribute and not a colour, so it shows under NO_COLOR and in every theme. */
const faint = (text: string): string => text && `\x1b[2m${text}\x1b[22m`;

/**
 * An editor's lines with `ghost` drawn whole at the cursor, and after it the first of `hints` that fits. Undefined if
 * there is no free space there.
 */
export function withGhost(
  lines: readonly string[],
  ghost: string,
  hints: readonly string[],
): string[] | undefined {
  const at = lines.findIndex((line) => line.includes(CURSOR_MARKER));
  const [before, after] = lines[at]?.split(CURSOR_MARKER) ?? [];
  if (before === undefined || after === undefined) return undefined;
  const blank = /^ */.exec(stripTerminalSequences(after))?.[0].length ?? 0;
  if (blank === 0) return undefined;
  // Another extension's editor may draw a border on the right.
  const tail = sliceByColumn(after, blank, visibleWidth(after) - blank);
  const indent = /^ */.exec(before)?.[0] ?? "";
  const lineWidth = visibleWidth(before) + blank - indent.length;

  const rows = wrapped(
    [...new Intl.Segmenter().segment(ghost)].map(({ segment }) => segment),
    blank,
    lineWidth,
  );
  const room = (rows.length > 1 ? lineWidth : blank) - visibleWidth(rows.at(-1)?.join("") || " ");
  const hint = hints.find((text) => text.length + 2 <= room);
  if (hint) rows.at(-1)?.push(...(ghost ? [] : [" "]), `  ${hint}`);
  else if (hints.length > 0) rows.push(hints.slice(-1));

  const drawn = rows.map((row, index) => {
    const padding = " ".repeat(Math.max(0, (index ? lineWidth : blank) - visibleWidth(row.join("") || " ")));
    if (index > 0) return indent + faint(row.join("")) + padding + tail;
    const [first = " ", ...rest] = row;
    return before + CURSOR_MARKER + renderFakeCursor(faint(first)) + faint(rest.join("")) + padding + tail;
  });
  return lines.toSpliced(at, 1, ...drawn);
}

/** The whole suggestion is always on screen: nobody should accept words that they cannot see. */
function wrapped(graphemes: string[], firstWidth: number, width: number): string[][] {
  const rows: string[][] = [[]];
  let left = firstWidth;
  for (const grapheme of graphemes) {
    if (visibleWidth(grapheme) > left) {
      rows.push([]);
      left = width;
    }
    rows.at(-1)?.push(grapheme);
    left -= visibleWidth(grapheme);
  }
  return rows;
}
