import type { Usage } from "../../base/host.ts";

/** `live` calls are the host's own. `used` and `wasted` ones were speculative, and were served or were not. */
export type Account = "live" | "used" | "wasted" | "suggestion";

export const TALLY_KEYS = [
  "offers",
  "accepts",
  "speculations",
  "savedMs",
  "liveTokens",
  "liveCost",
  "usedTokens",
  "usedCost",
  "wastedTokens",
  "wastedCost",
  "suggestionCalls",
  "suggestionTokens",
  "suggestionCost",
  // The part of the suggestions' cost that went on guesses for which the user had no use.
  "unusedSuggestionTokens",
  "unusedSuggestionCost",
  // The part of all tokens that no provider reported.
  "estimatedTokens",
  "forkInputTokens",
  "forkCachedTokens",
] as const;

export type Tally = Record<(typeof TALLY_KEYS)[number], number>;

export function sumTallies(...parts: Partial<Tally>[]): Tally {
  const sums = TALLY_KEYS.map((key) => [key, parts.reduce((sum, part) => sum + (part[key] ?? 0), 0)]);
  return Object.fromEntries(sums);
}

export function spending(account: Account, usage: Usage): Partial<Tally> {
  const fork = account !== "live" && usage.cached !== undefined;
  return {
    [`${account}Tokens`]: usage.input + usage.output,
    [`${account}Cost`]: usage.cost ?? 0,
    suggestionCalls: account === "suggestion" ? 1 : 0,
    estimatedTokens: usage.estimated ? usage.input + usage.output : 0,
    forkInputTokens: fork ? usage.input : 0,
    forkCachedTokens: fork ? usage.cached : 0,
  };
}

/** All that forerun spent and the user did not use: discarded speculation, and guesses that missed. */
function waste(tally: Tally): { tokens: number; cost: number } {
  return {
    tokens: tally.wastedTokens + tally.unusedSuggestionTokens,
    cost: tally.wastedCost + tally.unusedSuggestionCost,
  };
}

/** Money where both the waste and the conversation's own calls have a price. */
export function unitOf(tally: Tally): "tokens" | "cost" {
  const { own, waste } = balance(tally, "cost");
  return own > 0 && waste > 0 ? "cost" : "tokens";
}

/** `own` is what the turns would have cost without forerun. */
export function balance(tally: Tally, unit: "tokens" | "cost"): { own: number; waste: number } {
  const own = { tokens: tally.liveTokens + tally.usedTokens, cost: tally.liveCost + tally.usedCost };
  return { own: own[unit], waste: waste(tally)[unit] };
}

export function wasteShare(tally: Tally): number {
  const { own, waste } = balance(tally, unitOf(tally));
  return waste / (own || 1);
}

export function duration(ms: number): string {
  if (ms < 9950) return `${Number((ms / 1000).toFixed(1))} s`;
  if (ms < 120_000) return `${Math.round(ms / 1000)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

export function percent(share: number): string {
  return `${Math.round(share * 100)}%`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function amount({ tokens, cost }: { tokens: number; cost: number }): string {
  const count = `${Math.round(tokens).toLocaleString("en")} tokens`;
  return cost > 0 ? `$${cost.toFixed(cost < 0.1 ? 4 : 2)}, ${count}` : count;
}

/** Rows of a label and a value, for a screen of 60 columns. */
export function tallyRows(tally: Tally): [string, string][] {
  const spend = (account: Account): string =>
    amount({ tokens: tally[`${account}Tokens`], cost: tally[`${account}Cost`] });
  const estimated = amount({ tokens: tally.estimatedTokens, cost: 0 });
  const cached = tally.forkCachedTokens / tally.forkInputTokens;
  const rows: [string, string][] = [
    ["Offers", `${tally.offers}, of which ${tally.accepts} accepted`],
    ["Time saved", duration(tally.savedMs)],
    ["Live turns", spend("live")],
    ["Used", spend("used")],
    ["Wasted", `${amount(waste(tally))} (${percent(wasteShare(tally))} of live and used)`],
    ["Suggestions", `${spend("suggestion")} in ${counted(tally.suggestionCalls, "call")}`],
    ["Prompt cache", tally.forkInputTokens > 0 ? `${percent(cached)} of background input` : "no figures yet"],
  ];
  if (tally.estimatedTokens > 0) rows.push(["Estimated", `${estimated} above, which no provider reported`]);
  return rows;
}

export function tabulated(rows: readonly (readonly [string, string])[]): string[] {
  const width = Math.max(...rows.map(([label]) => label.length));
  return rows.map(([label, value]) => `${label.padEnd(width)}  ${value}`);
}
