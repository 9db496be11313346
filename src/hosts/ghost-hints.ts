import type { Ghost } from "../index.ts";

/** The keys to name after the ghost text, from the fullest form to the shortest. */
export function ghostHints({ position, count }: Ghost, canPreview: boolean): string[] {
  const others = count > 1 ? `↓ ${position}/${count}` : "";
  const preview = canPreview ? "← preview" : "";
  const forms = [
    ["Tab accept", "→ edit", preview, others],
    ["Tab", preview, others],
    ["Tab", others],
    ["Tab"],
  ];
  return forms.map((parts) => parts.filter(Boolean).join(" · "));
}
