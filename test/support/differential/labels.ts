import type { ToolCall } from "../../../src/index.ts";
import { whyNotReadOnly } from "../../../src/policy/shell/read-only.ts";
import type { Case } from "./kinds.ts";
import { PREDICTED } from "./tools.ts";

const COMMANDS = {
  "a build": /\bmake\b/,
  "a set time": /touch -d|cp -p/,
  "a new hard link": /cp -l/,
  "a write in the temporary folder": /\$T/,
  "a look at folders' times": /ls -t|-newer|-nt /,
  "a folder's new time": /touch (-d \S+ )?runs/,
  "the end of a merge": /--abort|reset --merge|apply --index/,
};

/** What happened in one case. Counting these shows that the rare paths are taken at all. */
export class Labels extends Set<string> {
  /** The tools that the host has run itself since the last answer that it was served. */
  #live: string[] = [];

  ranLive({ name, args }: ToolCall) {
    this.#live.push(name);
    if (String(args.command).includes("../spare")) this.add("ran a command on a neighbour live");
  }

  /** Hears each call, and with no call each answer, that a replaying host is served. */
  served(call: ToolCall | undefined, { expires, questions, predicts }: Case) {
    if (this.has("answered yes")) {
      this.add(
        `served ${call ? (call.name === "bash" ? "a command" : "a file tool") : "an answer"} after a yes`,
      );
    }
    if (call && (this.has("answered no") || this.has("answered edited")))
      this.add("served a call after a refusal");
    if (predicts && this.#live.some((name) => PREDICTED.test(name)))
      this.add(`served ${call ? "a call" : "an answer"} after a predicted tool`);
    // A question starts a new trace, which says nothing of the old one.
    if (call || questions) return;
    if (this.#live.includes("note")) this.add("went on after a fixed answer");
    if (this.#live.includes("peek")) this.add("went on after a safe tool");
    if (this.#live.includes("bash") && expires) this.add("went on after an expired command");
    this.#live = [];
  }

  servedInAll(calls: readonly ToolCall[], { sandbox }: Case) {
    if (calls.length > 0) this.add("served a tool step");
    if (sandbox && calls.some(isSandboxed)) this.add("served a sandboxed command");
    if (calls.some(({ name }) => name.includes("_"))) this.add("served an unmodified tool");
    for (const [label, pattern] of Object.entries(COMMANDS))
      if (calls.some(({ args }) => pattern.test(String(args.command)))) this.add(`served ${label}`);
  }
}

/** A read-only command may do without a clone. It is then run again on accept, and so does not expire. */
function isSandboxed({ name, args }: ToolCall): boolean {
  const inClone = process.env.FORERUN_SANDBOX?.startsWith("clone");
  return name === "bash" && !(inClone && !whyNotReadOnly(String(args.command)));
}
