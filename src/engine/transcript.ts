import type { MessageAccess, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { RequestShape, sameCall } from "./match.ts";
import { saidIn } from "./said.ts";
import type { CallResult, Seed } from "./seed.ts";
import type { Step } from "./step.ts";

/** A seed's conversation, with what a speculation has added to it. */
export class Transcript<Message, Config> {
  /** What a request must look like to follow on from here. */
  shape: RequestShape<Message>;
  readonly #access: MessageAccess<Message>;
  readonly #seed: Seed<Message, Config> & { shape: RequestShape<Message> };
  /** The prompt, and each answer with its results once they are all there. */
  #added: Message[] = [];
  /** The calls of the last answer, each with its result once that is known. Undefined before the first answer. */
  #calls: { call: ToolCall; result?: ToolResult }[] | undefined;
  #endedBefore: CallResult[] = [];

  constructor(seed: Seed<Message, Config>, access: MessageAccess<Message>) {
    const { model, generationConfig, history } = seed.conversation;
    this.#access = access;
    this.shape = seed.shape ?? RequestShape.of(seed.conversation, access);
    this.#seed = {
      ...seed,
      conversation: { model, generationConfig, history: [...history] },
      shape: this.shape,
    };
    this.rebuild([]);
  }

  /** The conversation as it would stand, under the model that the host will ask. */
  get request(): ModelRequest<Message, Config> {
    const { conversation } = this.#seed;
    return { ...conversation, history: [...conversation.history, ...this.#added] };
  }

  /** The first call of the last answer that has no result. */
  get nextCall(): ToolCall | undefined {
    return this.#calls?.find(({ result }) => !result)?.call;
  }

  /** An answer that makes no call ends the turn. */
  get isComplete(): boolean {
    return this.#calls?.length === 0;
  }

  /** The calls that have a result so far, in order. Those of the seed's last answer count. */
  get ended(): CallResult[] {
    return [...this.#endedBefore, ...this.#results];
  }

  /** How many messages will have been added after the next step. */
  get lengthAfterStep(): number {
    const { nextCall: call } = this;
    const more = call
      ? this.#access.toolResults([...this.#results, { call, result: { text: "" } }]).length
      : 1;
    return this.#added.length + more;
  }

  /** Starts again from the seed, with these steps. */
  rebuild(steps: readonly Step<Message>[]): void {
    const { conversation, prompt, results, shape } = this.#seed;
    this.shape = shape;
    this.#added = [];
    this.#calls = undefined;
    this.#endedBefore = [];
    if (results) this.#expect(conversation.history.at(-1), results);
    else this.#append([this.#access.user(prompt)]);
    for (const step of steps) this.add(step);
  }

  /** Adds a step's answer or result, if it has one. A tool step is always that of `nextCall`. */
  add(step: Step<Message>): void {
    if (step.kind === "model" && step.value) {
      this.#append([step.value.answer.message]);
      this.#expect(step.value.answer.message, []);
    } else if (step.kind === "tool" && step.value) {
      const open = this.#calls?.find(({ result }) => !result);
      if (open) open.result = step.value.result;
      if (!this.nextCall) this.#append(this.#access.toolResults(this.#results));
    }
  }

  get #results(): CallResult[] {
    return (this.#calls ?? []).flatMap(({ call, result }) => (result ? { call, result } : []));
  }

  #expect(answer: Message | undefined, known: readonly CallResult[]): void {
    this.#endedBefore = this.ended;
    this.#calls = saidIn(answer, this.#access).calls.map((call) => ({
      call,
      result: known.find((it) => sameCall(it.call, call))?.result,
    }));
  }

  #append(messages: Message[]): void {
    this.#added.push(...messages);
    this.shape = this.shape.plus(messages);
  }
}
