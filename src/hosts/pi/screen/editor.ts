import {
  CustomEditor,
  type ExtensionContext,
  type KeybindingsManager,
} from "@earendil-works/pi-coding-agent";
import { type EditorComponent, matchesKey, type TUI } from "@earendil-works/pi-tui";
import type { Addition, FollowupController } from "../../../index.ts";
import {
  additionLine,
  type Fill,
  ghostHints,
  type Intent,
  isOwnCommand,
  KEYS,
  type Key,
  Keys,
  perform,
  withUnsent,
} from "../../kit/keys.ts";
import { withGhost } from "./ghost.ts";
import { carryPromptHistory } from "./prompt-history.ts";

const PASTE_START = "\x1b[200~";
const FAST_MODEL = /^\/model\s+--fast(?:[\s=]+(.*))?$/s;
/** How long to wait for the editor's first draw. Another extension may hide the editor from the start. */
const FIRST_DRAW_MS = 500;

type Editor = EditorComponent & {
  focused?: boolean;
  isShowingAutocomplete?(): boolean;
  getCursor?(): { line: number; col: number };
};

export interface EditorActions {
  input: FollowupController;
  ask(): void;
  acceptsOnEnter(): boolean;
  preview: { readonly available: boolean; readonly isOpen: boolean; turnPage(): void; close(): void };
  resized(): void;
}

/** Adds ghost text and its keys to whichever editor pi is using. */
export class GhostEditor {
  /** Undefined while no session is open. The editor then has no ghost text. */
  actions: EditorActions | undefined;
  readonly drawn: Promise<void>;
  readonly #onFastModel: (name: string) => void;
  readonly #ctx: ExtensionContext;
  readonly #onDrawn: () => void;
  /** pi's editor factory when we last wrapped the editor: ours, or another extension's around ours. */
  #outermost: unknown;
  /** A Tab that comes too early must not open pi's file list. */
  readonly #keys = new Keys({ act: (intent) => this.#act(intent), dropsEarlyTab: true });
  #tui: TUI | undefined;
  #editor: Editor | undefined;
  #width = 0;
  #ghostDrawn = false;
  /** What the screen has said that Enter sends. */
  #wordingDrawn: string | undefined;
  #additionDrawn: Addition | undefined;

  constructor(ctx: ExtensionContext, onFastModel: (name: string) => void) {
    this.#onFastModel = onFastModel;
    this.#ctx = ctx;
    const drawn = Promise.withResolvers<void>();
    const timer = setTimeout(drawn.resolve, FIRST_DRAW_MS);
    this.drawn = drawn.promise.finally(() => clearTimeout(timer));
    this.#onDrawn = drawn.resolve;
    this.attach();
  }

  /** Wraps pi's editor, unless it is wrapped already. Another extension may replace it at any time. */
  attach(): void {
    const { ui } = this.#ctx;
    const create = ui.getEditorComponent();
    if (create && create === this.#outermost) return;
    ui.setEditorComponent((tui, theme, keys) => {
      const editor: Editor =
        create?.(tui, theme, keys) ?? new CustomEditor(tui, theme, keys, { embedWorkingStatus: true });
      if (!create) carryPromptHistory(editor, tui, this.#ctx);
      const handleInput = editor.handleInput.bind(editor);
      const render = editor.render.bind(editor);
      editor.handleInput = (data) => {
        if (!this.#take(data, editor, keys)) handleInput(data);
        this.sync();
      };
      editor.render = (width) => {
        if (this.#width === 0) setImmediate(this.#onDrawn);
        return this.#decorate(render(width), width);
      };
      this.#tui = tui;
      this.#editor = editor;
      this.#outermost = ui.getEditorComponent();
      return editor;
    });
  }

  get size(): { columns: number; rows: number } {
    return { columns: this.#tui?.terminal.columns ?? 80, rows: this.#tui?.terminal.rows ?? 24 };
  }

  /** False while a dialog or a selector has the keyboard. */
  get focused(): boolean {
    return this.#editor?.focused !== false;
  }

  redraw(): void {
    this.#tui?.requestRender();
  }

  /** Goes on with a Tab that had to wait while stale work was judged again. */
  resumeAccept(): void {
    const { ghost, addition } = (this.focused && this.#atEnd() && this.actions?.input) || {};
    if (addition) this.#act({ type: "add", shown: addition });
    else if (ghost) this.#act({ type: "accept", shown: ghost.text });
  }

  /** Puts back a step that the user added to a guess, and that was not sent. */
  restore(step: string): void {
    this.#editor?.setText(withUnsent(step, this.#ctx.ui.getEditorText()));
    this.sync();
  }

  /** Tells the controller the editor's text, unless it is `/forerun`, which must leave the suggestion alone. */
  sync(): void {
    const text = this.#editor?.getText() ?? "";
    if (!isOwnCommand(text)) this.actions?.input.type(text);
  }

  #decorate(lines: readonly string[], width: number): readonly string[] {
    const resized = width !== this.#width;
    this.#width = width;
    if (resized) this.actions?.resized();
    this.sync();
    const text = this.#editor?.getText() ?? "";
    const { ghost, wording, addition } = (this.#atEnd() && this.actions?.input) || {};
    let decorated: string[] | undefined;
    // pi trims a prompt itself.
    const sends = wording === text.trim() ? undefined : wording;
    if (sends)
      decorated = withGhost(lines, `${ghost?.rest ?? ""}  Enter sends "${sends}"`, [
        "(Esc keeps your words)",
      ]);
    else if (addition) decorated = withGhost(lines, `  ${additionLine(addition)}`, []);
    else if (ghost) {
      const canPreview = Boolean(this.actions?.preview.available) && text === "";
      decorated = withGhost(lines, ghost.rest, ghostHints(ghost, canPreview));
    }
    this.#ghostDrawn = decorated !== undefined && ghost !== undefined;
    this.#wordingDrawn = decorated && sends;
    this.#additionDrawn = decorated && !sends ? addition : undefined;
    return decorated ?? lines;
  }

  #atEnd(): boolean {
    const text = this.#editor?.getText() ?? "";
    const column = this.#editor?.getCursor?.().col ?? text.length;
    return column === text.length && !isOwnCommand(text) && !this.#editor?.isShowingAutocomplete?.();
  }

  /** True if forerun has handled the key, and the editor must not see it. */
  #take(data: string, editor: Editor, keys: KeybindingsManager): boolean {
    const text = editor.getText();
    const submits = keys.matches(data, "tui.input.submit");
    // pi handles `/model` itself, before any extension's command.
    const fast = submits && FAST_MODEL.exec(text.trim());
    if (fast) {
      editor.addToHistory?.(text);
      editor.setText("");
      this.#onFastModel(fast[1]?.trim() ?? "");
      return true;
    }
    if (!this.actions) return false;
    const { input, preview } = this.actions;
    if (data.includes(PASTE_START)) input.dismiss();
    return this.#keys.press(editor.isShowingAutocomplete?.() ? "other" : keyOf(data, submits), {
      typed: text,
      ghost: this.#ghostDrawn && this.#atEnd() ? input.ghost : undefined,
      wording: this.#wordingDrawn === input.wording ? input.wording : undefined,
      addition: this.#atEnd() ? input.addition && this.#additionDrawn : undefined,
      confirming: input.confirming,
      acceptOnEnter: this.actions.acceptsOnEnter(),
      canPreview: preview.available,
      panelOpen: preview.isOpen,
    });
  }

  #act(intent: Intent): void {
    if (!this.actions) return;
    const { input, preview, ask } = this.actions;
    switch (intent.type) {
      case "guess":
        ask();
        break;
      case "preview":
      case "turn-page":
        preview.turnPage();
        break;
      case "close":
        preview.close();
        break;
      default:
        this.#fill(perform(intent, input));
    }
  }

  #fill(fill: Fill | undefined): void {
    if (!fill) return;
    this.#editor?.setText(fill.send ? "" : fill.text);
    if (!fill.send) return;
    this.#wordingDrawn = undefined;
    this.#additionDrawn = undefined;
    this.#ghostDrawn = false;
    this.#editor?.onSubmit?.(fill.text);
  }
}

/** The user can bind any key to submitting. */
function keyOf(data: string, submits: boolean): Key {
  return submits ? "return" : (KEYS.find((key) => key !== "return" && matchesKey(data, key)) ?? "other");
}
