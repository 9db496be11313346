import { contentText, type Message } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Forerun, MessageAccess, ToolCall, ToolResult } from "../../../index.ts";
import { callsIn } from "../../calls-in.ts";
import type { PiConfig, PiRequest } from "../model/forks.ts";
import { linesWidget } from "../screen/lines-widget.ts";
import type { Hooks } from "./hooks.ts";

const WIDGET = "forerun-effect";
/** The rows that a permission dialog and the footer are left. */
const ROWS_AROUND = 18;
const [MIN_ROWS, MAX_ROWS] = [6, 20];

export interface ApprovalsOptions {
  forerun: Forerun<Message, PiConfig>;
  hooks: Hooks;
  messages: MessageAccess<Message>;
  /** pi's last request with its answer appended. Undefined where nothing may run ahead of it. */
  conversation(): PiRequest | undefined;
  /** The terminal's height. */
  rows(): number;
}

/** pi has no approval prompt of its own. One is a dialog that opens while a call is at the `tool_call` hooks. */
export class Approvals {
  readonly #ctx: ExtensionContext;
  readonly #options: ApprovalsOptions;
  /** Of the last answer's calls, those that have ended. */
  #results: { call: ToolCall; result: ToolResult }[] = [];
  /** The call whose dialog is open. */
  #asked: ToolCall | undefined;
  #shown: string | undefined;

  /** Make it before the listeners that tell `hooks` of a call's end, which then forgets the call. */
  constructor(pi: ExtensionAPI, ctx: ExtensionContext, options: ApprovalsOptions) {
    [this.#ctx, this.#options] = [ctx, options];
    const { forerun, hooks } = options;
    pi.on("turn_start", () => {
      this.#results = [];
    });
    pi.on("ui_prompt_start", () => {
      const [conversation, call] = [options.conversation(), this.#callWith(hooks.waiting)];
      this.#asked = call;
      if (conversation && call) void forerun.asking({ conversation, call, results: [...this.#results] });
    });
    pi.on("ui_prompt_end", () => {
      this.#asked = undefined;
      this.redraw();
    });
    pi.on("tool_execution_end", ({ toolCallId, result, isError }) => {
      const call = this.#callWith(toolCallId);
      if (!call) return;
      this.#results.push({ call, result: { text: contentText(result.content), isError, data: result } });
      if (hooks.waiting === toolCallId) forerun.refused(call);
    });
  }

  redraw(): void {
    const { forerun, rows } = this.#options;
    const room = Math.min(MAX_ROWS, Math.max(MIN_ROWS, rows() - ROWS_AROUND));
    const lines = this.#asked && forerun.effect(this.#asked, room);
    const shown = lines && JSON.stringify(lines);
    if (shown !== this.#shown) this.#ctx.ui.setWidget(WIDGET, lines && linesWidget(() => lines));
    this.#shown = shown;
  }

  #callWith(id: string | undefined): ToolCall | undefined {
    const answer = id === undefined ? undefined : this.#options.conversation()?.history.at(-1);
    return callsIn(answer, this.#options.messages).find((call) => call.id === id);
  }
}
