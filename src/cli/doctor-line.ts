import { printable } from "../base/printable.ts";
import type { Check } from "../sandbox/clone/self-test.ts";

/** One of `doctor`'s findings. Without a verdict it is a note. */
export function report(works: boolean | undefined, subject: string, detail: string): void {
  const mark = works === undefined ? "note" : works ? "ok  " : "FAIL";
  console.log(`${mark}  ${subject.padEnd(11)}  ${printable(detail)}`);
}

export function reportChecks(
  subject: string,
  checks: readonly Check[],
  worded = (detail: string) => detail,
): void {
  for (const { name, passed, detail } of checks)
    report(passed, subject, detail ? `${name}: ${worded(detail)}` : name);
}
