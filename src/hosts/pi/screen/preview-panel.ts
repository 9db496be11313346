import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { PreviewLine } from "../../../index.ts";
import type { GhostEditor } from "./editor.ts";
import { linesWidget, wrappedLine } from "./lines-widget.ts";

const WIDGET = "forerun-preview";
/** The rows taken by the editor, the footer and the panel's own two lines. */
const ROWS_AROUND = 10;

export interface PreviewSource {
  readonly canPreview: boolean;
  preview(): Promise<PreviewLine[] | undefined>;
}

/** The preview, above the editor. It is no dialog: Tab and the other keys go on working under it. */
export class PreviewPanel {
  readonly #ctx: ExtensionContext;
  readonly #editor: GhostEditor;
  readonly #source: PreviewSource;
  #lines: PreviewLine[] = [];
  #page: number | undefined;
  #refreshes = 0;

  constructor(ctx: ExtensionContext, editor: GhostEditor, source: PreviewSource) {
    this.#ctx = ctx;
    this.#editor = editor;
    this.#source = source;
  }

  get available(): boolean {
    return this.#source.canPreview;
  }

  /** The width of the screen, less pi's margins. */
  get columns(): number {
    return this.#editor.size.columns - 2;
  }

  open(): void {
    this.#page = 0;
    void this.refresh();
  }

  /** Opens the panel, or shows its next page, or closes it after the last page. */
  turnPage(): void {
    if (this.#page === undefined) this.open();
    else if (++this.#page >= this.#pages) this.close();
    this.#editor.redraw();
  }

  /** False if the panel was not open. */
  close(): boolean {
    if (this.#page === undefined) return false;
    this.#page = undefined;
    this.#ctx.ui.setWidget(WIDGET, undefined);
    return true;
  }

  async refresh(): Promise<void> {
    if (this.#page === undefined) return;
    const refresh = ++this.#refreshes;
    const lines = await this.#source.preview();
    if (refresh !== this.#refreshes || this.#page === undefined) return;
    if (!lines) return void this.close();
    this.#lines = lines.flatMap((line) => wrappedLine(line, this.columns));
    this.#ctx.ui.setWidget(
      WIDGET,
      linesWidget(() => this.#visible()),
    );
  }

  get #rows(): number {
    return Math.max(4, this.#editor.size.rows - ROWS_AROUND);
  }

  get #pages(): number {
    return Math.ceil(this.#lines.length / this.#rows);
  }

  #visible(): PreviewLine[] {
    const page = Math.min(this.#page ?? 0, this.#pages - 1);
    const keys = this.#pages > 1 ? `page ${page + 1}/${this.#pages} · ← next · Esc close` : "Esc close";
    return [
      { tone: "heading", text: `Preview of what Tab will do · ${keys}` },
      ...this.#lines.slice(page * this.#rows, (page + 1) * this.#rows),
    ];
  }
}
