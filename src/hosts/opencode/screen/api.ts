// The parts of OpenCode's terminal plugin API, and of its OpenTUI renderer, that forerun uses.
import type { LINK, Message, Reply, View } from "../link.ts";

export type Colour = object;
export interface Location {
  directory: string;
}

export interface Node {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly parent: Node | null;
  readonly isDestroyed: boolean;
  /** Only of a node that holds text. */
  readonly plainText?: string;
  visible: boolean;
  add(child: Node): void;
  getChildren(): Node[];
  destroyRecursively(): void;
}

export interface Editor extends Node {
  readonly plainText: string;
  /** `status` is set in shell mode, and `capture` lists more keys while completions are open. */
  readonly traits: { role?: string; status?: string; capture?: readonly string[] };
  readonly visualCursor: { visualRow: number; visualCol: number };
  readonly cursorOffset: number;
  placeholder: string | null;
  setText(text: string): void;
  gotoBufferEnd(): void;
}

export interface Renderer {
  readonly width: number;
  readonly height: number;
  readonly currentFocusedEditor: Editor | null;
  setFrameCallback(callback: () => Promise<void>): void;
  removeFrameCallback(callback: () => Promise<void>): void;
  requestRender(): void;
}

/** From `@opentui/core`. */
export interface OpenTui {
  BoxRenderable: new (renderer: Renderer, options: object) => Node;
  TextRenderable: new (renderer: Renderer, options: object) => Node;
}

export interface Command {
  id?: string;
  title?: string;
  bind?: string | false;
  palette?: true;
  slash?: { name: string; arguments: true };
  /** False lets the key go on to OpenCode. */
  run(input?: string): undefined | false;
}

export interface ConfigEntry {
  info?: { formatter?: unknown; tool_output?: { max_lines?: number; max_bytes?: number } };
}

export interface TerminalApi {
  renderer: Renderer;
  theme: { text: { base: Colour; muted: Colour }; diff: { text: { added: Colour; removed: Colour } } };
  client: {
    config: { get(input: { location?: Location }): Promise<readonly ConfigEntry[]> };
    rpc(definition: typeof LINK): {
      tell(message: Message, options: { location?: Location; signal: AbortSignal }): Promise<Reply>;
      events: { on(name: "view", hear: (event: { data: View }) => void): () => void };
    };
  };
  data: {
    session: {
      get(id: string): { location: Location } | undefined;
      /** The open requests for permission. The dialog shows the first. */
      permission?: { list(sessionID: string): readonly { id: string }[] | undefined };
      /** The open forms, such as a question's. They wait for the requests for permission. */
      form?: { list(sessionID: string): readonly { id: string }[] | undefined };
      /** The session and its sub-agents' sessions. */
      family?(sessionID: string): readonly string[];
    };
  };
  keymap: {
    layer(make: () => { mode?: string; priority?: number; commands: readonly Command[] }): void;
    dispatch(id: string): void;
  };
  ui: {
    model: { current(): { providerID: string; modelID: string; variant?: string } | undefined };
    slot(claim: { append: string; render(input: { sessionID: string }): Node }): () => void;
    toast: { show(toast: { message: string; variant: "info" | "warning"; duration?: number }): void };
  };
}
