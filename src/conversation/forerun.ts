import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { type Clock, systemClock } from "../base/clock.ts";
import { ForerunError } from "../base/error.ts";
import type { Host, ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { clipped } from "../base/printable.ts";
import { ProjectReads } from "../cache/project-reads.ts";
import type { Pipelined } from "../engine/attempt.ts";
import { type CacheSafeParams, ForkBase } from "../engine/cache-safe-params.ts";
import type { Accepted } from "../engine/inject.ts";
import { RequestShape } from "../engine/match.ts";
import type { AnswerOptions } from "../engine/replay.ts";
import { recover } from "../workspace/apply/recover.ts";
import { createGuard, guardAt } from "../workspace/guard.ts";
import { historyPath } from "./accounts/history-file.ts";
import { Ledger } from "./accounts/ledger.ts";
import { type Report, reportOf } from "./accounts/report.ts";
import { Throttle, type TurnLimits } from "./accounts/throttle.ts";
import type { ForerunEvent } from "./events.ts";
import { type Conversation, Offer } from "./offer.ts";
import { type FollowupChange, FollowupController, SUGGESTION_DELAY_MS } from "./screen/controller.ts";
import { type PreviewLine, previewOf } from "./screen/preview.ts";
import { checkSettings, DEFAULT_SETTINGS, type Settings } from "./settings.ts";
import { type LiveCall, Turn } from "./turn.ts";

export interface ForerunOptions {
  settings?: Partial<Settings>;
  clock?: Clock;
  onEvent?(event: ForerunEvent): void;
}

export interface TurnEnd extends TurnLimits {
  /** A reason to make no suggestion, such as an open dialog. */
  withhold?: string;
}

/** The coordinator of one conversation: suggests after each turn, speculates, and serves the work on accept. */
export class Forerun<Message, Config = unknown> {
  /** The input box's side: its ghost text and its keys. */
  readonly input: FollowupController;
  /** Resolves when applies that a crash cut short have been dealt with. Await it before the first turn. */
  readonly ready: Promise<void>;
  readonly #conversation: Conversation<Message, Config>;
  readonly #base = new ForkBase<Message, Config>();
  #foreseen: RequestShape<Message> | undefined;
  #reads: ProjectReads | undefined;
  #offer: Offer<Message, Config> | undefined;
  #turn: Turn<Message, Config> | undefined;
  /** Discarded work being removed, and a finished replay's last touches to the project. */
  #tidying: Promise<unknown>;

  constructor(
    host: Host<Message, Config>,
    { settings: given, clock = systemClock, onEvent }: ForerunOptions = {},
  ) {
    const settings = checked(given);
    const ledger = new Ledger(clock, onEvent);
    this.#conversation = {
      host,
      clock,
      settings,
      ledger,
      guard: createGuard(host.cwd, settings, (path) => host.denies?.(path)),
      throttle: new Throttle(clock),
      toldOfSandbox: false,
      readReal: (path) => this.read(path),
      mention: (text) => this.mention(text),
    };
    this.input = new FollowupController({ clock, onChange: (change) => this.#inputChanged(change) });
    this.#equip();
    this.ready = recover().then((lines) => {
      for (const text of lines) ledger.emit({ type: "notice", text });
    });
    this.#tidying = this.ready;
  }

  /** What the last good turn left for forks, such as `runForkedQuery`. */
  get params(): CacheSafeParams<Message, Config> | undefined {
    return this.#base.params;
  }

  /** Changes the given settings, drops work that was done under the old ones, and lifts any pause. */
  configure(changes: Partial<Settings>): void {
    const conversation = this.#conversation;
    conversation.settings = checked(changes, conversation.settings);
    conversation.guard = guardAt(conversation.guard.root, conversation.settings, (path) =>
      conversation.host.denies?.(path),
    );
    conversation.throttle.forgive();
    this.#dropOffer("the settings changed");
    this.#equip();
  }

  /** The user has submitted a prompt, by Tab or by hand. `answer` and `inject` call this if the host has not. */
  submit(prompt: string): void {
    if (this.#turn) this.#tidy(this.#turn.abandon("another prompt was submitted"));
    const offer = this.#offer;
    this.#offer = undefined;
    this.input.clear();
    this.#turn = new Turn(this.#conversation, prompt, offer);
    this.#tidy(offer?.close("another prompt was submitted", prompt));
    this.#conversation.ledger.emit({ type: "redraw" });
  }

  /** Replay: the recorded answer to one of the host's own requests, or undefined if it must ask the model. */
  async answer(
    request: ModelRequest<Message, Config>,
    options?: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined> {
    const last = request.history.at(-1);
    const summary = last === undefined ? undefined : this.#conversation.host.messages.read(last);
    if (!this.#turn) this.submit(summary?.role === "user" ? summary.text : "");
    const foreseen = this.#foreseen;
    this.#foreseen = undefined;
    return this.#turn?.answer(request, foreseen, options);
  }

  /**
   * Replay: the recorded result of a call, its changes applied, or undefined if the host must run it.
   * While a command is being waited for, `onOutput` is given the end of what it has printed.
   */
  async retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined> {
    return this.#turn?.retire(call, signal, onOutput);
  }

  /** Inject: submits the prompt and returns as much of its turn as is done, which may be only the prompt. */
  inject(
    prompt: string,
    options: { signal?: AbortSignal; current?: ModelRequest<Message, Config> } = {},
  ): Promise<Accepted<Message>> {
    this.submit(prompt);
    return (this.#turn as Turn<Message, Config>).inject(options.current, options.signal);
  }

  /** Reports one of the host's own model calls. The budget is a share of what these cost. */
  recordCall(call: LiveCall<Message, Config>): void {
    const { throttle, ledger } = this.#conversation;
    if ("error" in call) throttle.failed(call.error);
    else
      throttle.liveCall(ledger.spend("live", call.request.model, call.usage, call.request.history), call.ms);
  }

  /** The host has renewed the provider's prompt cache by a call of its own. */
  recordCacheRefresh(): void {
    this.#conversation.throttle.warmed();
  }

  /** `conversation` is the last request with its answer appended, or undefined after an error or an abort. */
  turnEnded(conversation: ModelRequest<Message, Config> | undefined, options: TurnEnd = {}): void {
    const { host, ledger, throttle, settings } = this.#conversation;
    this.#dropOffer("the conversation went on");
    const pipelined = conversation && this.#turn?.pipelined(conversation);
    this.#tidy(this.#turn?.finish(pipelined !== undefined));
    this.#turn = undefined;
    throttle.turnEnded(options);
    const instructions = conversation?.history.filter(
      (message) => host.messages.read(message).role === "system",
    );
    const params =
      conversation &&
      this.#base.save(
        conversation,
        instructions?.map((message) => host.messages.essence?.(message) ?? message),
      );
    this.#foreseen = params && RequestShape.of(params, host.messages);

    let withheld = options.withhold ?? (params ? undefined : "the turn failed or was interrupted");
    if (settings.approvalMode === "plan") withheld = "plan mode is on";
    if (!settings.suggestions) withheld = "suggestions are off";
    if (!withheld && !this.input.expect()) withheld = "you were typing";
    if (params && !withheld) void this.#makeOffer(new Offer(this.#conversation, params), pipelined);
    else {
      pipelined?.abort();
      ledger.emit({ type: "withheld", reason: withheld ?? "" });
    }
    ledger.emit({ type: "redraw" });
    this.#tidy(this.#tidying.then(() => void ledger.history.save()));
  }

  /** The conversation changed outside a turn, as by a model switch. The suggestion stays; its work is dropped. */
  invalidate(reason: string): void {
    this.#tidy(this.#offer?.outdate(reason));
    this.#turn?.drop(reason);
    this.#foreseen = undefined;
    this.#conversation.throttle.conversationChanged();
  }

  /** For a new, resumed or switched conversation. */
  reset(): void {
    this.#dropOffer("the conversation was replaced");
    this.#foreseen = undefined;
    this.#tidy(this.#turn?.abandon("the conversation was replaced"));
    this.#turn = undefined;
    this.#base.clear();
    this.#conversation.ledger.reset();
    this.#conversation.throttle = new Throttle(this.#conversation.clock);
  }

  async close(): Promise<void> {
    this.#dropOffer("forerun closed");
    this.#tidy(this.#turn?.abandon("forerun closed"));
    this.#turn = undefined;
    await this.#tidying;
    await Promise.all([this.#reads?.stop(), this.#conversation.ledger.history.save()]);
  }

  /** One plain line that says what Tab would do, or undefined when there is nothing to say. */
  status(width = 60): string | undefined {
    const { ghost } = this.input;
    const pause = this.#conversation.throttle.pauseReason;
    if (ghost) return this.#offer?.status(ghost.text, width);
    return this.#turn ? this.#turn.status(width) : pause && clipped(`forerun paused · ${pause}`, width);
  }

  get canPreview(): boolean {
    return this.#offer?.attemptFor(this.input.current?.text)?.closed === false;
  }

  /** The steps and the diff of the suggestion on show. Undefined if it is not being run ahead. */
  async preview(): Promise<PreviewLine[] | undefined> {
    const attempt = this.canPreview ? this.#offer?.attemptFor(this.input.current?.text) : undefined;
    const { host, guard } = this.#conversation;
    return attempt && previewOf(attempt.run, host.messages, guard.root);
  }

  report(): Report {
    return reportOf(this.#conversation.ledger, this.#reads?.stats());
  }

  /** For the host's live read tool: `readFile`, through the cache that speculation warms. */
  read(path: string): Promise<Buffer> {
    const absolute = resolve(this.#conversation.guard.root, path);
    return this.#reads?.read(absolute) ?? readFile(absolute);
  }

  /** Prefetches the files that a reply or a tool's output names. */
  mention(text: string): void {
    this.#reads?.mention(text);
  }

  async #makeOffer(offer: Offer<Message, Config>, pipelined: Pipelined | undefined): Promise<void> {
    const { ledger } = this.#conversation;
    this.#offer = offer;
    const [suggestions] = await Promise.all([offer.guess(pipelined), this.#tidying]);
    await setImmediate();
    if (this.#offer !== offer || offer.dismissed) return;
    offer.candidates = suggestions.candidates;
    ledger.emit(
      suggestions.withheld
        ? { type: "withheld", reason: suggestions.withheld }
        : { type: "suggested", candidates: offer.candidates },
    );
    this.input.offer(offer.candidates, { immediate: pipelined !== undefined });
  }

  #inputChanged(change: FollowupChange): void {
    const { ledger } = this.#conversation;
    const [offer, { current }] = [this.#offer, this.input];
    if (change === "shown") ledger.count({ offers: 1 });
    if (offer && change === "shown") offer.shown = true;
    if (offer && change === "accepted") offer.tabbed = true;
    if (change === "dismissed") offer?.dismiss();
    if (current && change !== "shown") offer?.follow(current, change === "offered" ? 0 : SUGGESTION_DELAY_MS);
    ledger.emit({ type: "redraw" });
  }

  #dropOffer(reason: string): void {
    this.input.dismiss();
    this.#tidy(this.#offer?.close(reason));
    this.#offer = undefined;
  }

  #tidy(work: Promise<unknown> | undefined): void {
    if (work) this.#tidying = Promise.all([this.#tidying, work]).then(() => {});
  }

  #equip(): void {
    const { settings, guard, ledger } = this.#conversation;
    ledger.history.use(settings.history ? historyPath() : undefined);
    const isDenied = (path: string): boolean => this.#conversation.guard.denied(path) !== undefined;
    if (!settings.readCache) this.#tidy(this.#reads?.stop());
    this.#reads = settings.readCache
      ? (this.#reads ?? new ProjectReads({ root: guard.root, isDenied }))
      : undefined;
  }
}

function checked(given: Partial<Settings> | undefined, base: Settings = DEFAULT_SETTINGS): Settings {
  const { values, problems } = checkSettings(given);
  if (problems.length > 0) throw new ForerunError("invalid-argument", problems.join("; "));
  return { ...base, ...values };
}
