import { setTimeout as sleep } from "node:timers/promises";
import type { Forerun, TurnEnd } from "../../conversation/forerun.ts";
import { BetweenTurns, type Change } from "../kit/between-turns.ts";
import type { Message, Request, Setup } from "./request.ts";

/** Claude Code does not rate its suggestion. The history learns how often such ones are taken. */
const HOST_CONFIDENCE = 0.35;
/** How long Claude Code has to ask for a suggestion, to be answered, and to show what it got. */
const WAITS_MS = { toAsk: 300, toAnswer: 15_000, toShow: 1500 };
/** How long Enter waits for work to be judged harmless. */
const JUDGING_MS = 1000;

/** The time between two turns: whose suggestion shows, and what Enter does with it. */
export class PromptBox {
  readonly between: BetweenTurns<Message, Setup>;
  readonly #forerun: Forerun<Message, Setup>;
  /** A turn's end, kept from the coordinator while Claude Code may yet make a suggestion that costs nothing. */
  #ended: Parameters<BetweenTurns<Message, Setup>["turnEnded"]> | undefined;
  #timer: NodeJS.Timeout | undefined;
  #hostIsGuessing = false;
  #hostsGuess: string | undefined;
  /** The prompt that Enter has been refused for once. */
  #warned: string | undefined;
  #cleared = (): void => {};

  constructor(forerun: Forerun<Message, Setup>) {
    this.#forerun = forerun;
    this.between = new BetweenTurns(forerun);
  }

  get whyNoGuess(): string | undefined {
    return this.#hostsGuess === undefined ? undefined : "Claude Code has made a suggestion";
  }

  /** Claude Code draws its own. */
  get ownGhost(): string | undefined {
    const { ghost, typed } = this.#forerun.input;
    return typed || ghost?.text === this.#hostsGuess ? undefined : ghost?.text;
  }

  status(width: number): string | undefined {
    return this.#forerun.status(width, { key: "Enter" });
  }

  turnBegan(prompt: string): void {
    this.settle("you had gone on");
    this.#hostsGuess = undefined;
    this.#warned = undefined;
    this.#hostIsGuessing = false;
    this.#forerun.submit(prompt);
  }

  turnEnded(conversation: Request | undefined, options: TurnEnd): void {
    this.#ended = [conversation, options];
    if (!conversation || this.#hostsGuess !== undefined) this.settle();
    else this.#settleAfter(this.#hostIsGuessing ? WAITS_MS.toAnswer : WAITS_MS.toAsk);
  }

  hostIsGuessing(isOver: boolean): void {
    this.#hostIsGuessing = !isOver;
    this.#settleAfter(isOver ? WAITS_MS.toShow : WAITS_MS.toAnswer);
  }

  hostGuessed(text: string): void {
    this.#hostsGuess = text;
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
    this.between.turnEnded(conversation, { ...options, withhold: options?.withhold ?? withhold });
    this.#adopt();
  }

  /** Enter has been pressed. Work that destroys something takes a second Enter, and this is the line that says so. */
  async whyHeld(text: string, width: number): Promise<string | undefined> {
    const { input } = this.#forerun;
    input.type(text);
    if (input.ghost?.text !== text) return undefined;
    const accepts = (): boolean => {
      input.rearm();
      return input.accept() !== undefined;
    };
    const judged = new Promise<true>((resolve) => {
      this.#cleared = () => resolve(true);
    });
    if (accepts()) return undefined;
    if (this.#warned === text || (await Promise.race([judged, sleep(JUDGING_MS)]))) return void accepts();
    this.#warned = text;
    return this.status(width);
  }

  cleared(): void {
    this.#cleared();
  }

  close(): void {
    this.settle("the conversation was closed");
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
