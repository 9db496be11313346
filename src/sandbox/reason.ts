import { type Boundary, type BoundaryCode, boundary, boundaryLabel } from "../base/boundary.ts";
import type { BOUNDARY_WORDS } from "../base/boundary-words.ts";
import { shortPath } from "../base/files/inside.ts";

/** What the status line has room for. */
export const REASON_COLUMNS = 60;

/** The codes whose words end in a subject. */
export type SubjectCode = {
  [Code in BoundaryCode]: (typeof BOUNDARY_WORDS)[Code] extends `${string}: {about}` ? Code : never;
}[BoundaryCode];

/** A boundary that names `subject`: relative to `root`, safe to print, and cut from the left to fit. */
export function boundaryAbout(
  code: SubjectCode,
  subject: string,
  root: string,
  options?: ErrorOptions,
): Boundary {
  const shown = [...(subject.startsWith("/") ? shortPath(root, subject) : subject).replace(/\p{C}/gu, "?")];
  const room = REASON_COLUMNS - boundaryLabel(code).length - 2;
  const about = room < 8 ? "" : shown.length > room ? `…${shown.slice(1 - room).join("")}` : shown.join("");
  return boundary(code, { about }, options);
}
