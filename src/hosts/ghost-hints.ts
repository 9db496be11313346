import type { Ghost } from "../index.ts";

/** The keys to name after the ghost text, from the fullest form to the shortest. */
export function ghostHints({ text, rest, position, count }: Ghost, canPreview: boolean): string[] {
  const others = count > 1 ? `↓ ${position}/${count}` : "";
  const preview = canPreview ? "← preview" : "";
  const keys = rest === text ? "Tab accept · → edit" : rest ? "Tab complete" : "Tab accept";
  const forms = [[keys, preview, others], ["Tab", preview, others], ["Tab", others], ["Tab"]];
  return forms.map((parts) => parts.filter(Boolean).join(" · "));
}
