import type { Accepted, Forerun, Host, ToolCall, ToolResult } from "../../../src/index.ts";
import type { Case } from "./cases.ts";
import { type Message, type Model, messages, PROMPT, type Request, type Script } from "./model.ts";
import type { Place } from "./project.ts";
import { toolbox } from "./tools.ts";

export interface Replaying {
  forerun?: Forerun<Message, Script>;
  siblings?: Case["siblings"];
  beforeAnswer?(round: number): void;
}

/** A small coding agent: its own loop, and the host that it gives to forerun. */
export class Agent {
  readonly host: Host<Message, Script>;
  /** What it did not have to do live. */
  readonly served = { answers: 0, calls: [] as ToolCall[] };
  /** Called before each call that it runs live. */
  beforeLiveCall = () => {};
  readonly #model: Model;
  readonly #base: Request;
  readonly #live: (call: ToolCall) => Promise<ToolResult>;

  constructor(model: Model, place: Place, base: Request, pause?: () => Promise<void>) {
    const { tools, live } = toolbox(place, pause);
    this.host = {
      cwd: place.root,
      tools,
      messages,
      callModel: (request, { signal }) => model.ask(request, signal),
    };
    this.#model = model;
    this.#base = base;
    this.#live = live;
  }

  /** Plays a turn to its end from the messages so far, and returns all of its messages. */
  async play(replaying: Replaying = {}, turn: Message[] = [messages.user(PROMPT)]): Promise<Message[]> {
    for (let round = 0; ; round++) {
      replaying.beforeAnswer?.(round);
      const request = { ...this.#base, history: [...this.#base.history, ...turn] };
      const recorded = await replaying.forerun?.answer(request);
      if (recorded) this.served.answers++;
      const { message } = recorded ?? (await this.#model.ask(request));
      turn.push(message);
      if (message.role !== "assistant" || message.calls.length === 0) return turn;
      turn.push(...messages.toolResults(await this.#run(message.calls, replaying)));
    }
  }

  /** Takes an injected turn, and does live what is left of it. */
  async finish(accepted: Accepted<Message>): Promise<Message[]> {
    const answers = accepted.messages.filter((message) => message.role === "assistant");
    const calls = answers.flatMap((answer) => answer.calls);
    this.served.answers += answers.length;
    this.served.calls.push(...calls.slice(0, calls.length - accepted.pendingCalls.length));
    if (accepted.completed) return accepted.messages;
    const results = await this.#run(accepted.pendingCalls, {});
    return this.play({}, accepted.resume(results.map(({ result }) => result)));
  }

  async #run(calls: ToolCall[], { forerun, siblings = "in turn" }: Replaying) {
    // Calls with no id are told apart only by their order.
    const arriving = siblings === "reversed" && calls[0]?.id ? calls.toReversed() : calls;
    const started = new Map(
      siblings === "in turn" ? [] : arriving.map((call) => [call, forerun?.retire(call)]),
    );
    const results = [];
    for (const call of calls) {
      const recorded = await (started.get(call) ?? forerun?.retire(call));
      if (recorded) this.served.calls.push(call);
      else this.beforeLiveCall();
      results.push({ call, result: recorded ?? (await this.#live(call)) });
    }
    return results;
  }
}
