import { randomUUID } from "node:crypto";
import * as v from "valibot";
import { KeptFiles } from "../../base/files/kept.ts";
import { StoredTally } from "./history-file.ts";
import { Log } from "./log.ts";

const Stored = v.object({
  version: v.literal(1),
  turns: v.array(
    v.object({
      number: v.pipe(v.number(), v.safeInteger()),
      prompt: v.optional(v.string()),
      lines: v.array(v.object({ tone: v.picklist(["plain", "faint"]), text: v.string() })),
      tally: StoredTally,
    }),
  ),
});

/**
 * Keeps a log for when its conversation is resumed. The host stores only the file's id: the log names work that the
 * user never accepted, which has no place in a conversation that may be shared.
 */
export class LogFile {
  readonly log: Log;
  readonly #files = new KeptFiles("logs");
  readonly #resumedId: string | undefined;
  /** A resumed conversation may have been forked, so each opening writes a file of its own. */
  readonly #ownId = randomUUID();
  #disk: Promise<void> = Promise.resolve();
  #isWritten = false;

  constructor(resumedId?: string) {
    const stored = resumedId === undefined ? undefined : this.#files.load(resumedId);
    this.log = new Log(v.is(Stored, stored) ? stored.turns : []);
    this.#resumedId = resumedId;
  }

  /** What a later opening resumes from. */
  get id(): string | undefined {
    return this.#isWritten ? this.#ownId : this.#resumedId;
  }

  /** Never rejects. */
  save(): Promise<void> {
    if (!this.log.hasNews) return this.#disk;
    const isFirst = !this.#isWritten;
    this.#isWritten = true;
    this.#disk = this.#disk.then(async () => {
      await this.#files.save(this.#ownId, { version: 1, turns: this.log.turns });
      if (isFirst) await this.#files.sweep();
    });
    return this.#disk;
  }
}
