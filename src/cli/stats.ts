import { clipped, printable } from "../base/printable.ts";
import { storedLabel } from "../base/reasons.ts";
import { historyPath, readHistory } from "../conversation/accounts/history-file.ts";
import {
  counted,
  duration,
  sumTallies,
  type Tally,
  tabulated,
  tallyRows,
} from "../conversation/accounts/tally.ts";

const CHART_DAYS = 14;
const BAR_WIDTH = 24;
const TOP_REASONS = 5;

/** `forerun stats [--json]`. Returns the exit code. */
export async function stats(args: string[]): Promise<number> {
  const usage = "Usage: forerun stats [--json]";
  if (args.includes("--help") || args.includes("-h")) {
    console.log(`${usage}\nShows what forerun has saved and spent on this machine.`);
    return 0;
  }
  const unknown = args.find((arg) => arg !== "--json");
  if (unknown !== undefined) {
    console.error(`forerun stats: unknown argument "${printable(clipped(unknown, 40))}"\n${usage}`);
    return 2;
  }
  const path = historyPath();
  const stored = await readHistory(path);
  if (stored.kind !== "read") {
    const next =
      stored.kind === "damaged" ? " It will be set aside, and a new one begun, after your next turn." : "";
    console.error(printable(`forerun stats: cannot use ${path}: ${stored.reason}.${next}`));
    return 1;
  }
  const days = Object.entries(stored.data.days)
    .map(([date, tally]) => ({ date, ...sumTallies(tally) }))
    .sort((a, b) => a.date.localeCompare(b.date));
  const byWords = Map.groupBy(Object.entries(stored.data.boundaries), ([key]) => printable(storedLabel(key)));
  const boundaries = [...byWords]
    .map(([reason, counts]) => ({ reason, count: counts.reduce((sum, [, count]) => sum + count, 0) }))
    .sort((a, b) => b.count - a.count);
  const total = sumTallies(...days);

  if (args.length > 0) console.log(JSON.stringify({ version: 1, total, days, boundaries }));
  else if (days.length === 0) console.log("No history yet. It starts with your first turn.");
  else {
    const reasons = boundaries
      .slice(0, TOP_REASONS)
      .map(({ reason, count }) => `${String(count).padStart(5)}  ${reason}`);
    const sections = [
      [
        `forerun since ${days[0]?.date}, used on ${counted(days.length, "day")}`,
        ...tabulated(tallyRows(total)),
      ],
      ["Time saved, and accepts of offers", ...chart(days)],
      reasons.length > 0 ? ["Commonest boundaries", ...reasons] : [],
    ];
    console.log(
      sections
        .filter((lines) => lines.length > 0)
        .map((lines) => lines.join("\n"))
        .join("\n\n"),
    );
  }
  return 0;
}

/** One bar for each of the last days of use. */
function chart(days: readonly (Tally & { date: string })[]): string[] {
  const shown = days.slice(-CHART_DAYS);
  const most = Math.max(1, ...shown.map(({ savedMs }) => savedMs));
  return shown.map(({ date, savedMs, accepts, offers }) => {
    const bar = "█".repeat(Math.ceil((BAR_WIDTH * savedMs) / most)).padEnd(BAR_WIDTH, "·");
    return `${date}  ${bar} ${duration(savedMs).padStart(7)}  ${accepts}/${offers}`;
  });
}
