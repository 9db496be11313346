import type { PreviewLine } from "../../conversation/screen/preview.ts";

export const PREVIEW_TITLE = "Preview of what Tab will do";

/** One page of a panel under its heading. `rows` are already wrapped, and a page past the end is the last. */
export function pageOf(
  title: string,
  rows: readonly PreviewLine[],
  { page, height }: { page: number; height: number },
): { lines: PreviewLine[]; isLast: boolean } {
  const pages = Math.max(1, Math.ceil(rows.length / height));
  const at = Math.min(page, pages - 1);
  const keys = pages > 1 ? `page ${at + 1}/${pages} · ← next · Esc close` : "Esc close";
  return {
    lines: [{ tone: "heading", text: `${title} · ${keys}` }, ...rows.slice(at * height, (at + 1) * height)],
    isLast: at === pages - 1,
  };
}
