// The results as a Markdown table, with totals.
import { stripVTControlCharacters } from "node:util";
import { median } from "../support/median.ts";
import type { Difference } from "./compare.ts";

/** One turn, against its live twin. */
export interface Row {
  name: string;
  title: string;
  /** Which run of the turn in this project it was, from 1. */
  run: number;
  differences: Difference[];
  commands: number;
  served: number;
  shown: number;
  miss?: string;
  /** The time of the served commands in the sandbox, and of the same commands in the twin. */
  tracedMs: number;
  liveMs: number;
  /** forerun's own estimate of `liveMs`, from which it says how much time it saves. */
  claimedMs: number;
  acceptMs?: number;
}

const LINES_SHOWN = 4;

export function totalsOf(rows: Row[], notRun: Record<string, string>) {
  const served = rows.filter((row) => row.served === row.commands);
  return {
    turns: rows.length,
    equal: rows.filter((row) => row.differences.length === 0).length,
    served: served.length,
    shown: rows.filter((row) => row.shown === row.commands).length,
    medianRatio: served.length > 0 ? median(served.map((row) => row.tracedMs / row.liveMs)) : undefined,
    claimsWithinFifth: served.filter((row) => Math.abs(row.claimedMs / row.liveMs - 1) <= 0.2).length,
    projectsNotRun: Object.keys(notRun).length,
  };
}

export function markdown(rows: Row[], notRun: Record<string, string>): string {
  const { turns, equal, served, shown, medianRatio, claimsWithinFifth } = totalsOf(rows, notRun);
  const table = [
    [
      "Project",
      "Run",
      "Equal to its twin",
      "Served",
      "Shown",
      "Traced ÷ live",
      "Claimed ÷ live",
      "Reason for a miss",
    ],
    Array<string>(8).fill("---"),
    ...rows.map((row) => [
      row.title,
      String(row.run),
      row.differences.length > 0
        ? `**no**: ${row.differences.map(({ aspect }) => aspect).join(", ")}`
        : "yes",
      row.served === row.commands ? "yes" : `**no**: ${row.served} of ${row.commands} commands`,
      row.shown === row.commands ? "yes" : "**no**",
      row.served > 0 ? (row.tracedMs / row.liveMs).toFixed(1) : "",
      row.served > 0 ? (row.claimedMs / row.liveMs).toFixed(2) : "",
      row.miss ?? "",
    ]),
    ...Object.entries(notRun).map(([name, reason]) => [name, "", "", "**not run**", "", "", "", reason]),
    [
      "**Total**",
      `${turns} turns`,
      `${equal} of ${turns}`,
      `${served} of ${turns} (${Math.floor((100 * served) / (turns || 1))}%)`,
      `${shown} of ${turns}`,
      medianRatio ? `median ${medianRatio.toFixed(1)}` : "",
      `${claimsWithinFifth} of ${served} within 20%`,
      "",
    ],
  ].map((cells) => `| ${cells.map((cell) => plain(cell).replaceAll("|", "\\|")).join(" | ")} |`);

  const details = rows.flatMap(({ title, run, differences }) =>
    differences.flatMap(({ aspect, lines }) => [
      `${title}, run ${run}: ${aspect}`,
      ...lines.slice(0, LINES_SHOWN).map(plain),
      ...(lines.length > LINES_SHOWN ? [`  and ${lines.length - LINES_SHOWN} more`] : []),
    ]),
  );
  const legend = ["", "Differences (`-` live, `+` accepted):", "", "```diff"];
  return [...table, ...(details.length > 0 ? [...legend, ...details, "```"] : [])].join("\n");
}

function plain(text: string): string {
  return stripVTControlCharacters(text).replace(/\p{Cc}+/gu, " ");
}
