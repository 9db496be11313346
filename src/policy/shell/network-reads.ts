import { invocationsOf } from "./invocations.ts";
import { isKnownRead, NETWORK_ENTRY } from "./network.ts";
import { asListed } from "./read-only.ts";

/** A command that only reads from the network. */
export interface NetworkRead {
  /** Its words, for matching against a host's rules. */
  command: string;
  /** The entry of `networkCommands` that would let it run ahead. */
  entry: string;
}

/** The `gh` and `curl` reads of a script in which all else is read-only. Empty for any other script. */
export function networkReadsIn(script: string): NetworkRead[] {
  if (!/\b(gh|curl)\b/.test(script)) return [];
  const reads = invocationsOf(script).flatMap(({ program, args }) => {
    const words = args.map(({ text }) => text);
    const entry = entryFor(program, words);
    return isReadEntry(entry) ? { command: [program, ...words].join(" "), entry } : [];
  });
  const entries = reads.map(({ entry }) => entry);
  return asListed(script, entries) ? reads : [];
}

/** Whether an entry of `networkCommands` is known to let nothing through that writes. */
export function isReadEntry(entry: string): boolean {
  return NETWORK_ENTRY.test(entry) && isKnownRead(entry) && !/ -/.test(entry);
}

function entryFor(program: string, words: readonly string[]): string {
  if (program === "curl") {
    const url = words.find((word) => /^https?:\/\//.test(word)) ?? "";
    return `curl ${url.replace(/^(\w+:\/\/[^/]+\/).*/s, "$1*")}`;
  }
  if (words[0] !== "api") return [program, ...words.slice(0, 2)].join(" ");
  const endpoint = words.slice(1).find((word) => /^\/?\w+(\/|$)/.test(word)) ?? "";
  return `${program} api ${endpoint.replace(/(?<=\w\/).*/s, "*")}`.trim();
}
