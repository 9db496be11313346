import type { ToolCall, ToolKind } from "../base/host.ts";
import { isReadEntry, networkReadsIn } from "../policy/shell/network-reads.ts";
import { isWebTool } from "../policy/verdict.ts";

const STOPS_BEFORE_OFFER = 2;

/** Counts the network reads at which work has stopped, to offer each for the user's list once. */
export class ListingOffers {
  #stops = 0;
  readonly #met = new Set<string>();
  readonly #offered = new Set<string>();

  /** Work has stopped at this call for want of the network. Gives the entries to offer now, if any. */
  stopped(call: ToolCall, kind: ToolKind): string[] {
    const entries = entriesFor(call, kind);
    for (const entry of entries) this.#met.add(entry);
    if (entries.length === 0 || ++this.#stops < STOPS_BEFORE_OFFER) return [];
    const fresh = [...this.#met].filter((entry) => !this.#offered.has(entry));
    for (const entry of fresh) this.#offered.add(entry);
    return fresh;
  }
}

export function offerText(entries: readonly string[]): string {
  const what = entries.length > 1 ? "them" : "it";
  return `Reading from the network keeps stopping the work. To let ${what} run ahead, with your logins: /forerun allow ${entries.join(", ")}`;
}

/** The setting that lists this entry. Undefined if it is not known to be a read. */
export function listOf(entry: string): "safeTools" | "networkCommands" | undefined {
  if (isWebTool(entry)) return "safeTools";
  return isReadEntry(entry) ? "networkCommands" : undefined;
}

function entriesFor({ name, args: { command } }: ToolCall, kind: ToolKind): string[] {
  if (isWebTool(name)) return [name];
  return kind === "shell" && typeof command === "string"
    ? networkReadsIn(command).map(({ entry }) => entry)
    : [];
}
