import type { Ghost, PreviewLine } from "../../index.ts";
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
  | { type: "attend"; host: HostSettings }
  | { type: "leave" }
  | { type: "typed"; text: string }
  | { type: "resized"; columns: number }
  /** OpenCode's server hears of another model only with the next prompt. */
  | { type: "chose"; model: ModelRef }
  /** `shown` is the suggestion on the screen, which the server may have replaced meanwhile. */
  | { type: "accept" | "reword"; shown: string }
  | { type: "cycle" | "dismiss" | "preview" | "close" }
  | { type: "command"; argument: string };

export interface Message {
  sessionID: string;
  action: Action;
}

/** All that the terminal draws for one conversation. */
export interface View {
  sessionID: string;
  /** Views come both as replies and as events, so an older one can arrive later. */
  serial: number;
  ghost?: Ghost;
  /** The guess that the typed text means, which Enter sends in its place. */
  wording?: string;
  confirming?: boolean;
  acceptOnEnter?: boolean;
  canPreview?: boolean;
  status?: string;
  panel?: { title: string; lines: PreviewLine[] };
  /** What the call that OpenCode is asking about would do. */
  effect?: PreviewLine[];
  notices: string[];
}

export interface Reply {
  view?: View;
  /** Text for the prompt box, and whether to submit it. */
  fill?: { text: string; send: boolean };
}
