import { shortPath } from "../base/files/inside.ts";

/** What the status line has room for. */
export const REASON_COLUMNS = 60;

/** `reason: subject`, with a path made short and safe to print, and cut from the left to fit. */
export function reasonAbout(reason: string, subject: string, root: string): string {
  const shown = [...(subject.startsWith("/") ? shortPath(root, subject) : subject).replace(/\p{C}/gu, "?")];
  const room = REASON_COLUMNS - reason.length - 2;
  if (shown.length === 0 || room < 8) return reason;
  return `${reason}: ${shown.length > room ? `…${shown.slice(1 - room).join("")}` : shown.join("")}`;
}
