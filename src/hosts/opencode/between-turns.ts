import type { Forerun, TurnEnd } from "../../index.ts";
import { type WireConfig, type WireMessage, type WireRequest, wireMessages } from "../wire/index.ts";
import type { ModelRef } from "./api.ts";

/** Changes come in runs, and a prompt may follow at once. */
const REST_MS = 500;
const MODEL_CHANGED = "the model changed";

export interface BetweenOptions {
  /** The request that OpenCode would send to this model now, or why there is none. */
  rebuild(model: ModelRef): Promise<WireRequest | string>;
  /** Takes a rebuilt request as the conversation's own. */
  adopt(request: WireRequest): TurnEnd;
  failed(error: unknown): void;
}

/** Follows what changes a conversation between its turns, and has the suggestion run ahead again afterwards. */
export class BetweenTurns {
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #options: BetweenOptions;
  /** By id: messages that OpenCode will put before the next prompt, such as the output of the user's command. */
  readonly #notes = new Map<string, string>();
  /** The last turn's model. Undefined if forerun cannot go on from that turn. */
  #last: ModelRef | undefined;
  /** The model that the terminal shows, and the one that it showed when the last turn began. */
  #chosen: ModelRef | undefined;
  #chosenThen: ModelRef | undefined;
  #idle = true;
  #timer: NodeJS.Timeout | undefined;

  constructor(forerun: Forerun<WireMessage, WireConfig>, options: BetweenOptions) {
    [this.#forerun, this.#options] = [forerun, options];
  }

  turnBegan(): void {
    this.#cancel();
    [this.#idle, this.#chosenThen] = [false, this.#chosen];
  }

  /** `model` is undefined after a turn that gives nothing to guess from. */
  turnEnded(model: ModelRef | undefined): void {
    [this.#idle, this.#last] = [true, model];
    if (model && this.#switched) this.#drop(MODEL_CHANGED, false);
    else if (model && this.#notes.size > 0) this.#noteChanged();
  }

  /** The messages are changing. `changed` or a note follows. */
  changing(reason: string): void {
    this.#drop(reason, true);
  }

  changed(): void {
    this.#cancel();
    if (!this.#idle) return;
    const timer = setTimeout(() => this.#catchUp(timer).catch(this.#options.failed), REST_MS).unref();
    this.#timer = timer;
  }

  noted(id: string, text: string): void {
    this.#notes.set(id, text);
    this.#noteChanged();
  }

  unnoted(id: string): void {
    if (this.#notes.delete(id)) this.#noteChanged();
  }

  /**
   * The server hears of the user's choice only with the next prompt, and builds requests only for the model that it
   * has. So nothing runs ahead until the user goes back to that one.
   */
  chose(model: ModelRef): void {
    const was = this.#switched;
    this.#chosen = model;
    this.#chosenThen ??= model;
    if (this.#switched) this.#drop(MODEL_CHANGED, false);
    else if (was) this.changed();
  }

  /** The server has been given a model. */
  selected(model: ModelRef): void {
    if (!this.#last || !sameModel(this.#last, model)) this.lost(MODEL_CHANGED);
  }

  /** A change that forerun cannot follow until the next turn. */
  lost(reason: string): void {
    this.#last = undefined;
    this.#drop(reason, false);
  }

  /** After an undo the suggestion no longer fits either. */
  undone(reason: string): void {
    this.#cancel();
    this.#last = undefined;
    if (this.#idle) this.#forerun.turnEnded(undefined, { withhold: reason });
  }

  get #switched(): boolean {
    const chosen = this.#chosen;
    return (
      chosen !== undefined && ![this.#chosenThen, this.#last].some((each) => each && sameModel(each, chosen))
    );
  }

  #noteChanged(): void {
    this.changing("the conversation changed");
    this.changed();
  }

  #drop(reason: string, keepCommands: boolean): void {
    this.#cancel();
    if (this.#idle) this.#forerun.invalidate(reason, { keepCommands });
  }

  #cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }

  async #catchUp(timer: NodeJS.Timeout): Promise<void> {
    if (!this.#last || this.#switched) return;
    const request = await this.#options.rebuild(this.#last);
    if (this.#timer !== timer) return;
    if (typeof request === "string") return this.#forerun.invalidate(request, { keepCommands: true });
    const history = [...request.history, ...[...this.#notes.values()].map(wireMessages.user)];
    this.#forerun.conversationChanged({ ...request, history }, this.#options.adopt(request));
  }
}

function sameModel(one: ModelRef, other: ModelRef): boolean {
  const key = ({ providerID, id, variant = "default" }: ModelRef): string =>
    [providerID, id, variant].join("\n");
  return key(one) === key(other);
}
