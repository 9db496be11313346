import { type Clock, systemClock } from "../../base/clock.ts";
import {
  type Addition,
  endsAtWord,
  type FollowupController,
  type Ghost,
} from "../../conversation/screen/controller.ts";

/** Presses closer together than this come from a key that is held down. */
export const KEY_REPEAT_MS = 100;
export const KEYS = ["tab", "return", "escape", "left", "right", "down"] as const;
export type Key = (typeof KEYS)[number] | "other";

/** What is on the screen when a key is pressed. Only words that have been drawn can be accepted. */
export interface Shown {
  typed: string;
  ghost?: Ghost;
  /** The suggestion that the screen says Enter sends in place of the typed text. */
  wording?: string;
  /** What the screen says that Tab takes, and then sends. */
  addition?: Addition;
  confirming?: boolean;
  acceptOnEnter?: boolean;
  canPreview?: boolean;
  panelOpen?: boolean;
}

/** Plain data, since a host may draw in one process and keep the conversation in another. */
export type InputIntent =
  /** `shown` is the suggestion on the screen, which may have been replaced since it was drawn. */
  | { type: "accept" | "reword" | "edit" | "hold"; shown: string }
  | { type: "add"; shown: Addition }
  | { type: "cycle" | "dismiss" };

export type Intent = InputIntent | { type: "guess" } | { type: "preview" | "turn-page" | "close" };

/** Text for the prompt box, and whether to submit it. */
export interface Fill {
  text: string;
  send: boolean;
}

export interface KeysOptions {
  act(intent: Intent): void;
  /** Whether a Tab that follows an accept is dropped while no suggestion is on show yet. */
  dropsEarlyTab?: boolean;
  clock?: Clock;
}

/** What the keys of a prompt box mean. */
export class Keys {
  readonly #act: KeysOptions["act"];
  readonly #dropsEarlyTab: boolean;
  readonly #clock: Clock;
  /** When Tab was last pressed, in a run of Tabs that began with an accept. */
  #tabbedAt: number | undefined;
  #cancelAccept = (): void => {};

  constructor({ act, dropsEarlyTab = false, clock = systemClock }: KeysOptions) {
    this.#act = act;
    this.#dropsEarlyTab = dropsEarlyTab;
    this.#clock = clock;
  }

  /** False if the key is the host's. */
  press(key: Key, shown: Shown): boolean {
    this.cancel();
    if (key === "tab" || (key === "return" && shown.typed === "" && shown.acceptOnEnter))
      return this.#tab(shown);
    this.#tabbedAt = undefined;
    const intent = intentOf(key, shown);
    if (!intent) return false;
    this.#act(intent);
    // The host has its own use for these keys: Esc also stops a command of the user's.
    return intent.type !== "dismiss" && intent.type !== "guess";
  }

  /** Calls off an accept that is waiting to see whether Tab is held down. */
  cancel(): void {
    this.#cancelAccept();
  }

  #tab({ typed, ghost, addition, confirming }: Shown): boolean {
    const intent: Intent | undefined = addition
      ? { type: "add", shown: addition }
      : ghost && { type: "accept", shown: ghost.text };
    const now = this.#clock.now();
    const before = this.#tabbedAt;
    const inRun = before !== undefined;
    const held = inRun && now - before < KEY_REPEAT_MS;
    if (!intent && !held && !(inRun && this.#dropsEarlyTab)) return false;
    this.#tabbedAt = now;
    if (!intent || held) return true;

    const accept = (): void => this.#act(intent);
    const sendsCompletion = inRun && typed !== "" && ghost?.rest === "";
    // A held key's first repeat looks like a second press, until the next repeat follows it.
    if (confirming || sendsCompletion) this.#cancelAccept = this.#clock.after(KEY_REPEAT_MS, accept);
    else accept();
    return true;
  }
}

function intentOf(
  key: Key,
  { typed, ghost, wording, addition, canPreview, panelOpen }: Shown,
): Intent | undefined {
  const empty = typed === "";
  if (key === "escape") return { type: panelOpen ? "close" : "dismiss" };
  if (key === "return" && wording !== undefined) return { type: "reword", shown: wording };
  if (key === "left" && empty && panelOpen) return { type: "turn-page" };
  if (!ghost) return key === "down" && empty ? { type: "guess" } : undefined;
  if (key === "return" && canPreview && !addition && endsAtWord(ghost)) return { type: "hold", shown: typed };
  if (key === "left" && empty && canPreview) return { type: "preview" };
  if (key === "right" && ghost.rest) return { type: "edit", shown: ghost.text };
  return key === "down" && ghost.count > 1 ? { type: "cycle" } : undefined;
}

/** Carries out an intent. After a `reword` that gives nothing, the host submits what was typed. */
export function perform(intent: InputIntent, input: FollowupController): Fill | undefined {
  switch (intent.type) {
    case "accept": {
      if (input.ghost?.text !== intent.shown) return undefined;
      const completed = input.complete();
      return completed === undefined ? sending(input.accept()) : { text: completed, send: false };
    }
    case "reword":
      return input.wording === intent.shown ? sending(input.reword()) : undefined;
    case "add": {
      const { guess, rest } = input.addition ?? {};
      return guess === intent.shown.guess && rest === intent.shown.rest
        ? sending(input.acceptAddition())
        : undefined;
    }
    case "hold":
      return input.typed === intent.shown && input.hold() ? undefined : sending(intent.shown);
    case "edit":
      return { text: intent.shown, send: false };
    case "cycle":
      input.cycle();
      return undefined;
    case "dismiss":
      input.dismiss();
      return undefined;
  }
}

function sending(text: string | undefined): Fill | undefined {
  return text === undefined ? undefined : { text, send: true };
}

/** The keys to name after the ghost text, from the fullest form to the shortest. */
export function ghostHints({ text, rest, position, count }: Ghost, canPreview: boolean): string[] {
  const others = count > 1 ? `↓ ${position}/${count}` : "";
  const preview = canPreview ? "← preview" : "";
  const keys = rest === text ? "Tab accept · → edit" : rest ? "Tab complete" : "Tab accept";
  const forms = [[keys, preview, others], ["Tab", preview, others], ["Tab", others], ["Tab"]];
  return forms.map((parts) => parts.filter(Boolean).join(" · "));
}

/** What the keys do with an addition. */
export function additionLine({ guess, rest }: Addition): string {
  return `Tab takes "${guess}"${rest ? `, then sends "${rest}"` : " · Enter sends your words"}`;
}

/** The box's text once a step that was not sent has come back. */
export function withUnsent(step: string, typed: string): string {
  return typed ? `${step}\n${typed}` : step;
}

/** Whether the box holds `/forerun` or its start. Typing that must leave the suggestion alone. */
export function isOwnCommand(text: string): boolean {
  return text !== "" && ("/forerun".startsWith(text) || text.startsWith("/forerun "));
}
