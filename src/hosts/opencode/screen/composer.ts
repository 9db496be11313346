import type { PreviewLine } from "../../../conversation/screen/preview.ts";
import {
  additionLine,
  type Fill,
  ghostHints,
  type Intent,
  isOwnCommand,
  type Key,
  Keys,
} from "../../kit/keys.ts";
import { pageOf } from "../../kit/page.ts";
import type { Action, View } from "../link.ts";
import type { Colour, Editor, Node, OpenTui, TerminalApi } from "./api.ts";
import type { Connection } from "./connection.ts";
import { openQuestion, showsPlanAgent } from "./shown.ts";

/** The rows that the prompt box, the footer and some of the conversation need. */
const ROWS_AROUND = 16;
const MARGIN = 8;
const INDENT = 3;

/** One conversation's prompt box: the ghost text in it, the lines above it, and their keys. */
export class Composer {
  /** Holds the lines above the prompt box. */
  readonly box: Node;
  readonly #sessionID: string;
  readonly #api: TerminalApi;
  readonly #tui: OpenTui;
  readonly #connection: Connection;
  readonly #keys = new Keys({ act: (intent) => this.#act(intent) });
  #editor: Editor | undefined;
  #overlay: Node | undefined;
  #typed: string | undefined;
  #columns = 0;
  #model: string | undefined;
  #planning = false;
  #page = 0;
  #drawn = "";
  #lastIntent: Intent | undefined;
  /** The suggestion on the screen. Only that can be accepted. */
  #ghost: View["ghost"];
  #wording: string | undefined;
  #addition: View["addition"];

  constructor(api: TerminalApi, tui: OpenTui, connection: Connection, sessionID: string) {
    this.#api = api;
    this.#tui = tui;
    this.#connection = connection;
    this.#sessionID = sessionID;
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
    if (typed !== this.#typed && !isOwnCommand(text)) {
      this.#typed = typed;
      this.#keys.cancel();
      this.tell({ type: "typed", text: typed });
    }
    if (renderer.width !== this.#columns) this.tell({ type: "resized", columns: renderer.width - MARGIN });
    this.#columns = renderer.width;
    this.#tellModel();
    this.#tellPlanMode();
    this.#draw(typed);
  }

  close(): void {
    this.#keys.cancel();
    this.#clearGhost();
  }

  tell(action: Action): void {
    const typed = this.#editor?.plainText;
    void this.#connection.tell(this.#sessionID, action).then((reply) => {
      if (this.#editor?.isDestroyed !== false || this.#editor.plainText !== typed) return;
      if (reply?.fill) this.#fill(reply.fill);
      // Whatever has become of the server, Enter sends what was typed.
      else if (action.type === "reword" || (action.type === "hold" && !reply))
        this.#api.keymap.dispatch("prompt.submit");
    });
  }

  /** Another terminal may show the same conversation, so only the one that pressed Tab goes on. */
  resumeAccept({ sessionID }: View): void {
    const last = this.#lastIntent;
    if (sessionID === this.#sessionID && this.#hasFocus && (last?.type === "accept" || last?.type === "add"))
      this.tell(last);
  }

  /** Enter on `/forerun` would only complete the command's name. False if the box holds anything else. */
  enterCommand(): boolean {
    if (!this.#hasFocus || this.#editor?.plainText.trim() !== "/forerun") return false;
    this.#editor.setText("");
    this.tell({ type: "command", argument: "" });
    return true;
  }

  /** False if the key is OpenCode's. */
  press(key: Key): boolean {
    const view = this.#view;
    const editor = this.#editor;
    const completing = (editor?.traits.capture?.length ?? 0) > 1;
    if (!view || !editor || !this.#hasFocus || completing) return false;
    const typed = editor.plainText;
    // What a key would send in place of the text counts only if it was on the screen for this very text.
    const wording = typed === this.#typed ? this.#wording : undefined;
    const addition = typed === this.#typed ? this.#addition : undefined;
    this.sync();
    if (key === "tab" && typed === "" && view.panel?.asks) {
      this.tell({ type: "confirm" });
      return true;
    }
    // Down on an empty box opens OpenCode's own list.
    if (key === "down" && !this.#ghost) return false;
    return this.#keys.press(key, {
      ...view,
      typed,
      ghost: this.#ghost,
      wording,
      addition,
      panelOpen: !!view.panel,
    });
  }

  get #view(): View | undefined {
    return this.#connection.viewOf(this.#sessionID);
  }

  get #hasFocus(): boolean {
    return this.#editor === this.#api.renderer.currentFocusedEditor;
  }

  #tellModel(): void {
    const chosen = this.#api.ui.model.current();
    const before = this.#model;
    if (!chosen) return;
    this.#model = JSON.stringify(chosen);
    if (before === undefined || before === this.#model) return;
    const { providerID, modelID: id, variant } = chosen;
    this.tell({ type: "chose", model: { providerID, id, ...(variant && { variant }) } });
  }

  #tellPlanMode(): void {
    if (!this.#editor || this.#editor.traits.status) return;
    const before = this.#planning;
    this.#planning = showsPlanAgent(this.#editor);
    if (before && !this.#planning) this.tell({ type: "left-plan" });
  }

  #act(intent: Intent): void {
    this.#lastIntent = intent;
    if (intent.type === "dismiss") this.#wording = undefined;
    if (intent.type === "edit") this.#fill({ text: intent.shown, send: false });
    else if (intent.type !== "turn-page") this.tell(intent);
    else if (this.#pageOf(this.#view?.panel)?.isLast) this.tell({ type: "close" });
    else this.#page++;
    this.#api.renderer.requestRender();
  }

  #fill({ text, send }: Fill): void {
    // The server has taken this text as sent, and must not hear it typed.
    if (send) this.#typed = text;
    this.#lastIntent = undefined;
    this.#editor?.setText(text);
    this.#editor?.gotoBufferEnd();
    if (send) this.#api.keymap.dispatch("prompt.submit");
  }

  #draw(typed: string): void {
    const { renderer } = this.#api;
    const view = this.#view;
    const editor = this.#editor;
    if (!view?.panel) this.#page = 0;
    // With auto-approve a request is open for a moment, but no dialog takes the keys.
    const question = this.#hasFocus ? undefined : openQuestion(this.#api, this.#sessionID);
    const sizes = [renderer.width, renderer.height, editor?.width];
    const state = JSON.stringify([view?.serial, question, typed, this.#page, editor?.visualCursor, sizes]);
    if (state === this.#drawn) return;
    this.#drawn = state;
    this.#clearGhost();
    const lines = [
      ...(this.#pageOf(view?.panel)?.lines ?? []),
      ...(view?.effects?.[question ?? ""] ?? []),
      ...this.#drawGhost(view, typed),
    ];
    this.#wording = view?.wording;
    if (view?.wording !== undefined) lines.push({ tone: "faint", text: `Enter sends "${view.wording}"` });
    this.#addition = view?.addition;
    if (view?.addition) lines.push({ tone: "faint", text: additionLine(view.addition) });
    if (view?.unsent !== undefined && this.#hasFocus) this.tell({ type: "restored" });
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
    const ghost = view?.ghost;
    const editor = this.#editor;
    if (!ghost || view.addition || !editor || !ghost.text.toLowerCase().startsWith(typed.toLowerCase()))
      return [];
    if (editor.cursorOffset < typed.length) return [];
    const { visualRow, visualCol } = editor.visualCursor;
    const rest = ghost.text.slice(typed.length);
    this.#ghost = { ...ghost, rest };
    const hints = ghostHints(this.#ghost, Boolean(view?.canPreview) && typed === "");
    const room = editor.width - visualCol - widthOf(rest) - 2;
    const hint = hints.find(({ length }) => length <= room);
    if (!hint) return [{ tone: "plain", text: `${ghost.text}  ${hints.at(-2)}` }];
    const content = `${rest}  ${hint}`;
    const frame = editor.parent;
    if (typed === "") editor.placeholder = content;
    else if (frame) {
      const options = {
        content,
        fg: this.#colourOf("faint"),
        position: "absolute",
        left: editor.x - frame.x + visualCol,
        top: editor.y - frame.y + visualRow,
        selectable: false,
      };
      this.#overlay = new this.#tui.TextRenderable(this.#api.renderer, options);
      frame.add(this.#overlay);
    }
    return [];
  }

  #clearGhost(): void {
    this.#overlay?.destroyRecursively();
    if (this.#ghost && this.#editor?.isDestroyed === false) this.#editor.placeholder = null;
    this.#overlay = undefined;
    this.#ghost = undefined;
  }

  /** A page is counted in rows, so long lines are broken here, at a space where there is one. */
  #pageOf(panel: View["panel"]): ReturnType<typeof pageOf> | undefined {
    if (!panel) return undefined;
    const width = Math.max(MARGIN, this.box.width - INDENT);
    const row = new RegExp(`.{1,${width}}(?: |$)|.{${width}}`, "gsu");
    const rows = panel.lines.flatMap(({ text, tone }) =>
      (text.match(row) ?? [""]).map((part) => ({ text: part.trimEnd(), tone })),
    );
    const height = Math.max(4, this.#api.renderer.height - ROWS_AROUND);
    return pageOf(panel.title, rows, { page: this.#page, height });
  }

  #colourOf(tone: PreviewLine["tone"]): Colour {
    const { text, diff } = this.#api.theme;
    if (tone === "added" || tone === "removed") return diff.text[tone];
    return tone === "faint" ? text.muted : text.base;
  }
}

/** At most: every character that is not ASCII is counted as two columns. */
function widthOf(text: string): number {
  return text.length + text.replace(/[ -~]/g, "").length;
}
