import type { ToolCall } from "../../base/host.ts";
import { clipped } from "../../base/printable.ts";
import { REASONS, type Reason } from "../../base/reasons.ts";
import { argumentSummary } from "../../engine/display.ts";
import type { ForerunEvent } from "../events.ts";
import { line, type PreviewLine } from "../screen/preview.ts";
import { amount, counted, duration, percent, spending, sumTallies, type Tally } from "./tally.ts";

const MAX_TURNS = 50;
const MAX_LINES = 200;
const MAX_QUOTE = 60;
const COSTS = { suggestion: "guesses", used: "served", wasted: "thrown away", live: "live" } as const;

/** A prompt, from the end of the turn before it to the end of its own. */
export interface LoggedTurn {
  number: number;
  prompt?: string;
  lines: PreviewLine[];
  tally: Partial<Tally>;
}

interface Turn extends LoggedTurn {
  /** The prompts that were run ahead, the latest last. */
  ran: string[];
}

/** What happened in each of the last turns. No event holds a tool's result, so the log has none either. */
export class Log {
  /** Whether a prompt has been submitted since the conversation was opened. */
  hasNews = false;
  #turn: Turn;
  readonly #turns: Turn[];
  /** The turn of the last prompt. Its work can still be reported on just after it has ended. */
  #prompted: Turn;

  /** `earlier` are the turns of a conversation that is resumed. */
  constructor(earlier: readonly LoggedTurn[]) {
    this.#turns = earlier.map((turn) => ({ ...turn, ran: [] }));
    this.#turn = this.#turns.pop() ?? blank(1);
    this.#turns.push(this.#turn);
    this.#prompted = this.#turn;
    this.turnEnded();
  }

  /** Those in which something has happened, oldest first. */
  get turns(): LoggedTurn[] {
    const turns = this.#turns.filter(({ prompt, lines }) => prompt !== undefined || lines.length > 0);
    return turns.map(({ ran, ...turn }) => turn);
  }

  prompted(prompt: string): void {
    this.hasNews = true;
    if (this.#turn.prompt !== undefined) this.turnEnded();
    this.#turn.prompt = quoted(prompt);
    this.#prompted = this.#turn;
  }

  turnEnded(): void {
    if (this.#turn.prompt === undefined) return;
    this.#turn = blank(this.#turn.number + 1);
    if (this.#turns.push(this.#turn) > MAX_TURNS) this.#turns.shift();
  }

  hear(event: ForerunEvent): void {
    const late = event.type === "replayed" || (event.type === "spent" && event.account === "used");
    const turn = late ? this.#prompted : this.#turn;
    if (event.type === "spent") turn.tally = sumTallies(turn.tally, spending(event.account, event.usage));
    const lines = linesFor(event, turn);
    if (lines.length === 0 || turn.lines.length >= MAX_LINES) return;
    const ahead = event.type === "started" || event.type === "step" || event.type === "stopped";
    if (ahead && event.type !== "started" && turn.ran.at(-1) !== event.prompt)
      turn.lines.push(line("plain", `  Went on with ${quoted(event.prompt)}`));
    if (ahead) turn.ran.push(event.prompt);
    turn.lines.push(...lines);
  }

  /** The last `count` turns, oldest first. */
  lines(count: number): PreviewLine[] {
    const { turns } = this;
    return turns.slice(Math.max(0, turns.length - count)).flatMap(({ number, prompt, lines, tally }) => [
      line("heading", `Turn ${number}: ${prompt ?? "to come"}`),
      // A stored line may have been edited.
      ...lines.map(({ tone, text }) => line(tone, text)),
      ...costOf(sumTallies(tally)),
    ]);
  }
}

function blank(number: number): Turn {
  return { number, lines: [], ran: [], tally: sumTallies() };
}

function linesFor(event: ForerunEvent, { ran }: Turn): PreviewLine[] {
  const said = (text: string): PreviewLine[] => [line("plain", `  ${text}`)];
  const advised = (text: string, remedy: string): PreviewLine[] => [
    ...said(text),
    line("faint", `    → ${remedy}`),
  ];
  const setback = (text: string, { code, reason }: Reason): PreviewLine[] =>
    advised(`${text}: ${reason}`, REASONS[code].remedy);
  switch (event.type) {
    case "suggested":
      return said(
        `Guessed ${event.candidates.map((each) => `${quoted(each.text)} ${percent(each.confidence)}`).join(", ")}`,
      );
    case "withheld":
      return setback("No guess", event);
    case "skipped":
      return setback(ran.includes(event.prompt) ? "No longer ready" : "Not run ahead", event);
    case "stale":
      return setback("Went stale", event);
    case "started":
      return said(
        `Ran ${event.atQuestion ? "past the question" : `${quoted(event.prompt)} ahead`} on ${event.model}`,
      );
    case "step":
      if (!event.call || event.state === "running") return [];
      return [line("faint", `    ${named(event.call)}${event.state === "failed" ? " (not finished)" : ""}`)];
    case "stopped": {
      const { state } = event;
      if (state.status !== "boundary")
        return said(state.status === "completed" ? "Ready to the end of the turn" : "Halted");
      return setback("Stopped", state);
    }
    case "submitted":
      if (ran.length === 0 || ran.includes(event.prompt)) return [];
      return advised(
        "Not served: you sent other words",
        'To keep the work, type the guess, "and" and your next step, and take that offer.',
      );
    case "replayed": {
      const served = said(
        `Served ${counted(event.retired, "step")}, saving ${duration(Math.max(0, event.savedMs))}`,
      );
      const { code, reason } = event;
      if (!code || !reason) return served;
      return [...(event.retired > 0 ? served : []), ...setback("Went live", { code, reason })];
    }
    case "reused":
      return said(
        `Served ${named(event.call)} from other work, saving ${duration(Math.max(0, event.savedMs))}`,
      );
    case "asked":
      return said(`You were asked about ${named(event.call)}`);
    case "answered":
      return said(`You said ${event.approved ? "yes" : "no"} to ${named(event.call)}`);
    default:
      return [];
  }
}

function costOf(tally: Tally): PreviewLine[] {
  const parts = (Object.keys(COSTS) as (keyof typeof COSTS)[]).flatMap((account) => {
    const tokens = tally[`${account}Tokens`];
    const cost = tally[`${account}Cost`];
    return tokens > 0 ? `${COSTS[account]} ${amount({ tokens, cost })}` : [];
  });
  return parts.length > 0 ? [line("faint", `  Cost: ${parts.join(" · ")}`)] : [];
}

function quoted(text: string): string {
  return `"${clipped(text, MAX_QUOTE)}"`;
}

function named(call: ToolCall): string {
  return `${call.name}: ${clipped(argumentSummary(call), MAX_QUOTE)}`;
}
