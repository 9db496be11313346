import { setTimeout as sleep } from "node:timers/promises";
import type { Host } from "../../base/host.ts";
import type { ForerunEvent } from "../../conversation/events.ts";
import { Forerun } from "../../conversation/forerun.ts";
import { BetweenTurns, type Change } from "../kit/between-turns.ts";
import { Commands } from "../kit/commands.ts";
import {
  recordedResponse,
  type WireConfig,
  WireForks,
  type WireMessage,
  type WireRequest,
  watchAnswer,
  wireMessages,
} from "../wire/index.ts";
import type { Execute, ModelCall, ModelRef, ServerApi } from "./api.ts";
import { type Action, HEARTBEAT_MS, type HostSettings, type Reply, type View } from "./link.ts";
import { priced, wireRequestOf } from "./models.ts";
import type { Interceptor } from "./permissions/interceptor.ts";
import { whyUnreadable } from "./permissions/rules.ts";
import { Presenter } from "./presenter.ts";
import { SessionInfo } from "./session-info.ts";
import { settingsFiles } from "./settings.ts";
import { SettingsInForce, UNATTENDED } from "./settings-in-force.ts";
import { AheadTools } from "./tools/ahead.ts";
import { LiveCalls } from "./tools/live-calls.ts";

/** What the conversations of one project folder have in common. */
export interface Shared {
  api: ServerApi;
  interceptor: Interceptor;
  real: ReadonlyMap<string, Execute>;
  /** The advice that the user has had, in any conversation. */
  advised: Set<string>;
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
  /** Those of the model's latest answer. */
  calls: LiveCalls;
  readonly #shared: Shared;
  readonly #info: SessionInfo;
  readonly #settings: SettingsInForce;
  readonly #ahead: AheadTools;
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #between: BetweenTurns<WireMessage, WireConfig>;
  readonly #presenter: Presenter;
  #exchange: Exchange | undefined;
  /** Why forerun could not see this turn's latest model call: for the log, and in words to show the user once. */
  #unseen: { reason: string; advice?: string } | undefined;
  #running = false;

  static async open(id: string, shared: Shared): Promise<Conversation> {
    const conversation = new Conversation(id, shared);
    const forerun = conversation.#forerun;
    const settings = conversation.#settings;
    const [figures] = await Promise.all([shared.api.storage.get(id), settings.load(), forerun.ready]);
    forerun.reset(figures);
    settings.firstAttended
      .then(() => forerun.introduce())
      .then((line) => line && conversation.#notify(line))
      .catch((error: unknown) => conversation.failed(error));
    return conversation;
  }

  private constructor(sessionID: string, shared: Shared) {
    const { api, interceptor, real, publish } = shared;
    const info = new SessionInfo(api, sessionID);
    const settings = new SettingsInForce(api, info, {
      notify: (problem) => this.#notify(problem),
      changed: (current) => {
        this.#forerun.configure(current);
        // A conversation's first question can come before its terminal has made itself known.
        this.calls.tryQuestions();
      },
    });
    this.#shared = shared;
    this.#info = info;
    this.#settings = settings;
    // Nothing runs ahead before a terminal has attended.
    const host = (): HostSettings => settings.host as HostSettings;
    this.#ahead = new AheadTools({ location: api.location, interceptor, info, real, host });
    this.#forerun = new Forerun(this.#host(), {
      settings: UNATTENDED,
      onEvent: (event) => this.#hear(event),
    });
    this.#between = new BetweenTurns(this.#forerun);
    this.calls = this.#callsOf(Promise.resolve("no turn has begun"));
    const commands = new Commands(this.#forerun, {
      files: settingsFiles(api.location.project.directory),
      settings: () => settings.given,
      reload: (unsaved = {}) => settings.load(unsaved),
      isIdle: () => !this.#running,
    });
    this.#presenter = new Presenter(this.#forerun, {
      sessionID,
      commands,
      publish,
      extras: () => ({ acceptOnEnter: settings.given.acceptOnEnter, effects: this.calls.effects }),
    });
  }

  get busy(): boolean {
    return this.#running || this.#settings.attended;
  }

  take(action: Action): Promise<Reply> {
    if (action.type === "attend") this.#settings.attend(action.host);
    if (action.type === "leave") this.#settings.leave();
    if (action.type === "chose") this.chose(action.model);
    return this.#presenter.take(action);
  }

  /** A prompt that comes during a turn joins that turn, whose next request then differs from the recorded one. */
  prompted(text: string): void {
    if (this.#running) return;
    this.#running = true;
    this.#unseen = undefined;
    this.#expectCalls(Promise.resolve("the model has not answered"));
    this.#forerun.submit(text);
  }

  chose(model: ModelRef): void {
    if (this.#info.differsFrom(model)) this.changed("model");
  }

  changed(change: Change): void {
    this.#between.changed(change);
    this.calls.tryQuestions();
  }

  permissionsChanged(): void {
    if (!this.#running) this.#forerun.invalidate("the permissions changed");
  }

  unseen(reason: string, advice: string): void {
    this.#unseen = { reason, advice };
    this.#expectCalls(Promise.resolve(reason));
    // Tools that now run live must not find the project half way through an apply.
    this.#forerun.invalidate(reason);
  }

  /**
   * A hook cannot answer a request, only replace it and then its response. So a served request is replaced by an
   * empty `data:` URL, which needs no server, and the provider is not contacted.
   */
  async requested(event: ModelCall & { request: Request }): Promise<void> {
    this.#running = true;
    this.#exchange = undefined;
    this.#unseen = undefined;
    this.#info.agent = event.agent;
    this.#between.requested();
    this.#expectCalls(Promise.resolve("the model has not answered"));
    const request = await wireRequestOf(event.request);
    if (!request) {
      const advice = `forerun is idle, since it does not know the format of ${event.model.providerID}'s requests`;
      return this.unseen("forerun does not know this provider's format", advice);
    }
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
      this.#unseen = { reason: "a later plugin rewrites OpenCode's requests: list forerun last" };
    const { response, answer } = watchAnswer(request, event.response);
    event.response = response;
    const known = this.#info.learn(event).catch(() => {
      this.#unseen = { reason: "OpenCode's permission rules could not be read" };
    });
    const answered = answer
      .then(async ({ message, usage }) => {
        const ms = performance.now() - startedAt;
        await known;
        this.#info.promptTokens = usage?.input;
        if (!recorded) this.#forerun.recordCall({ request, usage: priced(usage, this.#info.model), ms });
        return this.#unseen?.reason ?? { ...request, history: [...request.history, message] };
      })
      .catch((error: unknown) => {
        if (!recorded) this.#forerun.recordCall({ error });
        return "the model's answer was cut short";
      });
    this.#expectCalls(answered, recorded !== undefined);
  }

  async ended(succeeded: boolean): Promise<void> {
    // Compaction is an execution too, with no turn in it.
    if (!this.#running) return;
    this.#running = false;
    this.calls.close();
    const answered = succeeded ? await this.calls.answered : undefined;
    // A conversation's first turn can be over before its terminal has made itself known.
    if (!this.#settings.host) await Promise.race([this.#settings.firstAttended, sleep(HEARTBEAT_MS)]);
    // The server outlives the terminal, so an edit to the settings must not need a restart.
    await this.#settings.load();
    if (this.#running) return;
    const { agent, contextLimit } = this.#info;
    const withhold = this.#unseen?.reason ?? (agent === "plan" ? "plan mode is on" : undefined);
    this.#ahead.turnEnded();
    this.#between.turnEnded(typeof answered === "object" ? answered : undefined, { withhold, contextLimit });
    this.#advise();
    await this.#saveFigures();
  }

  failed(error: unknown): void {
    this.#notify(`forerun failed, and OpenCode goes on without it: ${error}`);
  }

  async close(): Promise<void> {
    this.calls.close();
    await this.#forerun.close();
    await this.#saveFigures();
    this.#settings.leave();
  }

  #host(): Host<WireMessage, WireConfig> {
    const { location } = this.#shared.api;
    const info = this.#info;
    const ahead = this.#ahead;
    const forks = new WireForks();
    return {
      cwd: location.directory,
      get tools() {
        return ahead.offered;
      },
      messages: wireMessages,
      async callModel(request, options) {
        const { message, usage } = await forks.call(request, { ...options, room: info.room });
        return { message, usage: priced(usage, info.named(request.model)) };
      },
      veto: (call) => ahead.veto(call),
      // The veto has OpenCode's own verdict, so no other question is to be expected.
      mayAsk: () => false,
      allowsByName: (call) => ahead.allowsByName(call),
      reportsRuns: true,
      denies: (path) => whyUnreadable(info.rules, location, path),
    };
  }

  #expectCalls(answered: Promise<WireRequest | string>, served = false): void {
    this.calls.close();
    this.calls = this.#callsOf(answered, served);
  }

  #callsOf(answered: Promise<WireRequest | string>, served = false): LiveCalls {
    const settings = this.#settings;
    const options = {
      forerun: this.#forerun,
      interceptor: this.#shared.interceptor,
      ahead: this.#ahead,
      triesQuestions: () => settings.current.speculation && settings.current.approvals,
      redraw: () => this.#redraw(),
    };
    return new LiveCalls(options, answered, served);
  }

  /** Only after the turn, since OpenCode may yet go over from a WebSocket to HTTP. */
  #advise(): void {
    const advice = this.#unseen?.advice;
    const { advised } = this.#shared;
    if (advice === undefined || advised.has(advice) || !this.#settings.current.suggestions) return;
    advised.add(advice);
    this.#notify(advice);
  }

  #hear(event: ForerunEvent): void {
    if (event.type === "redraw") this.#redraw();
    else if (event.type === "cleared") this.#presenter.cleared();
    else if (event.type === "notice") this.#notify(event.text);
    else if (event.type === "added" && event.send) this.#send(event.text);
    else if (event.type === "added") this.#presenter.restore(event.text);
  }

  #send(text: string): void {
    const sent = this.#shared.api.session.prompt({ sessionID: this.#info.sessionID, text });
    sent.catch(() => this.#presenter.restore(text));
  }

  #notify(text: string): void {
    this.#presenter.notify(text);
    this.#redraw();
  }

  #redraw(): void {
    if (this.#settings.attended) this.#presenter.redraw();
  }

  async #saveFigures(): Promise<void> {
    if (this.#settings.host)
      await this.#shared.api.storage.set(this.#info.sessionID, this.#forerun.figures());
  }
}
