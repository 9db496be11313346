import { randomUUID } from "node:crypto";
import { Boundary } from "../../base/boundary.ts";
import type { ModelAnswer, ModelCallOptions } from "../../base/host.ts";
import { saidIn } from "../../engine/said.ts";
import { ForkPolicy } from "../kit/fork-policy.ts";
import { planned } from "../wire/forks.ts";
import { anthropic } from "../wire/formats/anthropic.ts";
import { type Json, number } from "../wire/json.ts";
import { readMessages, wireMessages } from "../wire/messages.ts";
import { anthropicUsage } from "../wire/usage.ts";
import type { Call, Forked, Reply } from "./mod/protocol.ts";
import { answerOf, type Message, type Request } from "./request.ts";

/** Has the mod do something in Claude Code. Rejects when the signal aborts. */
export type CallMod = <Value>(call: Call, signal?: AbortSignal) => Promise<Value>;

const NO_VERDICT = "in this mode an answer with calls needs the server's safety verdict, which a fork lacks";

/** One loop's background calls, which Claude Code makes with its own client and login. */
export class Forks {
  readonly #loop: string;
  readonly #callMod: CallMod;
  readonly #policy = new ForkPolicy(wireMessages);
  readonly #withheld = new WeakSet<Message>();
  #stop = new AbortController();

  constructor(loop: string, callMod: CallMod) {
    this.#loop = loop;
    this.#callMod = callMod;
  }

  /** Fails the calls that are under way. */
  abort(): void {
    this.#stop.abort();
    this.#stop = new AbortController();
  }

  /** A speculation's one chunk is the reply that serves its answer. */
  async call(request: Request, options: ModelCallOptions, cwd: string): Promise<ModelAnswer<Message>> {
    const { model, generationConfig: setup, history } = request;
    const lastAnswer = history.findLast(({ role }) => role === "assistant");
    const unsure = history.at(-1)?.unsure ?? (lastAnswer && this.#withheld.has(lastAnswer) && NO_VERDICT);
    if (unsure) throw new Boundary(unsure);
    const plan = this.#policy.plan(request, options, { remoteTool: anthropic.remoteTool(setup.body) });
    const entries = history.flatMap((message) => message.entries);
    const messages = readMessages(anthropic, entries, {});
    const sent = options.light ? this.#policy.forFastModel(messages, 0, options) : messages;
    const body = planned(anthropic, setup.body, sent, plan);
    const forked = await this.#callMod<Forked>(
      { type: "fork", loop: this.#loop, body, ...(options.light ? { model } : { betas: setup.betas }) },
      AbortSignal.any([options.signal, this.#stop.signal]),
    );
    const { usage, reason, status } = forked;
    // A model that has no guess may say nothing.
    const content = reason === "empty-reply" && options.purpose === "suggestion" ? [] : forked.content;
    const counted = usage && anthropicUsage(usage);
    if (counted?.input) options.onUsage?.(counted);
    if (!content || !usage) {
      this.#policy.failed(model, plan, status ?? undefined);
      throw Object.assign(new Error([reason, status].filter(Boolean).join(" ")), { status });
    }
    const message = answerOf(content, usage, cwd);
    const { text, calls } = saidIn(message, wireMessages);
    // A fork's result has no reason for its end.
    const cut = (number(usage.output_tokens) ?? 0) >= Number(body.max_tokens);
    this.#policy.answered(model, {
      text,
      cut,
      reasoned: message.parts.some((it) => it.type === "reasoning"),
    });
    if (cut && options.purpose === "speculation") throw new Boundary("the answer reached its limit");
    const withheld = setup.wantsVerdicts && calls.length > 0 ? NO_VERDICT : undefined;
    if (withheld) this.#withheld.add(message);
    else options.onChunk({ stream: streamOf(model, content), usage } satisfies Reply["answer"]);
    return { message, usage: counted, withheld };
  }
}

/** It states no usage, since Claude Code has counted the fork already. */
function streamOf(model: string, content: readonly Json[]): string {
  const usage = { input_tokens: 0, output_tokens: 0 };
  const id = `msg_${randomUUID().replaceAll("-", "")}`;
  const stop_reason = content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
  const message = { id, type: "message", role: "assistant", model, content: [], stop_reason: null, usage };
  const events = [
    { type: "message_start", message: { ...message, stop_sequence: null } },
    ...content.flatMap((block, index) => {
      const [start, ...deltas] = piecesOf(block);
      return [
        { type: "content_block_start", index, content_block: { ...block, ...start } },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ];
    }),
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage },
    { type: "message_stop" },
  ];
  return events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
}

/** The fields that a streamed block starts without, then the deltas that fill them. */
function piecesOf({ type, text, thinking, signature, input }: Json): Json[] {
  if (type === "text") return [{ text: "" }, { type: "text_delta", text }];
  if (type === "tool_use")
    return [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(input) }];
  if (type !== "thinking") return [];
  return [
    { thinking: "", signature: "" },
    { type: "thinking_delta", thinking },
    { type: "signature_delta", signature },
  ];
}
