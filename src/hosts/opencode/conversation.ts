import { setTimeout as sleep } from "node:timers/promises";
import type { ForerunEvent } from "../../conversation/events.ts";
import { Forerun } from "../../conversation/forerun.ts";
import type { SubAgent } from "../../conversation/sub-agent.ts";
import { BetweenTurns, type Change } from "../kit/between-turns.ts";
import { Commands } from "../kit/commands.ts";
import type { WireConfig, WireMessage } from "../wire/index.ts";
import { AgentLoop, type LoopOptions } from "./agent-loop.ts";
import type { Execute, ModelRef, ServerApi } from "./api.ts";
import { type Action, HEARTBEAT_MS, type Reply, type View } from "./link.ts";
import type { Interceptor } from "./permissions/interceptor.ts";
import { Presenter } from "./presenter.ts";
import { SessionInfo } from "./session-info.ts";
import { settingsFiles } from "./settings.ts";
import { SettingsInForce, UNATTENDED } from "./settings-in-force.ts";
import type { Coordinator } from "./tools/live-calls.ts";

/** What the conversations of one project folder have in common. */
export interface Shared {
  api: ServerApi;
  interceptor: Interceptor;
  real: ReadonlyMap<string, Execute>;
  /** The advice that the user has had, in any conversation. */
  advised: Set<string>;
  publish(view: View): void;
}

/** One OpenCode session of the user's, with its sub-agents: turns its hooks and events into calls on the coordinator. */
export class Conversation {
  readonly loop: AgentLoop<Forerun<WireMessage, WireConfig>>;
  /** Those that are running. */
  readonly #subAgents = new Map<string, AgentLoop<SubAgent<WireMessage, WireConfig>>>();
  readonly #shared: Shared;
  readonly #info: SessionInfo;
  readonly #settings: SettingsInForce;
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #between: BetweenTurns<WireMessage, WireConfig>;
  readonly #presenter: Presenter;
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
    const { api, publish } = shared;
    const info = new SessionInfo(api, sessionID);
    const settings = new SettingsInForce(api, info, {
      notify: (problem) => this.#notify(problem),
      changed: (current) => {
        this.#forerun.configure(current);
        // A conversation's first question can come before its terminal has made itself known.
        for (const { calls } of this.#loops) calls.tryQuestions();
      },
    });
    this.#shared = shared;
    this.#info = info;
    this.#settings = settings;
    this.loop = this.#loopOf(
      info,
      (host) => new Forerun(host, { settings: UNATTENDED, onEvent: (event) => this.#hear(event) }),
    );
    this.#forerun = this.loop.forerun;
    this.#between = new BetweenTurns(this.#forerun);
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
      extras: () => ({
        acceptOnEnter: settings.given.acceptOnEnter,
        effects: Object.assign({}, ...this.#loops.map(({ calls }) => calls.effects)),
      }),
    });
  }

  get busy(): boolean {
    return this.#running || this.#settings.attended || this.#subAgents.size > 0;
  }

  take(action: Action): Promise<Reply> {
    if (action.type === "attend") this.#settings.attend(action.host);
    if (action.type === "leave") this.#settings.leave();
    if (action.type === "chose") this.chose(action.model);
    if (action.type === "left-plan" && !this.#running) this.#between.leftPlanMode();
    return this.#presenter.take(action);
  }

  /** A prompt that comes during a turn joins that turn, whose next request then differs from the recorded one. */
  prompted(text: string): void {
    if (this.#running) return;
    this.#running = true;
    this.loop.begin();
    this.#forerun.submit(text);
  }

  /** The session is about to call the model. A sub-agent's first call starts its loop. */
  requesting(sessionID: string): AgentLoop {
    if (sessionID === this.#info.sessionID) {
      this.#running = true;
      this.#between.requested();
      return this.loop;
    }
    const info = new SessionInfo(this.#shared.api, sessionID);
    const loop = this.#subAgents.get(sessionID) ?? this.#loopOf(info, (host) => this.#forerun.subAgent(host));
    this.#subAgents.set(sessionID, loop);
    return loop;
  }

  loopOf(sessionID: string): AgentLoop | undefined {
    return sessionID === this.#info.sessionID ? this.loop : this.#subAgents.get(sessionID);
  }

  async subAgentEnded(sessionID: string): Promise<void> {
    const loop = this.#subAgents.get(sessionID);
    this.#subAgents.delete(sessionID);
    loop?.calls.close();
    await loop?.forerun.close();
  }

  chose(model: ModelRef): void {
    if (this.#info.differsFrom(model)) this.changed("model");
  }

  changed(change: Change): void {
    this.#between.changed(change);
    this.loop.calls.tryQuestions();
  }

  permissionsChanged(): void {
    if (!this.#running) this.#forerun.invalidate("the permissions changed");
  }

  async ended(succeeded: boolean): Promise<void> {
    // Compaction is an execution too, with no turn in it.
    if (!this.#running) return;
    this.#running = false;
    this.loop.calls.close();
    const answered = succeeded ? await this.loop.calls.answered : undefined;
    // A conversation's first turn can be over before its terminal has made itself known.
    if (!this.#settings.host) await Promise.race([this.#settings.firstAttended, sleep(HEARTBEAT_MS)]);
    // The server outlives the terminal, so an edit to the settings must not need a restart.
    await this.#settings.load();
    if (this.#running) return;
    const { agent, contextLimit } = this.#info;
    const withhold = this.loop.unseen?.reason;
    const planning = agent === "plan" && !withhold;
    this.loop.ahead.turnEnded();
    this.#between.turnEnded(typeof answered === "object" ? answered : undefined, {
      withhold,
      planning,
      contextLimit,
    });
    this.#advise();
    await this.#saveFigures();
  }

  failed(error: unknown): void {
    this.#notify(`forerun failed, and OpenCode goes on without it: ${error}`);
  }

  async close(): Promise<void> {
    this.loop.calls.close();
    await Promise.all([...this.#subAgents.keys()].map((id) => this.subAgentEnded(id)));
    await this.#forerun.close();
    await this.#saveFigures();
    this.#settings.leave();
  }

  get #loops(): AgentLoop[] {
    return [this.loop, ...this.#subAgents.values()];
  }

  #loopOf<Made extends Coordinator>(
    info: SessionInfo,
    coordinate: LoopOptions<Made>["coordinate"],
  ): AgentLoop<Made> {
    return new AgentLoop({
      ...this.#shared,
      info,
      settings: this.#settings,
      coordinate,
      redraw: () => this.#redraw(),
    });
  }

  /** Only after the turn, since OpenCode may yet go over from a WebSocket to HTTP. */
  #advise(): void {
    const advice = this.loop.unseen?.advice;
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
