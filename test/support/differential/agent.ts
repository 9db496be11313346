import type { Accepted, Forerun, Host, ToolCall, ToolResult } from "../../../src/index.ts";
import type { Case } from "./kinds.ts";
import { type Message, type Model, messages, PROMPT, REFUSAL, type Request, type Script } from "./model.ts";
import type { Place } from "./project.ts";
import { toolbox } from "./tools.ts";
import { editedCall, type User } from "./user.ts";

export interface Replaying {
  forerun?: Forerun<Message, Script>;
  siblings?: Case["siblings"];
  /** With a user, the host asks before some calls. */
  user?: User;
  /** Whether siblings retire one by one, however they arrive. */
  oneByOne?: boolean;
  beforeAnswer?(round: number): void;
}

/** A small coding agent: its own loop, and the host that it gives to forerun. */
export class Agent {
  readonly host: Host<Message, Script>;
  /** What it did not have to do live. */
  readonly served = { answers: 0, calls: [] as ToolCall[] };
  /** The calls that it ran itself. */
  readonly ranLive: ToolCall[] = [];
  /** The state of its `note` tool. */
  readonly notes: string[];
  /** Called before each call that it runs live. */
  beforeLiveCall = (_: ToolCall) => {};
  /** Called for each answer, and each call, that it is served. */
  onServed = (_?: ToolCall) => {};
  readonly #model: Model;
  readonly #base: Request;
  readonly #live: (call: ToolCall) => Promise<ToolResult>;

  constructor(model: Model, place: Place, base: Request, pause?: () => Promise<void>) {
    const { tools, notes, live } = toolbox(place, pause);
    this.notes = notes;
    this.host = {
      cwd: place.root,
      tools,
      messages,
      reportsRuns: true,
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
      if (recorded) this.onServed();
      const { message } = recorded ?? (await this.#model.ask(request));
      turn.push(message);
      if (message.role !== "assistant" || message.calls.length === 0) return turn;
      const conversation = { ...request, history: [...request.history, message] };
      const results = await (replaying.user
        ? this.#runAsking(message.calls, replaying, conversation)
        : this.#run(message.calls, replaying));
      if (!results) {
        replaying.forerun?.turnEnded(undefined);
        return turn;
      }
      turn.push(...messages.toolResults(results));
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

  async #run(calls: ToolCall[], { forerun, siblings = "in turn", oneByOne }: Replaying) {
    // Calls with no id are told apart only by their order.
    const arriving = siblings === "reversed" && calls[0]?.id ? calls.toReversed() : calls;
    const started = new Map(
      siblings === "in turn" || oneByOne ? [] : arriving.map((call) => [call, forerun?.retire(call)]),
    );
    const results = [];
    for (const call of calls)
      results.push({ call, result: await this.#execute(call, forerun, started.get(call)) });
    return results;
  }

  /** Asks about each call just before it runs, or, as pi does, about all siblings first. Undefined if interrupted. */
  async #runAsking(calls: ToolCall[], { forerun, siblings, user }: Replaying, conversation: Request) {
    const results = new Map<ToolCall, ToolResult>();
    const ended = () =>
      calls.flatMap((call) => (results.has(call) ? { call, result: results.get(call) as ToolResult } : []));
    for (const batch of siblings === "in turn" ? calls.map((call) => [call]) : [calls]) {
      const allowed = new Map<ToolCall, ToolCall>();
      for (const call of batch) {
        const open = () => forerun?.asking({ conversation, call, results: ended() });
        const says = user?.isAskedAbout(call) ? await user.answer(call, open) : "yes";
        if (says === "interrupt") return undefined;
        if (says === "no") {
          forerun?.refused(call);
          results.set(call, { text: REFUSAL, isError: true });
        } else allowed.set(call, says === "edited" ? editedCall(call) : call);
      }
      for (const [call, ran] of allowed) results.set(call, await this.#execute(ran, forerun));
    }
    return ended();
  }

  async #execute(call: ToolCall, forerun: Replaying["forerun"], retiring = forerun?.retire(call)) {
    const recorded = await retiring;
    if (!recorded) {
      this.beforeLiveCall(call);
      this.ranLive.push(call);
      const result = await this.#live(call);
      await forerun?.ran(call);
      return result;
    }
    this.served.calls.push(call);
    this.onServed(call);
    return recorded;
  }
}
