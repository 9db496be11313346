import type { ModelAnswer, ModelRequest, ToolCall, ToolResult, Usage } from "../base/host.ts";
import { clipped, printable } from "../base/printable.ts";
import type { Attempt, Pipelined } from "../engine/attempt.ts";
import { type Accepted, inject } from "../engine/inject.ts";
import { type RequestShape, sameCall } from "../engine/match.ts";
import type { AnswerOptions, Replay } from "../engine/replay.ts";
import type { ToolStep } from "../engine/step.ts";
import type { Conversation, Offer } from "./offer.ts";
import { callLabel } from "./screen/command-label.ts";

const PROGRESS_MS = 200;

export type LiveCall<Message, Config> =
  { request: ModelRequest<Message, Config>; usage?: Usage; ms?: number } | { error: unknown };

/** One of the host's turns, from the submit on: scores the offer before it, and serves its speculation if any. */
export class Turn<Message, Config> {
  readonly #conversation: Conversation<Message, Config>;
  readonly #prompt: string;
  readonly #attempt: Attempt<Message, Config> | undefined;
  readonly #replay: Replay<Message> | undefined;
  #onOutput: ((text: string) => void) | undefined;

  constructor(
    conversation: Conversation<Message, Config>,
    prompt: string,
    offer: Offer<Message, Config> | undefined,
  ) {
    const { ledger, throttle, mention } = conversation;
    this.#conversation = conversation;
    this.#prompt = prompt;
    this.#attempt = offer?.attemptFor(prompt);
    this.#replay = this.#attempt?.replay(throttle.patienceMs);
    void this.#replay?.ended.then((end) => ledger.emit({ type: "replayed", prompt, ...end }));
    if (offer?.shown) {
      // People often agree and add a condition, which shows that the guess was good although no work is served.
      const typed = `${prompt.toLowerCase()} `;
      const hit =
        offer.tabbed ||
        offer.candidates.some(
          ({ text }) => typed.startsWith(text.toLowerCase()) && !/^[a-z\d]/.test(typed.slice(text.length)),
        );
      throttle.answered(hit);
      if (offer.candidates.some(({ text }) => text === prompt)) ledger.count({ accepts: 1 });
      ledger.emit({ type: "submitted", prompt, hit });
    }
    if (!offer?.tabbed) ledger.history.addPrompt(prompt);
    mention(prompt);
    if (this.#joined) conversation.clock.after(PROGRESS_MS, () => this.#showProgress());
  }

  /** `foreseen` is the conversation as the last turn left it, given with this turn's first request. */
  async answer(
    request: ModelRequest<Message, Config>,
    foreseen: RequestShape<Message> | undefined,
    options?: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined> {
    const { throttle } = this.#conversation;
    const answer = await this.#replay?.answer(request, options);
    if (answer?.usage) throttle.usedCall(answer.usage);
    if (foreseen)
      throttle.turnBegan(
        answer !== undefined || !foreseen.difference({ ...request, history: request.history.slice(0, -1) }),
      );
    return answer;
  }

  async retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined> {
    const joined = this.#joined;
    if (joined && sameCall(joined.call, call)) this.#onOutput = onOutput;
    return this.#replay?.retire(call, signal);
  }

  inject(
    current: ModelRequest<Message, Config> | undefined,
    signal: AbortSignal | undefined,
  ): Promise<Accepted<Message>> {
    if (this.#attempt) return this.#attempt.inject(this.#replay, current, signal);
    const base = { model: "", generationConfig: undefined, history: [] };
    return inject(undefined, { base, prompt: this.#prompt, access: this.#conversation.host.messages });
  }

  /** The guess that was made ahead, if the turn ended just as its speculation did. */
  pipelined(conversation: ModelRequest<Message, Config>): Pipelined | undefined {
    const attempt = this.#attempt;
    const served = attempt?.run.trace.every((step) => step.retired);
    return attempt?.next && served && !attempt.run.shape.difference(conversation) ? attempt.next : undefined;
  }

  /** Says what the turn is waiting for, since earlier changes are held back until it ends. */
  status(width: number): string | undefined {
    const joined = this.#joined;
    if (!joined) return undefined;
    const printed = printable(
      joined
        .output()
        .trimEnd()
        .split(/[\r\n]/)
        .at(-1) ?? "",
    ).trim();
    return clipped(
      `finishing ${callLabel(joined.call)}${printed ? ` · ${printed}` : ", which began ahead"}`,
      width,
    );
  }

  drop(reason: string): void {
    this.#replay?.end(reason);
  }

  async finish(keepPipelined: boolean): Promise<void> {
    if (keepPipelined) await this.#attempt?.tidied();
    else await this.abandon("the turn ended early");
  }

  async abandon(reason: string): Promise<void> {
    await this.#attempt?.close(reason);
  }

  get #joined(): ToolStep | undefined {
    const last = this.#replay && this.#attempt?.run.trace.at(-1);
    return last?.kind === "tool" && last.progress.state === "running" ? last : undefined;
  }

  #showProgress(): void {
    const { clock, ledger } = this.#conversation;
    const output = this.#joined?.output();
    if (output === undefined) return;
    if (output) this.#onOutput?.(output);
    ledger.emit({ type: "redraw" });
    clock.after(PROGRESS_MS, () => this.#showProgress());
  }
}
