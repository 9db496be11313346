import type { Host, ToolCall } from "../base/host.ts";
import type { Consent } from "../engine/judge.ts";
import { ALWAYS_APPROVED, type Signatures, signaturesOf } from "../policy/shell/signature.ts";
import { kindOfCall } from "../policy/verdict.ts";
import type { History } from "./accounts/history.ts";

/** Stands in the history for the fact that the host asks about calls in this project. */
const ASKS_HERE = "";
/** Marks what the user's own rules have let through with no question. It counts only until a question is certain. */
const UNASKED = "\0";

/**
 * What the user has said to commands in this project. A no must mean that the command's output was never sent, so
 * the output of a command that may be asked about goes ahead only where they have approved its kind before.
 */
export class Approvals implements Consent {
  asksAboutCommands = false;
  readonly #host: Pick<Host<unknown>, "tools" | "mayAsk">;
  readonly #root: string;
  readonly #history: History;
  /** Whether the settings let work go on past a question. */
  readonly #isOn: () => boolean;

  constructor(
    host: Pick<Host<unknown>, "tools" | "mayAsk">,
    root: string,
    history: History,
    isOn: () => boolean,
  ) {
    this.#isOn = isOn;
    this.#host = host;
    this.#root = root;
    this.#history = history;
  }

  covers(call: ToolCall, asks: boolean): boolean {
    if (asks && !this.#isOn()) return false;
    if (!asks && !this.#mayAsk(call)) return true;
    const { programs, complete } = signaturesIn(call);
    const passes = (entry: string): boolean => !asks && this.#has(UNASKED + entry);
    const isApproved = (program: string): boolean =>
      ALWAYS_APPROVED.includes(program) || passes(program) || this.#has(program);
    return passes(textOf(call)) || (complete && programs.every(isApproved));
  }

  asked(call: ToolCall): void {
    this.#set(ASKS_HERE, true);
    if (!this.#isCommand(call)) return;
    this.asksAboutCommands = true;
    for (const entry of entriesOf(call)) this.#set(UNASKED + entry, false);
  }

  /** A no takes back an earlier yes to the same programs. */
  answered(call: ToolCall, approved: boolean): void {
    if (!this.#isCommand(call)) return;
    for (const program of signaturesIn(call).programs) this.#set(program, approved);
  }

  ranUnasked(call: ToolCall): void {
    if (!this.#isCommand(call)) return;
    this.asksAboutCommands = false;
    // Where nothing asks, a command's passing says nothing of the user's wishes.
    if (this.#mayAsk(call)) for (const entry of entriesOf(call)) this.#set(UNASKED + entry, true);
  }

  #mayAsk(call: ToolCall): boolean {
    return this.#host.mayAsk?.(call) ?? this.#has(ASKS_HERE);
  }

  #has(entry: string): boolean {
    return this.#history.isApproved(this.#root, entry);
  }

  #set(entry: string, value: boolean): void {
    this.#history.setApproved(this.#root, entry, value);
  }

  #isCommand(call: ToolCall): boolean {
    return kindOfCall(call, this.#host.tools[call.name]) === "shell";
  }
}

function signaturesIn({ args: { command } }: ToolCall): Signatures {
  return typeof command === "string" ? signaturesOf(command) : { programs: [], complete: false };
}

/** A command that has no signature is known by its whole text. */
function textOf({ args }: ToolCall): string {
  return JSON.stringify(args.command ?? args);
}

function entriesOf(call: ToolCall): string[] {
  return [textOf(call), ...signaturesIn(call).programs];
}
