import { setTimeout as sleep } from "node:timers/promises";
import { Forerun, type ForerunEvent, type Host, type TurnEnd } from "../../index.ts";
import { callsIn } from "../calls-in.ts";
import {
  recordedResponse,
  type WireConfig,
  WireForks,
  type WireMessage,
  type WireRequest,
  watchAnswer,
  wireMessages,
} from "../wire/index.ts";
import type { Execute, ModelCall, ServerApi } from "./api.ts";
import { BetweenTurns } from "./between-turns.ts";
import { Desk } from "./desk.ts";
import { Facts } from "./facts.ts";
import { HEARTBEAT_MS, type View } from "./link.ts";
import { priced, wireRequestOf } from "./models.ts";
import type { Gate } from "./permissions/gate.ts";
import { whyUnreadable } from "./permissions/rules.ts";
import type { Rebuilder } from "./rebuilder.ts";
import { settingsFiles } from "./settings.ts";
import { SettingsInForce, UNATTENDED } from "./settings-in-force.ts";
import { AheadTools } from "./tools/ahead.ts";
import { Round, ToolService } from "./tools/serve.ts";

export interface Shared {
  api: ServerApi;
  gate: Gate;
  rebuilder: Rebuilder;
  real: ReadonlyMap<string, Execute>;
  /** The advice that the user has had, in any conversation. */
  advised: Set<string>;
  publish(view: View): void;
}

/** Why forerun cannot see a model call: for the log, and in words to show the user once. */
export interface Unseen {
  reason: string;
  advice: string;
}

/** One of OpenCode's own model calls, between its request and its response. */
interface Exchange {
  request: WireRequest;
  /** What OpenCode sends, unless a later plugin replaces it. */
  sent: Request;
  recorded?: Response;
  startedAt: number;
}

/** One OpenCode session: turns its hooks and events into calls on the coordinator. */
export class Conversation {
  readonly desk: Desk;
  readonly tools: ToolService;
  readonly between: BetweenTurns;
  readonly #id: string;
  readonly #shared: Shared;
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #facts: Facts;
  readonly #settings: SettingsInForce;
  #request: WireRequest | undefined;
  #exchange: Exchange | undefined;
  #withhold: string | undefined;
  #advice: string | undefined;
  #running = false;

  static async open(id: string, shared: Shared): Promise<Conversation> {
    const conversation = new Conversation(id, shared);
    const forerun = conversation.#forerun;
    const [figures] = await Promise.all([
      shared.api.storage.get(id),
      conversation.#settings.load(),
      forerun.ready,
    ]);
    forerun.reset(figures);
    const { desk } = conversation;
    desk.firstAttended
      .then(() => forerun.introduce())
      .then((line) => line && desk.notify(line))
      .catch((error: unknown) => desk.failed(error));
    return conversation;
  }

  private constructor(id: string, shared: Shared) {
    const { api, gate, rebuilder, real, publish } = shared;
    const facts = new Facts(api, id);
    [this.#id, this.#shared, this.#facts] = [id, shared, facts];
    const { directory } = api.location;
    const forks = new WireForks();
    const ahead = new AheadTools({
      directory,
      gate,
      real,
      others: () => facts.tools,
      caller: () => ({ sessionID: id, agent: facts.agent, messageID: "msg_forerun" }),
      host: () => this.desk.host,
      hasInstructions: (path) => mentions(this.#request, `Instructions from: ${path}\n`),
    });
    const host: Host<WireMessage, WireConfig> = {
      cwd: directory,
      get tools() {
        return ahead.offered;
      },
      messages: wireMessages,
      callModel: async (request, options) => {
        const { message, usage } = await forks.call(request, { ...options, room: facts.room });
        for (const call of callsIn(message, wireMessages)) this.tools.ranAhead(call);
        return { message, usage: priced(usage, facts.named(request.model)) };
      },
      veto: (call) => ahead.veto(call),
      denies: (path) => whyUnreadable(facts.rules, api.location, path),
    };
    const forerun = new Forerun(host, { settings: UNATTENDED, onEvent: (event) => this.#hear(event) });
    this.#forerun = forerun;
    this.tools = new ToolService(forerun, gate, () => this.#settings.runsPastQuestions);
    this.desk = new Desk(id, forerun, {
      publish,
      settings: () => this.#settings.given,
      files: settingsFiles(api.location.project.directory),
      reload: (unsaved = {}) => this.#settings.load(unsaved),
      attendanceChanged: () => this.#settings.apply(),
      chose: (model) => this.between.chose(model),
      effect: () => this.tools.effect,
    });
    this.#settings = new SettingsInForce(api, forerun, facts, this.desk);
    this.between = new BetweenTurns(forerun, {
      failed: (error) => this.desk.failed(error),
      rebuild: async (model) => {
        if (!this.#settings.suggests) return "suggestions are off";
        await facts.learn({ agent: facts.agent, model });
        const maxTokens = this.#request?.generationConfig.limit && facts.outputLimit;
        return rebuilder.rebuild(id, maxTokens);
      },
      adopt: (request) => {
        this.#request = request;
        return this.#turnEnd;
      },
    });
  }

  get busy(): boolean {
    return this.#running || this.desk.attended;
  }

  /** A prompt that comes during a turn joins that turn, whose next request then differs from the recorded one. */
  prompted(text: string): void {
    if (this.#running) return;
    this.#begin();
    this.#forerun.submit(text);
  }

  unseen({ reason, advice }: Unseen): void {
    [this.#withhold, this.#advice] = [reason, advice];
    this.tools.round = new Round(false, Promise.resolve(undefined));
    // Tools that now run live must not find the project half way through an apply.
    this.#forerun.invalidate(reason);
  }

  /**
   * A hook cannot answer a request, only replace it and then its response. So a served request is replaced by an
   * empty `data:` URL, which needs no server, and the provider is not contacted.
   */
  async requested(event: ModelCall & { request: Request }): Promise<void> {
    if (!this.#running) this.#begin();
    this.#exchange = undefined;
    this.#facts.agent = event.agent;
    const request = await wireRequestOf(event.request);
    if (!request)
      return this.unseen({
        reason: "forerun does not know this provider's format",
        advice: `forerun is idle, since it does not know the format of ${event.model.providerID}'s requests`,
      });
    [this.#request, this.#withhold, this.#advice] = [request, undefined, undefined];
    const recorded = await recordedResponse((options) =>
      this.#forerun.answer(request, options).then(Boolean),
    );
    if (recorded) event.request = new Request("data:,");
    this.#exchange = { request, sent: event.request, recorded, startedAt: performance.now() };
  }

  responded(event: ModelCall & { request: Request; response: Response }): void {
    const exchange = this.#exchange;
    this.#exchange = undefined;
    if (!exchange) return;
    const { request, sent, recorded, startedAt } = exchange;
    if (recorded) event.response = recorded;
    if (event.request !== sent)
      this.#withhold = "a later plugin rewrites OpenCode's requests: list forerun last";
    const { response, answer } = watchAnswer(request, event.response);
    event.response = response;
    const known = this.#facts.learn(event).catch(() => {
      this.#withhold = "OpenCode's permission rules could not be read";
    });
    const conversation = answer
      .then(
        async ({ message, usage }) => {
          const ms = performance.now() - startedAt;
          await known;
          this.#facts.promptTokens = usage?.input;
          if (!recorded) this.#forerun.recordCall({ request, usage: priced(usage, this.#facts.model), ms });
          return this.#withhold ? undefined : { ...request, history: [...request.history, message] };
        },
        (error: unknown) => void (recorded || this.#forerun.recordCall({ error })),
      )
      .catch((error: unknown) => void this.desk.failed(error));
    this.tools.round = new Round(recorded !== undefined, conversation);
  }

  async ended(succeeded: boolean): Promise<void> {
    // Compaction is an execution too, with no turn in it.
    if (!this.#running) return;
    this.#running = false;
    const conversation = succeeded ? await this.tools.round.conversation : undefined;
    // A conversation's first turn can be over before its terminal has made itself known.
    if (!this.desk.everAttended) await Promise.race([this.desk.firstAttended, sleep(HEARTBEAT_MS)]);
    // The server outlives the terminal, so an edit to the settings must not need a restart.
    await this.#settings.load();
    if (this.#running) return;
    const turnEnd = this.#turnEnd;
    this.#forerun.turnEnded(conversation, turnEnd);
    this.between.turnEnded(conversation && !turnEnd.withhold ? this.#facts.chosen : undefined);
    this.#advise();
    await this.#saveFigures();
  }

  async close(): Promise<void> {
    this.desk.close();
    this.between.turnBegan();
    await this.#forerun.close();
    await this.#saveFigures();
  }

  #begin(): void {
    this.#running = true;
    this.#withhold = this.#advice = undefined;
    this.between.turnBegan();
    this.tools.round = new Round(false, Promise.resolve(undefined));
  }

  get #turnEnd(): TurnEnd {
    const { agent, contextLimit } = this.#facts;
    return { withhold: this.#withhold ?? (agent === "plan" ? "plan mode is on" : undefined), contextLimit };
  }

  /** Only after the turn, since OpenCode may yet go over from a WebSocket to HTTP. */
  #advise(): void {
    const [advice, { advised }] = [this.#advice, this.#shared];
    if (advice === undefined || advised.has(advice) || !this.#settings.suggests) return;
    advised.add(advice);
    this.desk.notify(advice);
  }

  #hear(event: ForerunEvent): void {
    if (event.type === "redraw") this.desk.redraw();
    else if (event.type === "notice") this.desk.notify(event.text);
  }

  async #saveFigures(): Promise<void> {
    if (this.desk.everAttended) await this.#shared.api.storage.set(this.#id, this.#forerun.figures());
  }
}

function mentions(request: WireRequest | undefined, words: string): boolean {
  return (request?.history ?? []).some((message) => {
    const said = wireMessages.read(message);
    return (said.role === "user" || said.role === "system") && said.text.includes(words);
  });
}
