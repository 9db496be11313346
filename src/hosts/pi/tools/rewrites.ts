import { isDeepStrictEqual } from "node:util";
import type { ToolCall } from "../../../index.ts";

/** `&&` or `||`, or else one command of a list: up to the next of those, `;` or line end outside quotes. */
const PART = /&&|\|\||((?=\S)(?:"(?:\\.|[^"\\])*"|'[^']*'|\\.|&(?!&)|\|(?!\|)|[^&|;\n])+)/gs;

/** A command that starts with `from` gets `to` in its place. */
interface Rule {
  from: string;
  to: string;
}

/**
 * What a hook will make of a shell command, predicted from what it made of the live ones. A wrong prediction
 * only misses: a result is served to a call with the very command that ran ahead.
 */
export class Rewrites {
  readonly #exact = new Map<string, string>();
  /** By a command's first word, and by its first two. */
  readonly #rules = new Map<string, Rule>();
  readonly #askedFor = new Map<string, string>();
  /** Text around the whole of every command, such as `source env.sh && `. */
  #wrap = { before: "", after: "" };

  /** Hears what the hooks made of a live call. False if they changed more than a command's text. */
  learn(askedCall: ToolCall, ranCall: ToolCall): boolean {
    const [{ command: asked, ...askedRest }, { command: ran, ...ranRest }] = [askedCall.args, ranCall.args];
    if (askedCall.name !== "bash" || typeof asked !== "string" || typeof ran !== "string")
      return isDeepStrictEqual(askedCall.args, ranCall.args);
    this.#exact.set(asked, ran);
    const [askedParts, ranParts] = [partsOf(asked), partsOf(ran)];
    const at = ran.indexOf(asked);
    if (askedParts.length === ranParts.length) {
      this.#wrap = { before: "", after: "" };
      for (const [index, part] of askedParts.entries()) this.#learnPart(part, ranParts[index] ?? "");
    } else if (at >= 0) this.#wrap = { before: ran.slice(0, at), after: ran.slice(at + asked.length) };
    return isDeepStrictEqual(askedRest, ranRest);
  }

  predict(call: ToolCall): ToolCall {
    const asked = call.args.command;
    if (call.name !== "bash" || typeof asked !== "string") return call;
    const parts = (): string =>
      asked.replace(PART, (whole, part?: string) => (part ? this.#predictPart(part) : whole));
    const command = this.#exact.get(asked) ?? this.#wrap.before + parts() + this.#wrap.after;
    if (command === asked) return call;
    this.#askedFor.set(command, asked);
    return { ...call, args: { ...call.args, command } };
  }

  /** A call, and before it the model's own if the call was predicted from that. A rule may name either. */
  forms(call: ToolCall): ToolCall[] {
    const command = call.name === "bash" ? this.#askedFor.get(String(call.args.command)) : undefined;
    return command === undefined ? [call] : [{ ...call, args: { ...call.args, command } }, call];
  }

  #learnPart(asked: string, ran: string): void {
    const [from, to] = [asked.trim().split(" "), ran.trim().split(" ")];
    while (from.length > 1 && to.length > 1 && from.at(-1) === to.at(-1)) {
      from.pop();
      to.pop();
    }
    const [twoWords = "", oneWord = ""] = keysOf(asked);
    const rule = { from: from.join(" "), to: to.join(" ") };
    this.#rules.set(twoWords, rule);
    // One subcommand that is left alone says nothing of the program's others.
    if (rule.from !== rule.to && from.length === 1) this.#rules.set(oneWord, rule);
  }

  #predictPart(part: string): string {
    const rule = keysOf(part)
      .map((key) => this.#rules.get(key))
      .find((each) => each && `${part} `.startsWith(`${each.from} `));
    return rule ? rule.to + part.slice(rule.from.length) : part;
  }
}

function partsOf(command: string): string[] {
  return [...command.matchAll(PART)].flatMap(([, part]) => part ?? []);
}

function keysOf(part: string): string[] {
  const [first, second = ""] = part.trim().split(" ");
  return [`${first} ${second}`, `${first}`];
}
