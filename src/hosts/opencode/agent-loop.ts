import type { Host } from "../../base/host.ts";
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
import type { HostSettings } from "./link.ts";
import { priced, wireRequestOf } from "./models.ts";
import type { Interceptor } from "./permissions/interceptor.ts";
import { whyUnreadable, withoutEnvDefaults } from "./permissions/rules.ts";
import type { SessionInfo } from "./session-info.ts";
import type { SettingsInForce } from "./settings-in-force.ts";
import { AheadTools } from "./tools/ahead.ts";
import { type Coordinator, LiveCalls } from "./tools/live-calls.ts";

export interface LoopOptions<Made extends Coordinator> {
  api: ServerApi;
  interceptor: Interceptor;
  real: ReadonlyMap<string, Execute>;
  info: SessionInfo;
  settings: SettingsInForce;
  coordinate(host: Host<WireMessage, WireConfig>): Made;
  redraw(): void;
}

/** One of OpenCode's own model calls, between its request and its response. */
interface Exchange {
  request: WireRequest;
  /** What OpenCode sends, unless a later plugin replaces it. */
  sent: Request;
  recorded?: Response;
  startedAt: number;
}

/** The model calls and tool calls of one session, which is the user's own or a sub-agent's. */
export class AgentLoop<Made extends Coordinator = Coordinator> {
  readonly forerun: Made;
  readonly ahead: AheadTools;
  /** Those of the model's latest answer. */
  calls: LiveCalls;
  /** Why forerun could not see the latest model call: for the log, and in words to show the user once. */
  unseen: { reason: string; advice?: string } | undefined;
  readonly #options: LoopOptions<Made>;
  #exchange: Exchange | undefined;

  constructor(options: LoopOptions<Made>) {
    const { api, interceptor, real, info, settings } = options;
    this.#options = options;
    // Nothing runs ahead before a terminal has attended.
    const host = (): HostSettings => settings.host as HostSettings;
    this.ahead = new AheadTools({ location: api.location, interceptor, info, real, host });
    this.forerun = options.coordinate(this.#host());
    this.calls = this.#callsOf(Promise.resolve("no turn has begun"));
  }

  /** The model is about to be asked. */
  begin(): void {
    this.#exchange = undefined;
    this.unseen = undefined;
    this.#expectCalls(Promise.resolve("the model has not answered"));
  }

  missed(reason: string, advice: string): void {
    this.unseen = { reason, advice };
    this.#expectCalls(Promise.resolve(reason));
    // Tools that now run live must not find the project half way through an apply.
    this.forerun.invalidate(reason);
  }

  /**
   * A hook cannot answer a request, only replace it and then its response. So a served request is replaced by an
   * empty `data:` URL, which needs no server, and the provider is not contacted.
   */
  async requested(event: ModelCall & { request: Request }): Promise<void> {
    this.begin();
    this.#options.info.agent = event.agent;
    const request = await wireRequestOf(event.request);
    if (!request) {
      const advice = `forerun is idle, since it does not know the format of ${event.model.providerID}'s requests`;
      return this.missed("forerun does not know this provider's format", advice);
    }
    const recorded = await recordedResponse((options) => this.forerun.answer(request, options).then(Boolean));
    if (recorded) event.request = new Request("data:,");
    this.#exchange = { request, sent: event.request, recorded, startedAt: performance.now() };
  }

  responded(event: ModelCall & { request: Request; response: Response }): void {
    const { info } = this.#options;
    const exchange = this.#exchange;
    this.#exchange = undefined;
    if (!exchange) return;
    const { request, sent, recorded, startedAt } = exchange;
    if (recorded) event.response = recorded;
    if (event.request !== sent)
      this.unseen = { reason: "a later plugin rewrites OpenCode's requests: list forerun last" };
    const { response, answer } = watchAnswer(request, event.response);
    event.response = response;
    const known = info.learn(event).catch(() => {
      this.unseen = { reason: "OpenCode's permission rules could not be read" };
    });
    const answered = answer
      .then(async ({ message, usage }) => {
        const ms = performance.now() - startedAt;
        await known;
        info.promptTokens = usage?.input;
        if (!recorded) this.forerun.recordCall({ request, usage: priced(usage, info.model), ms });
        return this.unseen?.reason ?? { ...request, history: [...request.history, message] };
      })
      .catch((error: unknown) => {
        if (!recorded) this.forerun.recordCall({ error });
        return "the model's answer was cut short";
      });
    this.#expectCalls(answered, recorded !== undefined);
  }

  #host(): Host<WireMessage, WireConfig> {
    const { api, info } = this.#options;
    const { location } = api;
    const { ahead } = this;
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
      denies: (path, known) =>
        whyUnreadable(known?.isFixture ? withoutEnvDefaults(info.rules) : info.rules, location, path),
    };
  }

  #expectCalls(answered: Promise<WireRequest | string>, served = false): void {
    this.calls.close();
    this.calls = this.#callsOf(answered, served);
  }

  #callsOf(answered: Promise<WireRequest | string>, served = false): LiveCalls {
    const { settings, interceptor, redraw } = this.#options;
    const options = {
      forerun: this.forerun,
      interceptor,
      ahead: this.ahead,
      triesQuestions: () => settings.current.speculation && settings.current.approvals,
      redraw,
    };
    return new LiveCalls(options, answered, served);
  }
}
