import type { Theme, ThemeColor } from "@earendil-works/pi-coding-agent";
import { type Component, truncateToWidth } from "@earendil-works/pi-tui";
import type { PreviewLine } from "../../../index.ts";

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
