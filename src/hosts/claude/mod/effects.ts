import type { Viewport } from "./api.ts";
import type { Block, Effect, Line } from "./protocol.ts";

/** With fewer rows, a dialog can push the first lines of an effect off the screen. */
const ROOMY_ROWS = 36;

export const STYLES: Record<Line["tone"], Block> = {
  heading: { bold: true },
  plain: {},
  faint: { dimColor: true },
  added: { color: "green" },
  removed: { color: "red" },
};

/** The lines that the user must see, if no others. */
export function isGist({ text }: Line): boolean {
  return /^(If you say yes:|Ready if you choose |Warning:)/.test(text);
}

export function arranged({ lines, inDialog }: Effect, viewport: Viewport | undefined): Line[] {
  const details = lines.filter((line) => !isGist(line));
  // Outside the full screen, a dialog keeps the first thing drawn in it, even once that is no longer true.
  if (inDialog) return viewport?.isFullscreen ? details : [];
  return viewport && viewport.rows < ROOMY_ROWS ? [...details, ...lines.filter(isGist)] : lines;
}
