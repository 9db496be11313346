import { setTimeout as sleep } from "node:timers/promises";
import { clipped, printable } from "../../base/printable.ts";
import type { Forerun, TurnEnd } from "../../conversation/forerun.ts";
import { BetweenTurns, type Change } from "../kit/between-turns.ts";
import { additionLine } from "../kit/keys.ts";
import type { Reply } from "./mod/protocol.ts";
import type { Message, Request, Setup } from "./request.ts";

/** Claude Code does not rate its suggestion. The history learns how often such ones are taken. */
const HOST_CONFIDENCE = 0.35;
/** How long Claude Code has to ask for a suggestion, to be answered, and to show what it got. */
const WAITS_MS = { toAsk: 300, toAnswer: 15_000, toShow: 1500 };
/** How long Enter waits for work to be judged harmless. */
const JUDGING_MS = 1000;
/** Claude Code puts the mod's name before its status line. */
const STATUS_MARGIN = 16;

/** The time between two turns: whose suggestion shows, and what Enter does with it. */
export class PromptBox {
  columns = 80;
  readonly between: BetweenTurns<Message, Setup>;
  readonly #forerun: Forerun<Message, Setup>;
  /** A turn's end, kept from the coordinator while Claude Code may yet make a suggestion that costs nothing. */
  #ended: Parameters<BetweenTurns<Message, Setup>["turnEnded"]> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #hostIsGuessing = false;
  /** Whether anything has been typed since Claude Code made its suggestion. */
  #wasUsed = false;
  #hostsGuess: string | undefined;
  /** The prompt that Enter has been refused for once. */
  #refused: string | undefined;
  /** Whether a step of the user's is to follow the turn, so that no suggestion is waited for. */
  #hasAdded = false;
  /** Whether an Enter is waiting for its work to be judged. */
  #isJudging = false;
  #cleared = (): void => {};

  constructor(forerun: Forerun<Message, Setup>) {
    this.#forerun = forerun;
    this.between = new BetweenTurns(forerun);
  }

  get whyNoGuess(): string | undefined {
    return this.#hostsGuess === undefined ? undefined : "Claude Code has made a suggestion";
  }

  /** Claude Code draws its own suggestion, but does not bring it back after a command. */
  get ownGhost(): string | undefined {
    const { ghost, typed } = this.#forerun.input;
    return typed || (ghost?.text === this.#hostsGuess && !this.#wasUsed) ? undefined : ghost?.text;
  }

  status(): string | undefined {
    const { addition, wording, confirming } = this.#forerun.input;
    const width = this.columns - STATUS_MARGIN;
    const offer = addition ? !confirming && additionLine(addition) : wording && `Enter sends "${wording}"`;
    return offer
      ? clipped(printable(offer), width)
      : this.#forerun.status(width, { key: addition ? "Tab" : "Enter" });
  }

  turnBegan(prompt: string): void {
    this.settle("you had gone on");
    this.#hostsGuess = undefined;
    this.#refused = undefined;
    this.#hostIsGuessing = false;
    this.#forerun.submit(prompt);
  }

  turnEnded(conversation: Request | undefined, options: TurnEnd & { planning?: boolean }): void {
    this.#ended = [conversation, { ...options, cacheTtlMs: conversation?.generationConfig.cacheTtlMs }];
    if (!conversation || this.#hasAdded || this.#hostsGuess !== undefined) this.settle();
    else this.#settleAfter(this.#hostIsGuessing ? WAITS_MS.toAnswer : WAITS_MS.toAsk);
  }

  hostIsGuessing(isOver: boolean): void {
    this.#hostIsGuessing = !isOver;
    this.#settleAfter(isOver ? WAITS_MS.toShow : WAITS_MS.toAnswer);
  }

  hostGuessed(text: string): void {
    this.#hostsGuess = text;
    this.#wasUsed = false;
    if (this.#ended) this.settle();
    else this.#adopt();
  }

  changed(change: Change): void {
    this.settle("the conversation changed");
    this.between.changed(change);
  }

  /** Ends the wait for Claude Code's suggestion. */
  settle(withhold?: string): void {
    const [conversation, options] = this.#ended ?? [];
    clearTimeout(this.#timer);
    if (!this.#ended) return;
    this.#ended = undefined;
    this.#hasAdded = false;
    this.between.turnEnded(conversation, { ...options, withhold: options?.withhold ?? withhold });
    this.#adopt();
  }

  typed(text: string): void {
    // Enter empties the box, and word of that may come after the prompt. It would undo the first of two presses.
    if (this.#isJudging && text === "") return;
    this.#wasUsed ||= text !== "";
    this.#forerun.input.type(text);
    // A refused Enter empties the box before Claude Code fills it again.
    if (text === this.#refused) this.#forerun.input.hold();
  }

  /** Enter is refused once for work that destroys something, and for the first words of a guess. */
  async entered(text: string, shown = ""): Promise<Reply> {
    const { input } = this.#forerun;
    const isSecond = this.#refused === text;
    input.type(text);
    if (input.wording !== undefined && shown.startsWith("Enter sends")) return { text: input.reword() };
    const isGuess = input.ghost?.text === text;
    if (isGuess ? await this.#accepted(() => input.accept(), isSecond) : isSecond || !input.hold()) return {};
    this.#refused = text;
    return { hold: this.status() };
  }

  /** Gives the guess to send, if the line that offered it is still true. */
  async tabbed(text: string, shown: string | undefined): Promise<Reply> {
    const { input } = this.#forerun;
    if (text !== input.typed || shown !== this.status()) return {};
    const guess = await this.#accepted(() => input.acceptAddition(), false);
    this.#hasAdded = guess !== undefined;
    return { text: guess };
  }

  cleared(): void {
    this.#cleared();
  }

  close(): void {
    this.settle("the conversation was closed");
  }

  /** The prompt, unless its work must be confirmed first. Work that is only unjudged is waited for a little. */
  async #accepted(accept: () => string | undefined, isConfirmed: boolean): Promise<string | undefined> {
    const press = (): string | undefined => {
      this.#forerun.input.rearm();
      return accept();
    };
    const judged = new Promise<true>((resolve) => {
      this.#cleared = () => resolve(true);
    });
    const accepted = press();
    if (accepted !== undefined || isConfirmed) return accepted ?? press();
    this.#isJudging = true;
    const isHarmless = await Promise.race([judged, sleep(JUDGING_MS)]);
    this.#isJudging = false;
    return isHarmless ? press() : undefined;
  }

  #adopt(): void {
    const text = this.#hostsGuess;
    if (text !== undefined) this.#forerun.suggest({ text, confidence: HOST_CONFIDENCE });
  }

  #settleAfter(ms: number): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.settle(), ms);
  }
}
