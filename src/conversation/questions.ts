import type { ToolCall } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import { sameCall } from "../engine/match.ts";
import type { Speculation } from "../engine/speculation.ts";
import { type PendingCall, Question } from "./question.ts";
import { choiceLines } from "./screen/choice.ts";
import { effectLines } from "./screen/effect.ts";
import type { PreviewLine } from "./screen/preview.ts";
import type { Speculator } from "./speculator.ts";
import { MAX_PAID_RERUNS, MAX_RERUNS } from "./stale-watch.ts";

/** The work of the turn in which the questions come. */
export interface TurnWork<Message, Config> {
  current(): Speculation<Message, Config> | undefined;
  /** Replaces it with work that starts from a pending call, or says why not. */
  startAfresh(
    pending: PendingCall<Message, Config>,
    noModel: Reason | undefined,
  ): Speculation<Message, Config> | Reason;
}

/** The approval prompts since the host's last answer. Each is shown what a yes will do, for as long as that is true. */
export class Questions<Message, Config> {
  readonly #speculator: Speculator<Message, Config>;
  readonly #work: TurnWork<Message, Config>;
  readonly #asked: Question<Message, Config>[] = [];

  constructor(speculator: Speculator<Message, Config>, work: TurnWork<Message, Config>) {
    this.#speculator = speculator;
    this.#work = work;
  }

  /** Resolves when it is known what a yes will do, or that it will not be known. */
  async asking(pending: PendingCall<Message, Config>): Promise<void> {
    const { ledger, approvals } = this.#speculator;
    const { call } = pending;
    const known = this.#about(call);
    const question = known ?? new Question(pending);
    // A host asks again when a sibling call has ended, which may have been all that stood in the way.
    question.pending = pending;
    if (known && (known.prospect.kind !== "live" || known.prospect.code !== "in-use")) return;
    if (!known) this.#asked.push(question);
    if (!pending.assumed) approvals.asked(call);
    if (!this.#isOn) return;
    if (!known && !pending.assumed) ledger.emit({ type: "asked", call });
    await this.#try(question);
    void this.#keepTrue(question);
  }

  effect(call: ToolCall, rows = 14): PreviewLine[] | undefined {
    const question = this.#about(call);
    if (!question || !this.#isOn) return undefined;
    if (question.pending.assumed) return choiceLines(question, question.pending.assumed.label);
    if (question.prospect.kind !== "live")
      question.introduces ??= this.#speculator.ledger.history.introduce();
    return effectLines(question, { rows, introduce: question.introduces === true });
  }

  /** Says what the user was asked, if anything. */
  decided(call: ToolCall, approved: boolean): "approval" | "choice" | undefined {
    const question = this.#about(call);
    if (!question) return undefined;
    question.close();
    if (question.pending.assumed) return "choice";
    this.#speculator.approvals.answered(call, approved);
    if (this.#isOn) this.#speculator.ledger.emit({ type: "answered", call, approved });
    return "approval";
  }

  /** Also closes the questions whose steps were built on the call, so that the host can ask about them afresh. */
  refused(call: ToolCall): void {
    this.decided(call, false);
    for (const question of this.#asked)
      if (question.prospect.kind === "ready" && question.prospect.step.fate) question.close();
  }

  close(): void {
    for (const question of this.#asked.splice(0)) question.close();
  }

  get #isOn(): boolean {
    const { speculation, approvals } = this.#speculator.settings;
    return speculation && approvals;
  }

  #about(call: ToolCall): Question<Message, Config> | undefined {
    return this.#asked.find((question) => question.open && sameCall(question.call, call));
  }

  /** Finds what a yes will do: from the work that is there, or else from a fresh start. */
  async #try(question: Question<Message, Config>, noModel?: Reason): Promise<void> {
    const current = this.#work.current();
    // Only work that started from a choice knows its answer.
    const mayHaveIt = current && !current.trace.over && !question.pending.assumed;
    let missed = mayHaveIt ? await question.follow(current) : because("went-on");
    if (missed && question.open) {
      // The question about a sibling call may have started afresh meanwhile.
      if (current !== this.#work.current()) return this.#try(question, noModel);
      const made = this.#work.startAfresh(question.pending, noModel);
      missed = "code" in made ? made : await question.follow(made);
    }
    if (missed) question.prospect = { kind: "live", ...missed };
    this.#speculator.ledger.emit({ type: "redraw" });
  }

  /** While the question is open, takes down an effect that has gone stale, and tries the call again. */
  async #keepTrue(question: Question<Message, Config>): Promise<void> {
    const { ledger, clock } = this.#speculator;
    for (let reruns = 1; reruns <= MAX_RERUNS + 1; reruns++) {
      const cause = await question.outdated(clock);
      if (!cause) return;
      question.prospect = reruns > MAX_RERUNS ? { kind: "live", ...cause } : { kind: "running" };
      ledger.emit({ type: "stale", ...cause });
      ledger.emit({ type: "redraw" });
      if (reruns <= MAX_RERUNS) await this.#try(question, reruns > MAX_PAID_RERUNS ? cause : undefined);
    }
  }
}
