import type { FileChange } from "../../workspace/net-changes.ts";
import { counted } from "../accounts/tally.ts";

const UNITS = ["kB", "MB", "GB", "TB"];

/** Such as `a.txt (modified, +2 −1)`, or with sizes where lines were not counted. */
export function fileLabel({ path, kind, counts, bytes, lines }: FileChange): string {
  if (kind !== "modified" && counts?.added === 0 && counts.removed === 0) return `${path} (${kind}, empty)`;
  if (counts?.added === 0 && counts.removed === 0) return `${path} (${lines[0] ?? kind})`;
  if (counts) return `${path} (${kind}, +${counts.added} −${counts.removed})`;
  const sizes = [kind !== "added" && sizeOf(bytes.before), kind !== "removed" && sizeOf(bytes.after)];
  return `${path} (${kind}, ${sizes.filter(Boolean).join(" → ")})`;
}

/** Such as `2 files +14 −3`. Sums that would leave a file out are not given. */
export function diffstat(files: readonly FileChange[]): string | undefined {
  if (files.length === 0) return undefined;
  const sum = (key: "added" | "removed"): number =>
    files.reduce((total, { counts }) => total + (counts?.[key] ?? 0), 0);
  const sums = files.every(({ counts }) => counts) ? ` +${sum("added")} −${sum("removed")}` : "";
  return counted(files.length, "file") + sums;
}

function sizeOf(bytes: number): string {
  if (bytes < 1000) return counted(bytes, "byte");
  const power = Math.min(UNITS.length, Math.floor(Math.log10(bytes) / 3));
  return `${(bytes / 1000 ** power).toFixed(1)} ${UNITS[power - 1]}`;
}
