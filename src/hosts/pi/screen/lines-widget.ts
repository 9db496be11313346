import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, truncateToWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";
import type { PreviewLine } from "../../../index.ts";

const HANG = "  ";
const COLOURS: Record<PreviewLine["tone"], ThemeColor> = {
  heading: "accent",
  plain: "text",
  faint: "muted",
  added: "toolDiffAdded",
  removed: "toolDiffRemoved",
};

/** For `ui.setWidget`: draws these lines, each cut to the screen's width. */
export function linesWidget(lines: () => readonly PreviewLine[]): (tui: unknown, theme: Theme) => Component {
  return (_, theme) => ({
    invalidate() {},
    render: (width) =>
      lines().map(({ text, tone }) => truncateToWidth(` ${theme.fg(COLOURS[tone], text)}`, width, "…")),
  });
}

/** A line as rows of at most `width` columns, which hang under its indentation. */
export function wrappedLine({ text, tone }: PreviewLine, width: number): PreviewLine[] {
  const [indent = ""] = /^ {0,8}/.exec(text) ?? [];
  const rows = wrapTextWithAnsi(text.slice(indent.length), Math.max(10, width - indent.length - HANG.length));
  return rows.map((row, at) => ({ tone, text: indent + (at > 0 ? HANG : "") + row }));
}

export function drawnLine(line: PreviewLine, theme: Theme, width: number): string[] {
  return wrappedLine(line, width).map(({ text, tone }) => theme.fg(COLOURS[tone], text));
}
