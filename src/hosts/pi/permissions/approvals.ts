import { contentText, type Message } from "@earendil-works/pi-ai";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Assumed } from "../../../conversation/question.ts";
import { saidIn } from "../../../engine/said.ts";
import type { Forerun, MessageAccess, PreviewLine, ToolCall, ToolResult } from "../../../index.ts";

import type { PiConfig, PiRequest } from "../model/forks.ts";
import { linesWidget, wrappedLine } from "../screen/lines-widget.ts";
import type { Hooks } from "./hooks.ts";

const WIDGET = "forerun-effect";
/** The rows that a permission dialog and the footer are left. */
const ROWS_AROUND = 18;
const MIN_ROWS = 6;
const MAX_ROWS = 20;

export interface ApprovalsOptions {
  forerun: Forerun<Message, PiConfig>;
  hooks: Hooks;
  messages: MessageAccess<Message>;
  /** pi's last request with its answer appended, or why nothing may run ahead of it. */
  conversation(): PiRequest | string;
  /** Whether the settings let a call run ahead of its question. */
  isOn(): boolean;
  size(): { columns: number; rows: number };
}

/** pi has no approval prompt of its own. One is a dialog that opens while a call is at the `tool_call` hooks. */
export class Approvals {
  readonly #ctx: ExtensionContext;
  readonly #options: ApprovalsOptions;
  /** Of the last answer's calls, those that have ended. */
  #results: { call: ToolCall; result: ToolResult }[] = [];
  /** The call whose dialog is open, or why it is not run ahead. */
  #asked: ToolCall | string | undefined;
  #shown: string | undefined;

  /** Make it before the listeners that tell `hooks` of a call's end, which then forgets the call. */
  constructor(pi: ExtensionAPI, ctx: ExtensionContext, options: ApprovalsOptions) {
    this.#ctx = ctx;
    this.#options = options;
    const { forerun, hooks } = options;
    pi.on("turn_start", () => {
      this.#results = [];
    });
    pi.on("ui_prompt_start", () => {
      if (hooks.waiting !== undefined) this.#asked = this.#ask(hooks.waiting);
      this.redraw();
    });
    pi.on("ui_prompt_end", () => this.closed());
    pi.on("tool_execution_end", ({ toolCallId, result, isError }) => {
      const call = this.#callWith(toolCallId);
      if (!call) return;
      this.#results.push({
        call,
        result: { text: contentText(result.content ?? []), isError, data: result },
      });
      if (hooks.waiting === toolCallId) forerun.refused(call);
    });
  }

  /** A tool is about to ask the user to choose. */
  choosing(id: string, assumed: Assumed | undefined): void {
    this.#asked = assumed && this.#ask(id, assumed);
    this.redraw();
  }

  closed(): void {
    this.#asked = undefined;
    this.redraw();
  }

  redraw(): void {
    const lines = this.#lines();
    const shown = lines && JSON.stringify(lines);
    if (shown !== this.#shown) this.#ctx.ui.setWidget(WIDGET, lines && linesWidget(() => lines));
    this.#shown = shown;
  }

  #ask(id: string, assumed?: Assumed): ToolCall | string {
    const conversation = this.#options.conversation();
    if (typeof conversation === "string") return conversation;
    const call = this.#callWith(id);
    if (!call) return "another tool makes this call";
    void this.#options.forerun.asking({ conversation, call, results: [...this.#results], assumed });
    return call;
  }

  #lines(): PreviewLine[] | undefined {
    const asked = this.#asked;
    if (asked === undefined || !this.#options.isOn()) return undefined;
    if (typeof asked === "string") return [{ tone: "faint", text: `Not run ahead: ${asked}` }];
    const { rows, columns } = this.#options.size();
    const room = Math.min(MAX_ROWS, Math.max(MIN_ROWS, rows - ROWS_AROUND));
    const lines = this.#options.forerun.effect(asked, room);
    if (!lines) return [{ tone: "faint", text: "Not run ahead: its work was dropped" }];
    // The first line and the warnings under it are wrapped. Output and diffs are cut at the screen's edge.
    const details = lines.findIndex(({ tone }, at) => at > 0 && tone !== "removed");
    return lines.flatMap((line, at) => (details < 0 || at < details ? wrappedLine(line, columns - 2) : line));
  }

  #callWith(id: string): ToolCall | undefined {
    const conversation = this.#options.conversation();
    const answer = typeof conversation === "string" ? undefined : conversation.history.at(-1);
    return saidIn(answer, this.#options.messages).calls.find((call) => call.id === id);
  }
}
