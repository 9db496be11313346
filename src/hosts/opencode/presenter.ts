import { printable } from "../../base/printable.ts";
import type { Forerun } from "../../conversation/forerun.ts";
import type { CommandReply, Commands } from "../kit/commands.ts";
import { perform } from "../kit/keys.ts";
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
  #panel: View["panel"] | "preview";
  #confirm: (() => Promise<CommandReply>) | undefined;
  #columns = 80;
  #cleared = false;
  #redrawing: NodeJS.Immediate | undefined;

  constructor(forerun: Forerun<WireMessage, WireConfig>, options: PresenterOptions) {
    this.#forerun = forerun;
    this.#options = options;
  }

  async take(action: Action): Promise<Reply> {
    const reply = await this.#act(action);
    return { ...reply, view: await this.#view() };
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

  redraw(): void {
    this.#redrawing ??= setImmediate(() => {
      this.#redrawing = undefined;
      this.#view().then(this.#options.publish, () => {});
    });
  }

  async #act(action: Action): Promise<Reply | undefined> {
    const forerun = this.#forerun;
    switch (action.type) {
      case "accept":
      case "reword":
      case "edit":
      case "cycle":
      case "dismiss": {
        const fill = perform(action, forerun.input);
        if (fill?.send) this.#panel = undefined;
        return { fill };
      }
      case "command":
        return this.#show(await this.#options.commands.run(action.argument));
      case "confirm":
        return this.#show(await this.#confirmed());
      case "typed":
        forerun.input.type(action.text);
        break;
      case "resized":
        this.#columns = action.columns;
        break;
      case "preview":
        this.#panel = "preview";
        break;
      case "close":
        this.#panel = undefined;
        break;
    }
    return undefined;
  }

  #confirmed(): Promise<CommandReply> | undefined {
    const confirm = this.#confirm;
    this.#confirm = undefined;
    return confirm?.();
  }

  #show(reply: CommandReply | undefined): Reply | undefined {
    if (reply?.type === "notice") this.#notices.push(reply.text);
    if (reply?.type === "preview") this.#panel = "preview";
    if (reply?.type === "lines") this.#panel = reply;
    if (reply?.type !== "question") return undefined;
    this.#confirm = () => reply.confirm();
    return { question: { title: reply.title, message: reply.lines.map(({ text }) => text).join("\n") } };
  }

  async #view(): Promise<View> {
    const forerun = this.#forerun;
    const lines = this.#panel === "preview" ? await forerun.preview() : undefined;
    if (this.#panel === "preview" && !forerun.canPreview) this.#panel = undefined;
    const { ghost, wording, confirming } = forerun.input;
    const cleared = this.#cleared;
    this.#cleared = false;
    return {
      sessionID: this.#options.sessionID,
      serial: performance.timeOrigin + performance.now(),
      ghost,
      wording,
      confirming,
      cleared,
      canPreview: forerun.canPreview,
      status: forerun.status(this.#columns),
      panel: this.#panel === "preview" ? lines && { title: PREVIEW_TITLE, lines } : this.#panel,
      notices: this.#notices.splice(0),
      ...this.#options.extras(),
    };
  }
}
