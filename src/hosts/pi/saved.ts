import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";

/** A value that is kept in pi's session file. pi never sends a custom entry to the model. */
export class Saved {
  /** As it was last saved, on any branch of the conversation. */
  value: unknown;
  readonly #pi: ExtensionAPI;
  readonly #type: string;

  /** `blank` is the value of a conversation that has saved none. */
  constructor(pi: ExtensionAPI, ctx: ExtensionContext, type: string, blank: unknown) {
    this.#pi = pi;
    this.#type = type;
    const entry = ctx.sessionManager
      .getEntries()
      .findLast((each) => each.type === "custom" && each.customType === type);
    this.value = entry?.type === "custom" ? entry.data : blank;
  }

  save(value: unknown): void {
    if (JSON.stringify(value) === JSON.stringify(this.value)) return;
    this.value = value;
    this.#pi.appendEntry(this.#type, value);
  }
}
