// What passes between the mod and the engine's process. Events go over the socket, and orders over standard output.

export type Block = Record<string, unknown>;
export type Counts = Record<string, number | string | undefined>;

/** What decides how Claude Code would treat a call just now. */
export interface Facts {
  version: string;
  sessionId: string;
  root: string;
  /** The shell's folder. */
  cwd: string;
  mode: string;
  /** Undefined where Claude Code does not say. */
  rules?: { behavior: "allow" | "deny" | "ask"; rule: string; source: string }[];
  /** The enabled plugins, but for the built-in ones and forerun. */
  plugins: string[];
  /** For each kind of hook in the settings, the patterns of the tools that it matches. */
  hooks: Record<string, string[]>;
  sandboxed: boolean;
}

export interface Outcome {
  text: string;
  isError: boolean;
  /** What a command printed. */
  stdout?: string;
  /** Whether that was so much that it went to a file. */
  isSaved?: boolean;
}

/** `loop` is a sub-agent's id, or empty for the main conversation. */
export type Event =
  | { type: "facts"; facts?: Facts }
  | { type: "turn"; loop: string; text: string }
  /** `body` is left out if it is too large to pass. */
  | { type: "request"; loop: string; url: string; betas: string; body?: string }
  /** `content` is left out if the call failed. */
  | { type: "answered"; loop: string; content?: Block[]; usage?: Counts }
  | { type: "called"; loop: string; id: string }
  | { type: "asked"; id: string; input: unknown }
  | { type: "run"; loop: string; id: string; name: string; input: Block }
  | { type: "ended"; loop: string; id: string; outcome: Outcome; cwd?: string }
  | { type: "complete"; loop: string; answered: boolean }
  | { type: "suggested" | "typed" | "command"; text: string }
  /** Enter or Tab. `shown` is the status line that the user saw. */
  | { type: "submit" | "tab"; text: string; shown?: string }
  | { type: "changed"; change: "command" | "compaction" | "model" | "rewind" }
  /** Claude Code has asked the model for a suggestion, or the answer has begun to come. */
  | { type: "suggesting"; isOver: boolean }
  | { type: "resized"; columns: number }
  | { type: "confirm" }
  /** The mod's answer to an order. */
  | { type: "reply"; order: number; value: unknown }
  /** The reply to an earlier event is no longer wanted. */
  | { type: "abandon"; for: number };

export interface Envelope {
  /** The engine takes events in this order, whichever arrives first. */
  number: number;
  /** Whether the mod acts on the reply. If not, nothing may be served. */
  waits: boolean;
  /** Whether it came about before the engine had started, so that the files may have changed since. */
  late: boolean;
  event: Event;
}

export interface Reply {
  /** The engine is alive, and the reply is not ready. The mod asks again with `{ waitFor: number }`. */
  pending?: true;
  /** A recorded answer as a stream of events, and what it cost. */
  answer?: { stream: string; usage: Counts };
  /** A command's result, in the form that a `tool.run` hook returns. */
  result?: Block;
  /** Why the prompt must not be sent yet. */
  hold?: string;
  /** For `/forerun`, or the prompt to send in place of the typed one. */
  text?: string;
  question?: string;
}

export interface Line {
  text: string;
  tone: "heading" | "plain" | "faint" | "added" | "removed";
}

export interface Effect {
  lines: Line[];
  /** For a choice or a sub-agent's call, which has no row in the transcript. */
  inDialog: boolean;
}

export interface View {
  status?: string;
  /** forerun's own guess. */
  ghost?: string;
  /** Whether the status line offers something for Tab. */
  takesTab?: boolean;
  /** By call. */
  effects: Record<string, Effect>;
}

export type Call =
  | { type: "check"; name: string; input: Block }
  /** A command's changes are made once the mod has answered this. */
  | { type: "applying" }
  /** `model` and `betas` are set for a fork on another model than the conversation's, and on the same, in turn. */
  | { type: "fork"; loop: string; body: Block; model?: string; betas?: string };

export interface Checked {
  decision: "allow" | "ask" | "deny";
  facts: Facts;
}

export interface Forked {
  content?: Block[];
  usage?: Counts;
  reason?: string;
  status?: number | null;
}

export type Order =
  | { type: "listening"; socket: string }
  | { type: "view"; view: View }
  | { type: "log"; text: string }
  /** A step that the user added to a guess: to be sent now, or else put back in the prompt box. */
  | { type: "prompt"; text: string; send: boolean }
  | { type: "cancel"; order: number }
  | (Call & { order: number });
