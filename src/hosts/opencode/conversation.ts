import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import {
  Forerun,
  type ForerunEvent,
  type Host,
  resolveSettings,
  type ResolvedSettings as Settings,
} from "../../index.ts";
import { readSettings } from "../settings-file.ts";
import {
  recordedResponse,
  type WireConfig,
  WireForks,
  type WireMessage,
  type WireRequest,
  watchAnswer,
  wireMessages,
} from "../wire/index.ts";
import type { Execute, ModelCall, ModelInfo, Rule, ServerApi } from "./api.ts";
import { Desk } from "./desk.ts";
import { HEARTBEAT_MS, type View } from "./link.ts";
import { findFastModel, priced, wireRequestOf } from "./models.ts";
import type { Gate } from "./permissions/gate.ts";
import { whyUnreadable } from "./permissions/rules.ts";
import { settingsFiles } from "./settings.ts";
import { AheadTools } from "./tools/ahead.ts";
import { Round, ToolService } from "./tools/serve.ts";

/** OpenCode compacts a conversation somewhat before the model's window is full. */
const COMPACTS_AT = 0.85;
/** A conversation with no terminal, such as that of `opencode run`, gets nothing and leaves nothing. */
const UNATTENDED = {
  suggestions: false,
  speculation: false,
  approvals: false,
  readCache: false,
  history: false,
};

export interface Shared {
  api: ServerApi;
  gate: Gate;
  real: ReadonlyMap<string, Execute>;
  publish(view: View): void;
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
  readonly #id: string;
  readonly #api: ServerApi;
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  #given: Settings = resolveSettings({}).settings;
  #unsaved: Partial<Settings> = {};
  #inForce: Settings | undefined;
  #caller = { agent: "", messageID: "msg_forerun" };
  #models: readonly ModelInfo[] = [];
  #model: ModelInfo | undefined;
  /** With none, every file is asked about. */
  #rules: readonly Rule[] = [];
  #request: WireRequest | undefined;
  #exchange: Exchange | undefined;
  #withhold: string | undefined;
  #running = false;

  static async open(id: string, shared: Shared): Promise<Conversation> {
    const conversation = new Conversation(id, shared);
    const forerun = conversation.#forerun;
    const [figures] = await Promise.all([
      shared.api.storage.get(id),
      conversation.#loadSettings(),
      forerun.ready,
    ]);
    forerun.reset(figures);
    const { desk } = conversation;
    void desk.firstAttended.then(() => forerun.introduce()).then((line) => line && desk.notify(line));
    return conversation;
  }

  private constructor(id: string, { api, gate, real, publish }: Shared) {
    [this.#id, this.#api] = [id, api];
    const { directory } = api.location;
    const forks = new WireForks();
    const ahead = new AheadTools({
      directory,
      gate,
      real,
      caller: () => ({ sessionID: id, ...this.#caller }),
      host: () => this.desk.host,
      hasInstructions: (path) => mentions(this.#request, `Instructions from: ${path}\n`),
    });
    const host: Host<WireMessage, WireConfig> = {
      cwd: directory,
      tools: ahead.offered,
      messages: wireMessages,
      callModel: async (request, options) => {
        const { message, usage } = await forks.call(request, options);
        const model = this.#models.find(
          ({ providerID, modelID }) => providerID === this.#model?.providerID && modelID === request.model,
        );
        const said = wireMessages.read(message);
        if (said.role === "assistant") for (const call of said.calls) this.tools.ranAhead(call);
        return { message, usage: priced(usage, model) };
      },
      veto: (call) => ahead.veto(call),
      denies: (path) => whyUnreadable(this.#rules, api.location, path),
    };
    const forerun = new Forerun(host, { settings: UNATTENDED, onEvent: (event) => this.#hear(event) });
    this.#forerun = forerun;
    this.tools = new ToolService(forerun, gate, () =>
      Boolean(this.#inForce?.speculation && this.#inForce.approvals),
    );
    this.desk = new Desk(id, forerun, {
      publish,
      settings: () => this.#given,
      files: settingsFiles(api.location.project.directory),
      reload: (unsaved = {}) => this.#loadSettings(unsaved),
      attendanceChanged: () => this.#configure(),
      effect: () => this.tools.effect,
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

  unseen(reason: string): void {
    this.#withhold = reason;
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
    this.#caller.agent = event.agent;
    const request = await wireRequestOf(event.request);
    if (!request) return this.unseen("forerun does not know this provider's format");
    [this.#request, this.#withhold] = [request, undefined];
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
    const known = this.#learn(event).catch(() => {
      this.#withhold = "OpenCode's permission rules could not be read";
    });
    const conversation = answer.then(
      async ({ message, usage }) => {
        const ms = performance.now() - startedAt;
        await known;
        if (!recorded) this.#forerun.recordCall({ request, usage: priced(usage, this.#model), ms });
        return this.#withhold ? undefined : { ...request, history: [...request.history, message] };
      },
      (error: unknown) => void (recorded || this.#forerun.recordCall({ error })),
    );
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
    await this.#loadSettings();
    if (this.#running) return;
    const limit = this.#model?.limit;
    const window = limit?.input ?? limit?.context;
    this.#forerun.turnEnded(conversation, {
      withhold: this.#withhold ?? (this.#caller.agent === "plan" ? "plan mode is on" : undefined),
      contextLimit: window ? window * COMPACTS_AT : undefined,
    });
    await this.#saveFigures();
  }

  /** The conversation changed between turns. After an undo the suggestion no longer fits it either. */
  outdated(reason: string, { undone = false, keepCommands = false } = {}): void {
    if (this.#running) return;
    if (undone) this.#forerun.turnEnded(undefined, { withhold: reason });
    else this.#forerun.invalidate(reason, { keepCommands });
  }

  async close(): Promise<void> {
    this.desk.close();
    await this.#forerun.close();
    await this.#saveFigures();
  }

  #begin(): void {
    this.#running = true;
    this.#withhold = undefined;
    this.tools.round = new Round(false, Promise.resolve(undefined));
  }

  /** Asked while the model answers, so that the turn does not wait for it. */
  async #learn({ agent, model }: ModelCall): Promise<void> {
    const api = this.#api;
    const [own, session, models] = await Promise.all([
      api.agent.get({ agentID: agent }),
      api.session.get({ sessionID: this.#id }),
      this.#model?.id === model.id && this.#model.providerID === model.providerID
        ? { data: this.#models }
        : api.model.list(),
    ]);
    this.#rules = [...own.data.permissions, ...(session.permissions ?? [])];
    this.#models = models.data;
    this.#model = models.data.find(
      ({ providerID, id }) => providerID === model.providerID && id === model.id,
    );
  }

  async #loadSettings(unsaved = this.#unsaved): Promise<void> {
    this.#unsaved = unsaved;
    const { location, options } = this.#api;
    const read = await readSettings(settingsFiles(location.project.directory));
    // A project's opencode.json can set a plugin's options, so these too can only tighten.
    const { settings, problems } = resolveSettings({ user: read.settings, project: options });
    for (const problem of read.problems) this.desk.notify(problem);
    for (const problem of problems.project) this.desk.notify(`opencode.json: ${problem}`);
    this.#given = { ...settings, ...unsaved };
    this.#configure();
  }

  #configure(): void {
    const { fastModel } = this.#given;
    const found = fastModel && this.#model ? findFastModel(fastModel, this.#model, this.#models) : undefined;
    if (found && "problem" in found)
      this.desk.notify(`forerun.fastModel: ${found.problem}. The main model is used`);
    const settings = {
      ...this.#given,
      fastModel: found && "modelID" in found ? found.modelID : "",
      ...(!this.desk.attended && UNATTENDED),
    };
    if (!isDeepStrictEqual(settings, this.#inForce)) this.#forerun.configure(settings);
    this.#inForce = settings;
  }

  #hear(event: ForerunEvent): void {
    if (event.type === "redraw") this.desk.redraw();
    else if (event.type === "notice") this.desk.notify(event.text);
  }

  async #saveFigures(): Promise<void> {
    if (this.desk.everAttended) await this.#api.storage.set(this.#id, this.#forerun.figures());
  }
}

function mentions(request: WireRequest | undefined, words: string): boolean {
  return (request?.history ?? []).some((message) => {
    const said = wireMessages.read(message);
    return (said.role === "user" || said.role === "system") && said.text.includes(words);
  });
}
