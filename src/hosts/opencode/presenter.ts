import { printable } from "../../base/printable.ts";
import type { Forerun } from "../../conversation/forerun.ts";
import type { CommandReply, Commands } from "../kit/commands.ts";
import { type Fill, perform, withUnsent } from "../kit/keys.ts";
import { PREVIEW_TITLE } from "../kit/page.ts";
import type { WireConfig, WireMessage } from "../wire/index.ts";
import type { Action, Reply, View } from "./link.ts";

export interface PresenterOptions {
  sessionID: string;
  commands: Commands<WireMessage, WireConfig>;
  publish(view: View): void;
  /** The parts of the view that the coordinator does not have. */
  extras(): Pick<View, "acceptOnEnter" | "effects">;
}

/** The server's side of one conversation's screen: takes the terminal's keys, and tells it what to draw. */
export class Presenter {
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #options: PresenterOptions;
  readonly #told = new Set<string>();
  readonly #notices: string[] = [];
  #panel: Exclude<CommandReply, { type: "notice" }> | undefined;
  #columns = 80;
  #cleared = false;
  #unsent: string | undefined;
  #redrawing: NodeJS.Immediate | undefined;

  constructor(forerun: Forerun<WireMessage, WireConfig>, options: PresenterOptions) {
    this.#forerun = forerun;
    this.#options = options;
  }

  async take(action: Action): Promise<Reply> {
    const fill = await this.#act(action);
    return { fill, view: await this.#view() };
  }

  /** Each is told once. */
  notify(text: string): void {
    if (this.#told.has(text)) return;
    this.#told.add(text);
    this.#notices.push(printable(text));
  }

  cleared(): void {
    this.#cleared = true;
    this.redraw();
  }

  restore(step: string): void {
    this.#unsent = step;
    this.redraw();
  }

  redraw(): void {
    this.#redrawing ??= setImmediate(() => {
      this.#redrawing = undefined;
      this.#view().then(this.#options.publish, () => {});
    });
  }

  async #act(action: Action): Promise<Fill | undefined> {
    const { input } = this.#forerun;
    const panel = this.#panel;
    switch (action.type) {
      case "accept":
      case "add":
      case "hold":
      case "reword":
      case "edit":
      case "cycle":
      case "dismiss": {
        const fill = perform(action, input);
        if (fill?.send) this.#panel = undefined;
        return fill;
      }
      case "command":
        this.#show(await this.#options.commands.run(action.argument));
        break;
      case "confirm":
        this.#panel = undefined;
        if (panel?.type === "question") this.#show(await panel.confirm());
        break;
      case "typed":
        if (panel?.type === "question" && action.text !== "") this.#panel = undefined;
        input.type(action.text);
        break;
      case "restored": {
        const text = this.#unsent;
        this.#unsent = undefined;
        return text === undefined ? undefined : { text: withUnsent(text, input.typed), send: false };
      }
      case "resized":
        this.#columns = action.columns;
        break;
      case "preview":
        this.#panel = { type: "preview" };
        break;
      case "close":
        this.#panel = undefined;
        break;
    }
    return undefined;
  }

  #show(reply: CommandReply | undefined): void {
    if (reply?.type === "notice") this.#notices.push(reply.text);
    else if (reply) this.#panel = reply;
    // The terminal stops waiting for a slow command's reply.
    this.redraw();
  }

  async #view(): Promise<View> {
    const forerun = this.#forerun;
    const panel = await this.#panelView();
    const { ghost, wording, addition, confirming } = forerun.input;
    const suggestion = { ghost, wording, addition, confirming, status: forerun.status(this.#columns) };
    const cleared = this.#cleared;
    this.#cleared = false;
    return {
      sessionID: this.#options.sessionID,
      serial: performance.timeOrigin + performance.now(),
      // Tab answers an open question, so it must not seem to mean anything else.
      ...(!panel?.asks && suggestion),
      cleared,
      unsent: this.#unsent,
      canPreview: forerun.canPreview,
      panel,
      notices: this.#notices.splice(0),
      ...this.#options.extras(),
    };
  }

  async #panelView(): Promise<View["panel"]> {
    const lines = this.#panel?.type === "preview" ? await this.#forerun.preview() : undefined;
    if (this.#panel?.type === "preview" && !this.#forerun.canPreview) this.#panel = undefined;
    const panel = this.#panel;
    if (panel?.type === "question")
      return { title: `${panel.title} · Tab yes`, lines: panel.lines, asks: true };
    return panel?.type === "preview" ? lines && { title: PREVIEW_TITLE, lines } : panel;
  }
}
