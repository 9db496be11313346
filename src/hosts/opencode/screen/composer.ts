import type { PreviewLine } from "../../../index.ts";
import { ghostHints } from "../../ghost-hints.ts";
import type { Action, View } from "../link.ts";
import type { Colour, Editor, Node, OpenTui, TerminalApi } from "./api.ts";
import type { Line } from "./line.ts";

/** Presses closer together than this come from a key that is held down. */
const KEY_REPEAT_MS = 100;
/** The rows that the prompt box, the footer and some of the conversation need. */
const ROWS_AROUND = 16;
const MARGIN = 8;
const INDENT = 3;

/** One conversation's prompt box: the ghost text in it, the lines above it, and their keys. */
export class Composer {
  readonly sessionID: string;
  /** Holds the lines above the prompt box. */
  readonly box: Node;
  readonly #api: TerminalApi;
  readonly #tui: OpenTui;
  readonly #line: Line;
  #editor: Editor | undefined;
  #overlay: Node | undefined;
  #typed: string | undefined;
  #columns = 0;
  #model: string | undefined;
  #page = 0;
  #drawn = "";
  /** The suggestion on the screen. Only that can be accepted. */
  #shown: string | undefined;
  #wording: string | undefined;
  #tabbedAt = Number.NEGATIVE_INFINITY;
  #confirmation: NodeJS.Timeout | undefined;

  constructor(api: TerminalApi, tui: OpenTui, line: Line, sessionID: string) {
    [this.#api, this.#tui, this.#line, this.sessionID] = [api, tui, line, sessionID];
    this.box = new tui.BoxRenderable(api.renderer, {
      flexDirection: "column",
      flexShrink: 0,
      paddingLeft: INDENT,
    });
  }

  /** Called before each frame, since the prompt box tells a plugin nothing of its text. */
  sync(): void {
    const { renderer } = this.#api;
    const focused = renderer.currentFocusedEditor;
    if (focused?.traits.role === "prompt") this.#editor = focused;
    if (this.#editor?.isDestroyed) this.#editor = undefined;
    const text = this.#editor?.plainText ?? "";
    const typed = this.#editor?.traits.status ? `!${text}` : text;
    // `/forerun` must leave the suggestion alone.
    const own = text !== "" && ("/forerun".startsWith(text) || text.startsWith("/forerun "));
    if (typed !== this.#typed && !own) {
      this.#typed = typed;
      clearTimeout(this.#confirmation);
      this.tell({ type: "typed", text: typed });
    }
    if (renderer.width !== this.#columns) this.tell({ type: "resized", columns: renderer.width - MARGIN });
    this.#columns = renderer.width;
    this.#tellModel();
    this.#draw(typed);
  }

  clear(): void {
    clearTimeout(this.#confirmation);
    this.#overlay?.destroyRecursively();
    if (this.#shown !== undefined && this.#editor?.isDestroyed === false) this.#editor.placeholder = null;
    [this.#overlay, this.#shown] = [undefined, undefined];
  }

  tell(action: Action): void {
    const typed = this.#editor?.plainText;
    void this.#line.tell(this.sessionID, action).then((reply) => {
      if (this.#editor?.isDestroyed !== false || this.#editor.plainText !== typed) return;
      if (reply?.fill) this.#fill(reply.fill.text, reply.fill.send);
      // Whatever has become of the server, Enter sends what was typed.
      else if (action.type === "reword") this.#api.keymap.dispatch("prompt.submit");
    });
  }

  /** Enter on `/forerun` would only complete the command's name. False if the box holds anything else. */
  enterCommand(): boolean {
    const editor = this.#editor;
    if (editor !== this.#api.renderer.currentFocusedEditor || editor?.plainText.trim() !== "/forerun")
      return false;
    editor.setText("");
    this.tell({ type: "command", argument: "" });
    return true;
  }

  /** False if the key is OpenCode's. */
  press(key: (typeof KEYS)[number]): boolean {
    const [view, editor] = [this.#view, this.#editor];
    const completing = (editor?.traits.capture?.length ?? 0) > 1;
    if (!view || !editor || editor !== this.#api.renderer.currentFocusedEditor || completing) return false;
    // What Enter would send in place of the text counts only if it was on the screen for this very text.
    const wording = editor.plainText === this.#typed ? this.#wording : undefined;
    this.sync();
    const [shown, empty] = [this.#shown, editor.plainText === ""];
    if (key === "tab" || (key === "return" && empty && view.acceptOnEnter)) return this.#accept(view);
    clearTimeout(this.#confirmation);
    if (key === "return" && wording !== undefined) this.tell({ type: "reword", shown: wording });
    else if (key === "escape" && view.panel) this.#closePanel();
    else if (key === "left" && empty && view.panel) this.#turnPage(this.#wrapped(view.panel.lines));
    else if (key === "escape" && (shown ?? wording) !== undefined) this.#dismiss();
    else if (shown === undefined) return false;
    else if (key === "left" && empty && view.canPreview) this.tell({ type: "preview" });
    else if (key === "right" && shown !== editor.plainText) this.#fill(shown, false);
    else if (key === "down" && (view.ghost?.count ?? 0) > 1) this.tell({ type: "cycle" });
    else return false;
    return true;
  }

  get #view(): View | undefined {
    return this.#line.viewOf(this.sessionID);
  }

  get #rows(): number {
    return Math.max(4, this.#api.renderer.height - ROWS_AROUND);
  }

  #tellModel(): void {
    const chosen = this.#api.ui.model.current();
    if (!chosen || JSON.stringify(chosen) === this.#model) return;
    this.#model = JSON.stringify(chosen);
    const { providerID, modelID: id, variant } = chosen;
    this.tell({ type: "chose", model: { providerID, id, ...(variant && { variant }) } });
  }

  #accept(view: View): boolean {
    const [shown, now] = [this.#shown, performance.now()];
    const held = now - this.#tabbedAt < KEY_REPEAT_MS;
    clearTimeout(this.#confirmation);
    if (shown === undefined && !held) return false;
    this.#tabbedAt = now;
    if (shown === undefined || held) return true;
    const accept = (): void => this.tell({ type: "accept", shown });
    // A held key's first repeat looks like a second press, until the next repeat follows it.
    if (view.confirming) this.#confirmation = setTimeout(accept, KEY_REPEAT_MS);
    else accept();
    return true;
  }

  #fill(text: string, send: boolean): void {
    if (!this.#editor || this.#editor.isDestroyed) return;
    // The server has taken this text as sent, and must not hear it typed.
    if (send) this.#typed = text;
    this.#editor.setText(text);
    this.#editor.gotoBufferEnd();
    if (send) this.#api.keymap.dispatch("prompt.submit");
  }

  #dismiss(): void {
    this.#wording = undefined;
    this.tell({ type: "dismiss" });
  }

  #turnPage(lines: readonly PreviewLine[]): void {
    if (++this.#page * this.#rows >= lines.length) this.#closePanel();
    this.#api.renderer.requestRender();
  }

  #closePanel(): void {
    this.#page = 0;
    this.tell({ type: "close" });
  }

  #draw(typed: string): void {
    const [view, editor, { renderer }] = [this.#view, this.#editor, this.#api];
    if (!view?.panel) this.#page = 0;
    // The prompt box has the keys again as soon as the question is answered.
    const effect = editor && editor === renderer.currentFocusedEditor ? undefined : view?.effect;
    const cursor = editor?.visualCursor;
    const state = JSON.stringify([
      view?.serial,
      !effect,
      typed,
      this.#page,
      renderer.width,
      renderer.height,
      cursor,
      editor?.width,
    ]);
    if (state === this.#drawn) return;
    this.#drawn = state;
    this.clear();
    const lines = [...this.#panelLines(view), ...(effect ?? []), ...this.#drawGhost(view, typed)];
    this.#wording = view?.wording;
    if (view?.wording !== undefined) lines.push({ tone: "faint", text: `Enter sends "${view.wording}"` });
    if (view?.status) lines.push({ tone: "faint", text: view.status });
    for (const child of this.box.getChildren()) child.destroyRecursively();
    for (const { text, tone } of lines)
      this.box.add(
        new this.#tui.TextRenderable(renderer, {
          content: text || " ",
          fg: this.#colourOf(tone),
          attributes: tone === "heading" ? 1 : 0,
        }),
      );
  }

  /** Returns a line for above the box if the box has no room: nobody should accept words that they cannot see. */
  #drawGhost(view: View | undefined, typed: string): PreviewLine[] {
    const [ghost, editor] = [view?.ghost, this.#editor];
    if (!ghost || !editor || !ghost.text.toLowerCase().startsWith(typed.toLowerCase())) return [];
    if (editor.cursorOffset < typed.length) return [];
    this.#shown = ghost.text;
    const { visualRow, visualCol } = editor.visualCursor;
    const rest = ghost.text.slice(typed.length);
    const hints = ghostHints({ ...ghost, rest }, Boolean(view?.canPreview) && typed === "");
    const room = editor.width - visualCol - widthOf(rest) - 2;
    const hint = hints.find(({ length }) => length <= room);
    if (!hint) return [{ tone: "plain", text: `${ghost.text}  ${hints.at(-2)}` }];
    const [content, frame] = [`${rest}  ${hint}`, editor.parent];
    if (typed === "") editor.placeholder = content;
    else if (frame) {
      const [left, top] = [editor.x - frame.x + visualCol, editor.y - frame.y + visualRow];
      const options = {
        content,
        fg: this.#colourOf("faint"),
        position: "absolute",
        left,
        top,
        selectable: false,
      };
      this.#overlay = new this.#tui.TextRenderable(this.#api.renderer, options);
      frame.add(this.#overlay);
    }
    return [];
  }

  #panelLines(view: View | undefined): PreviewLine[] {
    if (!view?.panel) return [];
    const [{ title }, lines] = [view.panel, this.#wrapped(view.panel.lines)];
    const pages = Math.ceil(lines.length / this.#rows);
    const page = Math.max(0, Math.min(this.#page, pages - 1));
    const keys = pages > 1 ? `page ${page + 1}/${pages} · ← next · Esc close` : "Esc close";
    return [
      { tone: "heading", text: `${title} · ${keys}` },
      ...lines.slice(page * this.#rows, (page + 1) * this.#rows),
    ];
  }

  /** A page is counted in rows, so long lines are broken here, at a space where there is one. */
  #wrapped(lines: readonly PreviewLine[]): PreviewLine[] {
    const width = Math.max(MARGIN, this.box.width - INDENT);
    const row = new RegExp(`.{1,${width}}(?: |$)|.{${width}}`, "gsu");
    return lines.flatMap(({ text, tone }) =>
      (text.match(row) ?? [""]).map((part) => ({ text: part.trimEnd(), tone })),
    );
  }

  #colourOf(tone: PreviewLine["tone"]): Colour {
    const { text, diff } = this.#api.theme;
    return tone === "added" || tone === "removed"
      ? diff.text[tone]
      : tone === "faint"
        ? text.muted
        : text.base;
  }
}

export const KEYS = ["tab", "return", "escape", "left", "right", "down"] as const;

/** At most: every character that is not ASCII is counted as two columns. */
function widthOf(text: string): number {
  return text.length + text.replace(/[ -~]/g, "").length;
}
