import type { DeniedCheck } from "../../base/boundary.ts";
import { KeptFiles } from "../../base/files/kept.ts";
import { printable } from "../../base/printable.ts";
import type { ForerunEvent } from "../../conversation/events.ts";
import { Forerun } from "../../conversation/forerun.ts";
import { DEFAULT_SETTINGS, type Settings } from "../../conversation/settings.ts";
import { type CommandReply, Commands } from "../kit/commands.ts";
import { withUnsent } from "../kit/keys.ts";
import { readSettings } from "../settings-file.ts";
import type { CallMod } from "./forks.ts";
import { Loop, type Shared } from "./loop.ts";
import type { Envelope, Facts, Order, Reply } from "./mod/protocol.ts";
import { NEEDED, Predictions, predictionLines } from "./predictions.ts";
import { PromptBox } from "./prompt-box.ts";
import type { Message, Setup } from "./request.ts";
import { deniedByRules, groundsOf } from "./rules.ts";
import { settingsFiles } from "./settings.ts";

const FIGURES = new KeptFiles("claude-conversations");

/** One of Claude Code's conversations, with its sub-agents: turns the mod's events into calls on the coordinator. */
export class Session {
  facts: Facts;
  readonly #order: (order: Order) => void;
  readonly #shared: Shared;
  readonly #main: Loop<Forerun<Message, Setup>>;
  readonly #agents = new Map<string, Loop>();
  readonly #box: PromptBox;
  readonly #commands: Commands<Message, Setup>;
  readonly #told = new Set<string>();
  #settings = DEFAULT_SETTINGS;
  #unsaved: Partial<Settings> = {};
  #denied: DeniedCheck;
  #question: (CommandReply & { type: "question" }) | undefined;
  #redrawing: NodeJS.Immediate | undefined;
  #drawn = "";

  static async open(facts: Facts, order: (order: Order) => void, callMod: CallMod): Promise<Session> {
    const session = new Session(facts, order, callMod);
    const { forerun } = session.#main;
    await Promise.all([session.#load(), forerun.ready]);
    forerun.reset(FIGURES.load(facts.sessionId));
    void FIGURES.sweep();
    void forerun.introduce().then((line) => line && session.#notify(line));
    return session;
  }

  private constructor(facts: Facts, order: (order: Order) => void, callMod: CallMod) {
    this.facts = facts;
    this.#order = order;
    this.#denied = deniedByRules(facts);
    this.#shared = {
      callMod,
      predictions: new Predictions(facts.version, () => this.#settings.history),
      facts: () => this.facts,
      settings: () => this.#settings,
      denies: (path) => this.#denied(path) && "a rule of Claude Code's keeps it from the model",
      whyNoGuess: () => this.#box.whyNoGuess,
      redraw: () => this.#redraw(),
    };
    const onEvent = (event: ForerunEvent): void => this.#hear(event);
    this.#main = new Loop(
      "",
      this.#shared,
      (host) => new Forerun(host, { settings: { history: false }, onEvent }),
    );
    this.#box = new PromptBox(this.#main.forerun);
    this.#commands = new Commands(this.#main.forerun, {
      files: settingsFiles(facts.root),
      settings: () => this.#settings,
      reload: (unsaved = {}) => this.#load(unsaved),
      isIdle: () => !this.#main.running && this.#agents.size === 0,
    });
  }

  /** All but what it waits for is done before it returns. */
  async take({ event, waits, late }: Envelope, signal: AbortSignal): Promise<Reply | undefined> {
    const loop: Loop = "loop" in event && event.loop ? this.#agent(event.loop) : this.#main;
    switch (event.type) {
      case "turn":
        if (loop === this.#main) this.#box.turnBegan(event.text);
        return void loop.began(event.text);
      case "request":
        if (loop === this.#main) this.#box.between.requested();
        return loop.requested(event, waits, signal);
      case "answered":
        return void loop.answered(event);
      case "called":
        return void loop.calls.called(event.id, late);
      case "asked":
        return void this.#loops.find(({ calls }) => calls.has(event.id))?.calls.asked(event.id, event.input);
      case "run":
        if (!waits) loop.forerun.invalidate("the call did not wait for forerun");
        return { result: await loop.calls.run(event.id, event.name, event.input, signal) };
      case "ended":
        loop.calls.ended(event.id, event.outcome);
        return void this.learn({ ...this.facts, cwd: event.cwd ?? this.facts.cwd });
      case "complete":
        return void (await this.#completed(event.loop, loop, event.answered));
      case "suggesting":
        return void this.#box.hostIsGuessing(event.isOver);
      case "suggested":
        return void this.#box.hostGuessed(event.text);
      case "typed":
        return void this.#box.typed(event.text);
      case "submit":
        return this.#box.entered(event.text, event.shown);
      case "tab":
        return this.#box.tabbed(event.text, event.shown);
      case "changed":
        // A command that is typed during a turn shows in that turn's next request anyway.
        return event.change === "command" && loop.running ? undefined : void this.#box.changed(event.change);
      case "resized":
        this.#box.columns = event.columns;
        return void this.#redraw();
      case "command":
        this.#box.settle();
        return this.#replyOf(await this.#commands.run(event.text), event.text.trim() === "");
      case "confirm":
        return this.#replyOf(await this.#question?.confirm());
      default:
        return undefined;
    }
  }

  learn(facts: Facts): void {
    const hasChanged = groundsOf(facts) !== groundsOf(this.facts);
    const hasLeftPlanMode = this.facts.mode === "plan" && facts.mode !== "plan";
    this.facts = facts;
    if (hasLeftPlanMode && !this.#main.running) this.#box.between.leftPlanMode();
    if (!hasChanged) return;
    this.#denied = deniedByRules(facts);
    for (const { forerun } of this.#loops) forerun.invalidate("Claude Code's folder, rules or hooks changed");
  }

  async close(): Promise<void> {
    this.#box.close();
    await Promise.all(this.#loops.map(({ forerun }) => forerun.close()));
    await this.#saveFigures();
  }

  get #loops(): Loop[] {
    return [this.#main, ...this.#agents.values()];
  }

  #agent(id: string): Loop {
    const loop =
      this.#agents.get(id) ?? new Loop(id, this.#shared, (host) => this.#main.forerun.subAgent(host));
    this.#agents.set(id, loop);
    return loop;
  }

  async #completed(id: string, loop: Loop, isAnswered: boolean): Promise<void> {
    const { answered } = loop.calls;
    loop.running = false;
    loop.calls.close();
    this.#redraw();
    if (this.#agents.delete(id)) return loop.forerun.close();
    const planning = this.facts.mode === "plan";
    const conversation = isAnswered && typeof answered === "object" ? answered : undefined;
    this.#box.turnEnded(conversation, {
      withhold: typeof answered === "string" ? answered : undefined,
      planning,
    });
    await Promise.all([this.#load(this.#unsaved), this.#saveFigures()]);
  }

  async #load(unsaved: Partial<Settings> = {}): Promise<void> {
    const { settings: stored, problems } = await readSettings(settingsFiles(this.facts.root));
    const settings = { ...stored, ...unsaved };
    this.#unsaved = unsaved;
    for (const problem of problems) this.#notify(problem);
    if (this.#settings !== DEFAULT_SETTINGS && JSON.stringify(settings) === JSON.stringify(this.#settings))
      return;
    this.#settings = settings;
    this.#main.forerun.configure(settings);
  }

  async #saveFigures(): Promise<void> {
    if (this.#settings.history) await FIGURES.save(this.facts.sessionId, this.#main.forerun.figures());
  }

  async #replyOf(reply: CommandReply | undefined, isReport = false): Promise<Reply> {
    this.#question = reply?.type === "question" ? reply : undefined;
    if (!reply || reply.type === "notice") return { text: reply?.text };
    const lines = reply.type === "preview" ? ((await this.#main.forerun.preview()) ?? []) : reply.lines;
    const texts = lines.map(({ text }) => text);
    if (reply.type === "question") return { text: texts.join("\n"), question: reply.title };
    const held = this.#shared.predictions.rows.flatMap(predictionLines);
    const checked =
      held.length > 0 ? held : [`Previews only, until ${NEEDED} of forerun's predictions have held`];
    const title = reply.type === "preview" ? "Preview of what Tab and Enter will do" : reply.title;
    return { text: [title, ...texts, ...(isReport ? checked : [])].join("\n") };
  }

  #hear(event: ForerunEvent): void {
    if (event.type === "redraw") this.#redraw();
    else if (event.type === "cleared") this.#box.cleared();
    else if (event.type === "notice") this.#notify(event.text);
    else if (event.type === "added") {
      const { text, send } = event;
      this.#order({
        type: "prompt",
        text: send ? text : withUnsent(text, this.#main.forerun.input.typed),
        send,
      });
    }
  }

  /** Each is told once. */
  #notify(text: string): void {
    if (!this.#told.has(text)) this.#order({ type: "log", text: printable(text) });
    this.#told.add(text);
  }

  #redraw(): void {
    this.#redrawing ??= setImmediate(() => {
      this.#redrawing = undefined;
      const effects = this.#loops.flatMap((loop) =>
        loop.calls.effects.map(
          ([id, lines]) => [id, { lines, inDialog: loop !== this.#main || loop.calls.isChoice(id) }] as const,
        ),
      );
      const status = this.#box.status();
      const takesTab = this.#main.forerun.input.addition !== undefined;
      const view = { status, takesTab, ghost: this.#box.ownGhost, effects: Object.fromEntries(effects) };
      if (JSON.stringify(view) !== this.#drawn) this.#order({ type: "view", view });
      this.#drawn = JSON.stringify(view);
    });
  }
}
