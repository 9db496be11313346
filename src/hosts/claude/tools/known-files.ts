import { resolve } from "node:path";
import type { ToolCall } from "../../../base/host.ts";
import { saidIn } from "../../../engine/said.ts";
import { invocationsOf } from "../../../policy/shell/invocations.ts";
import { string } from "../../wire/json.ts";
import { wireMessages } from "../../wire/messages.ts";
import { notesIn } from "../request.ts";
import type { Surroundings } from "./tool.ts";

const READERS = /^(cat|head|tail|sed|nl|bat)$/;
const NEUTRAL = /^(echo|printf|true|:)$/;

/** Claude Code takes a command that does nothing but print files for a read of them. */
export function filesShownBy(command: string, cwd: string): string[] {
  const invocations = /[|<>]/.test(command) ? [] : invocationsOf(command);
  const readers = invocations.filter(({ program }) => !NEUTRAL.test(program));
  const onlyShows = readers.every(
    ({ program, args }) => READERS.test(program) && (program !== "sed" || args[0]?.text === "-n"),
  );
  return onlyShows ? readers.flatMap(({ args }) => args.slice(-1).map(({ text }) => resolve(cwd, text))) : [];
}

/** What the model has read or written before a call. Claude Code watches those files, and words results by them. */
export class KnownFiles {
  readonly #whole = new Set<string>();
  readonly #touched = new Set<string>();
  readonly #notes: string;

  constructor(call: ToolCall, { conversation, facts }: Pick<Surroundings, "conversation" | "facts">) {
    const calls = conversation.history.flatMap((message) => saidIn(message, wireMessages).calls);
    const at = calls.findLastIndex(({ id }) => id === call.id);
    for (const { name, args } of at < 0 ? calls : calls.slice(0, at)) {
      const path = resolve(facts.cwd, string(args.file_path));
      const paths = name === "Bash" ? filesShownBy(string(args.command), facts.cwd) : [path];
      const isWhole = name === "Read" ? !args.offset && !args.limit : name === "Bash" || name === "Write";
      for (const each of paths) this.#touched.add(each);
      if (isWhole || args.old_string === "") for (const each of paths) this.#whole.add(each);
    }
    this.#notes = conversation.history.flatMap(notesIn).join("\n");
  }

  hasWhole(path: string): boolean {
    return this.#whole.has(path) || this.wasGiven(path);
  }

  /** Whether Claude Code itself has put these instructions before the model. */
  wasGiven(path: string): boolean {
    return this.#notes.includes(`Contents of ${path}`);
  }

  /** Errs towards yes. A file that the user mentioned, or that outlived a compaction, is named in a reminder. */
  mayHave(path: string): boolean {
    return this.#touched.has(path) || this.wasGiven(path) || this.#notes.includes(JSON.stringify(path));
  }
}
