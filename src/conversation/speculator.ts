import { readFile } from "node:fs/promises";
import { resolve } from "node:path";
import { Boundary } from "../base/boundary.ts";
import type { Clock } from "../base/clock.ts";
import type { Host, ModelCallOptions, ToolCall, ToolResult } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import { ProjectReads } from "../cache/project-reads.ts";
import type { Seed } from "../engine/seed.ts";
import type { SpareOptions } from "../engine/spares.ts";
import { Speculation, type SpeculationOptions } from "../engine/speculation.ts";
import type { Step, ToolStep } from "../engine/step.ts";
import { kindOfCall } from "../policy/verdict.ts";
import { type Guard, guardsFor } from "../workspace/guard.ts";
import { UndoLog } from "../workspace/undo/log.ts";
import { Workspace } from "../workspace/workspace.ts";
import { historyPath } from "./accounts/history-file.ts";
import type { Ledger } from "./accounts/ledger.ts";
import { Approvals } from "./approvals.ts";
import { stepEvent } from "./events.ts";
import { withListedTools } from "./listed-tools.ts";
import { ListingOffers, offerText } from "./listing-offers.ts";
import { OutsideReads } from "./outside-reads.ts";
import type { Settings } from "./settings.ts";

/** A guess that is likelier right than wrong. */
const CONFIDENT = 0.5;

/** Makes one conversation's speculations under its settings, books what they do, and sees them cleared away. */
export class Speculator<Message, Config> {
  readonly host: Host<Message, Config>;
  readonly clock: Clock;
  readonly ledger: Ledger;
  readonly undoLog: UndoLog;
  readonly approvals: Approvals;
  readonly outside: OutsideReads;
  readonly #offers = new ListingOffers();
  readonly #guardFor: (settings: Settings) => Guard;
  /** Those that still have an overlay: under way, or ended with commands to spare. */
  readonly #open = new Set<Speculation<Message, Config>>();
  /** Those of the sub-agents that are running. */
  readonly #children = new Set<Speculator<Message, Config>>();
  readonly #parent: Speculator<Message, Config> | undefined;
  #settings: Settings;
  #guard: Guard;
  #reads: ProjectReads | undefined;
  #tidying: Promise<unknown> = Promise.resolve();

  constructor(
    host: Host<Message, Config>,
    settings: Settings,
    clock: Clock,
    ledger: Ledger,
    parent?: Speculator<Message, Config>,
  ) {
    this.#parent = parent;
    this.host = host;
    this.clock = clock;
    this.ledger = ledger;
    this.#settings = settings;
    this.#guardFor = guardsFor(host.cwd, (path, known) => host.denies?.(path, known));
    this.#guard = this.#guardFor(settings);
    this.undoLog = parent?.undoLog ?? new UndoLog(this.#guard.root);
    this.approvals = new Approvals(host, this.#guard.root, ledger.history, () => this.#settings.approvals);
    this.outside = new OutsideReads(host, this.#guard.root);
    this.#equip();
  }

  get settings(): Settings {
    return this.#settings;
  }

  /** Undefined while the read cache is off. */
  get reads(): ProjectReads | undefined {
    return this.#reads;
  }

  /** Resolves when discarded work has been removed, and accepted work touches the project no more. */
  get tidied(): Promise<unknown> {
    return this.#tidying;
  }

  configure(settings: Settings): void {
    this.#settings = settings;
    this.#guard = this.#guardFor(settings);
    this.#equip();
    for (const child of this.#children) {
      child.configure(settings);
      child.discardAll(because("host-changed", "the settings changed"));
    }
  }

  /** For a sub-agent, which has tools and rules of its own. */
  forSubAgent(host: Host<Message, Config>): Speculator<Message, Config> {
    const child = new Speculator(host, this.#settings, this.clock, this.ledger, this);
    this.#children.add(child);
    return child;
  }

  async leaveParent(): Promise<void> {
    if (this.#parent) this.#parent.#children.delete(this);
    this.#parent?.tidy(this.tidied);
    await this.tidied;
  }

  /** Makes a speculation, which has yet to be run, or says why that failed. `chance` is that of its being used. */
  speculate(
    seed: Seed<Message, Config>,
    model: string,
    {
      mode = this.#settings.approvalMode,
      noModel,
      chance,
    }: Partial<Pick<SpeculationOptions<Message>, "mode" | "noModel">> & { chance: number },
  ): Speculation<Message, Config> | Reason {
    const { clock, ledger, settings } = this;
    const guard = { ...this.#guard, mode };
    const host = withListedTools(this.host, settings, this.#guard);
    const { prompt } = seed;
    const onMainModel = model === seed.conversation.model;
    try {
      // A guess that has been taken is lost only to a no at an approval prompt.
      const chanceNow = (): number =>
        speculation.accepted && !seed.results ? ledger.budget.chanceOfYes : chance;
      const speculation: Speculation<Message, Config> = new Speculation(host, seed, {
        workspace: new Workspace({
          host,
          clock,
          guard,
          undo: this.undoLog,
          readReal: (path) => this.read(path),
          readFolders: this.outside.folders,
        }),
        clock,
        model,
        mode,
        noModel,
        whyTooCostly: (unserved) => ledger.budget.whyNoWork(chanceNow(), unserved),
        runsLong: settings.longRuns && !seed.results && chance >= CONFIDENT,
        consent: this.approvals,
        maxTokens: settings.maxTokens,
        expiryMs: settings.expiryMinutes * 60_000,
        summarise: true,
        onStep: (step) => this.#stepped(prompt, step, onMainModel),
        onLeave: (step) => step.kind === "model" && ledger.stepLeft(step),
        onPrediction: (held) => ledger.throttle.predicted(held),
        onProgress: () => ledger.emit({ type: "redraw" }),
      });
      this.#open.add(speculation);
      void speculation.closed.then(() => this.#open.delete(speculation));
      ledger.emit({ type: "started", prompt, model, ...(seed.results && { atQuestion: true }) });
      this.#reads?.mention(prompt);
      return speculation;
    } catch (error) {
      return because("failed", `forerun failed: ${error}`);
    }
  }

  /** Why the host allows no model call ahead just now, if it does not. */
  whyHostForbids(model: string, purpose: ModelCallOptions["purpose"]): Reason | undefined {
    const why = this.host.cannotFork?.(model, purpose);
    return why ? because("stopped-by-host", why) : undefined;
  }

  get spareCount(): number {
    return [...this.#open].reduce((sum, { trace }) => sum + trace.spares.size, 0);
  }

  hasSpare(call: ToolCall): boolean {
    return [...this.#open].some(({ trace }) => trace.spares.has(call));
  }

  /** Serves a command that a speculation had finished before the conversation went another way. */
  async retireSpare(call: ToolCall, options: SpareOptions): Promise<ToolResult | undefined> {
    const since = this.clock.now();
    for (const { trace } of [...this.#open].reverse()) {
      const result = await trace.spares.retire(call, options);
      if (!result) continue;
      const savedMs = Math.round((result.ranMs ?? 0) - (this.clock.now() - since));
      this.ledger.emit({ type: "reused", call, savedMs });
      return result;
    }
    return undefined;
  }

  /** Drops all work, spare commands too. */
  discardAll(reason: Reason): void {
    for (const speculation of this.#open) this.tidy(speculation.discard(reason));
  }

  read(path: string): Promise<Buffer> {
    const absolute = resolve(this.#guard.root, path);
    return this.#reads?.read(absolute) ?? readFile(absolute);
  }

  /** Adds to what `tidied` waits for. */
  tidy(work: Promise<unknown> | undefined): void {
    if (work) this.#tidying = Promise.all([this.#tidying, work]).then(() => {});
  }

  #stepped(prompt: string, step: Step<Message>, onMainModel: boolean): void {
    const { throttle } = this.ledger;
    if (step.kind === "tool") {
      if (step.value && !step.value.held) this.#reads?.mention(step.value.result.text);
      this.#offerListing(step);
    } else if (step.value) {
      throttle.forkCall(step.value.answer.usage, onMainModel);
      const summary = this.host.messages.read(step.value.answer.message);
      if (summary.role === "assistant") this.#reads?.mention(summary.text);
    } else if (step.progress.state === "failed") throttle.failed(step.progress.error);
    this.ledger.emit(stepEvent(prompt, step));
    this.ledger.emit({ type: "redraw" });
  }

  /** A list does not help with a call that the host asks about. A host without rules has no `/forerun allow` either. */
  #offerListing({ call, progress, asks }: ToolStep): void {
    const error = progress.state === "failed" ? progress.error : undefined;
    if (!(error instanceof Boundary) || error.code !== "needs-outside" || asks || !this.host.allowsByName)
      return;
    const entries = this.#offers.stopped(call, kindOfCall(call, this.host.tools[call.name]));
    if (entries.length > 0) this.ledger.emit({ type: "notice", text: offerText(entries) });
  }

  #equip(): void {
    this.ledger.history.use(this.#settings.history ? historyPath() : undefined);
    const isDenied = (path: string): boolean => this.#guard.denied(path) !== undefined;
    if (!this.#settings.readCache) this.tidy(this.#reads?.stop());
    this.#reads =
      this.#settings.readCache && !this.#parent
        ? (this.#reads ?? new ProjectReads({ root: this.#guard.root, isDenied }))
        : undefined;
  }
}
