import type { PreviewLine } from "../../conversation/screen/preview.ts";
import type { Fill, Intent, Shown } from "../kit/keys.ts";
import type { ModelRef } from "./api.ts";

const OBJECT = { type: "object" } as const;

/** OpenCode's server and its terminal are two processes. forerun's halves talk over OpenCode's own connection. */
export const LINK = {
  id: "forerun",
  methods: { tell: { input: OBJECT, output: OBJECT } },
  events: { view: { schema: OBJECT } },
} as const;

/** A terminal says this often that it is still there. The server outlives it, and must not guess for nobody. */
export const HEARTBEAT_MS = 5_000;

/** What forerun needs of OpenCode's settings, which only the terminal's half can read. */
export interface HostSettings {
  formats: boolean;
  maxLines: number;
  maxBytes: number;
}

export type Action =
  | Intent
  | { type: "attend"; host: HostSettings }
  | { type: "leave" }
  | { type: "restored" }
  | { type: "typed"; text: string }
  | { type: "resized"; columns: number }
  /** OpenCode's server hears of another model only with the next prompt. */
  | { type: "chose"; model: ModelRef }
  /** Nor does it hear of another agent before then. */
  | { type: "left-plan" }
  | { type: "command"; argument: string }
  /** A yes to the panel's question. */
  | { type: "confirm" };

export interface Message {
  sessionID: string;
  action: Action;
}

/** All that the terminal draws for one conversation. */
export interface View extends Omit<Shown, "typed" | "panelOpen"> {
  sessionID: string;
  /** Views come both as replies and as events, so an older one can arrive later. */
  serial: number;
  status?: string;
  panel?: { title: string; lines: PreviewLine[]; asks?: boolean };
  /** What a yes will do, by the id of OpenCode's request for permission or of its form. */
  effects?: Record<string, PreviewLine[]>;
  notices: string[];
  /** Told once: the Tab that waited for the work to be judged may go ahead. */
  cleared?: boolean;
  /** A step that the user added to a guess, and that was not sent. It is told until a terminal has put it in the box. */
  unsent?: string;
}

export interface Reply {
  view?: View;
  fill?: Fill;
}
