import { printable } from "../../base/printable.ts";
import type { Ledger } from "./ledger.ts";
import { counted, percent, type Tally, tabulated, tallyRows, wasteShare } from "./tally.ts";

export interface Report {
  /** This conversation's figures. */
  tally: Tally;
  /** All that forerun spent and the user did not use, as a share of live and used: what `maxWasteShare` caps. */
  wasteShare: number;
  /** Why the last suggestion was withheld, was not run ahead, or stopped. */
  lastReason?: string;
  /** Undefined while the read cache is off. */
  readHitRate?: number;
  /** All of the above, as plain text. */
  lines: string[];
}

export function reportOf(ledger: Ledger, reads: { hitRate: number; totalReads: number } | undefined): Report {
  const { tally, lastReason } = ledger;
  const rows = tallyRows(tally);
  for (const [at, line] of ledger.budget.summary.entries()) rows.push([at === 0 ? "Budget" : "", line]);
  rows.push([
    "Read cache",
    reads ? `${percent(reads.hitRate)} hit rate in ${counted(reads.totalReads, "read")}` : "off",
  ]);
  if (lastReason) rows.push(["Last", printable(lastReason)]);
  return {
    tally: { ...tally },
    wasteShare: wasteShare(tally),
    lastReason,
    readHitRate: reads?.hitRate,
    lines: tabulated(rows),
  };
}
