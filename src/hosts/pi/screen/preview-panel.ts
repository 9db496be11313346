import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { PreviewLine } from "../../../index.ts";
import { PREVIEW_TITLE, pageOf } from "../../kit/page.ts";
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

  get isOpen(): boolean {
    return this.#page !== undefined;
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
    else if (this.#visible().isLast) this.close();
    else this.#page++;
    this.#editor.redraw();
  }

  close(): void {
    if (this.#page === undefined) return;
    this.#page = undefined;
    this.#ctx.ui.setWidget(WIDGET, undefined);
  }

  async refresh(): Promise<void> {
    if (this.#page === undefined) return;
    const refresh = ++this.#refreshes;
    const lines = await this.#source.preview();
    if (refresh !== this.#refreshes || this.#page === undefined) return;
    if (!lines) return this.close();
    this.#lines = lines.flatMap((line) => wrappedLine(line, this.columns));
    this.#ctx.ui.setWidget(
      WIDGET,
      linesWidget(() => this.#visible().lines),
    );
  }

  #visible(): ReturnType<typeof pageOf> {
    const height = Math.max(4, this.#editor.size.rows - ROWS_AROUND);
    return pageOf(PREVIEW_TITLE, this.#lines, { page: this.#page ?? 0, height });
  }
}
