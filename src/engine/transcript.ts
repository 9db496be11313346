import type { MessageAccess, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { RequestShape, sameCall } from "./match.ts";
import { saidIn } from "./said.ts";
import type { CallResult, Seed } from "./seed.ts";

/** A seed's conversation, with what a speculation has added to it. */
export class Transcript<Message, Config> {
  /** What a request must look like to follow on from here. */
  shape: RequestShape<Message>;
  readonly #access: MessageAccess<Message>;
  readonly #conversation: ModelRequest<Message, Config>;
  /** The prompt, and each answer with its results once they are all there. */
  readonly #added: Message[] = [];
  /** The calls of the last answer, each with its result once that is known. */
  #calls: { call: ToolCall; result?: ToolResult }[] = [];

  constructor(
    { conversation, prompt, results, shape }: Seed<Message, Config>,
    access: MessageAccess<Message>,
  ) {
    const { model, generationConfig, history } = conversation;
    this.#access = access;
    this.#conversation = { model, generationConfig, history: [...history] };
    this.shape = shape ?? RequestShape.of(conversation, access);
    if (results) this.#expect(history.at(-1), results);
    else this.#add([access.user(prompt)]);
  }

  /** The conversation as it would stand, under the model that the host will ask. */
  get request(): ModelRequest<Message, Config> {
    return { ...this.#conversation, history: [...this.#conversation.history, ...this.#added] };
  }

  /** The first call of the last answer that has no result. */
  get nextCall(): ToolCall | undefined {
    return this.#calls.find(({ result }) => !result)?.call;
  }

  /** Whether the last answer made a call. One that makes none ends the turn. */
  get hasCalls(): boolean {
    return this.#calls.length > 0;
  }

  /** How many messages will have been added after the next step. */
  get lengthAfterStep(): number {
    const { nextCall: call } = this;
    const more = call
      ? this.#access.toolResults([...this.#results, { call, result: { text: "" } }]).length
      : 1;
    return this.#added.length + more;
  }

  addAnswer(message: Message): void {
    this.#add([message]);
    this.#expect(message, []);
  }

  addResult(call: ToolCall, result: ToolResult): void {
    for (const each of this.#calls) if (each.call === call) each.result = result;
    if (!this.nextCall) this.#add(this.#access.toolResults(this.#results));
  }

  get #results(): CallResult[] {
    return this.#calls.flatMap(({ call, result }) => (result ? { call, result } : []));
  }

  #expect(answer: Message | undefined, known: readonly CallResult[]): void {
    this.#calls = saidIn(answer, this.#access).calls.map((call) => ({
      call,
      result: known.find((it) => sameCall(it.call, call))?.result,
    }));
  }

  #add(messages: Message[]): void {
    this.#added.push(...messages);
    this.shape = this.shape.plus(messages);
  }
}
