import type { ModelAnswer, ModelRequest, ToolCall, ToolResult } from "../base/host.ts";
import { because, type Reason, type ReasonCode } from "../base/reasons.ts";
import { type Accepted, inject } from "../engine/inject.ts";
import { sameCall } from "../engine/match.ts";
import type { RetireOptions } from "../engine/retirement.ts";
import { saidIn } from "../engine/said.ts";
import type { Speculation } from "../engine/speculation.ts";
import { reported } from "../engine/state.ts";
import type { AnswerOptions } from "../engine/step.ts";
import { onlyReads } from "../policy/verdict.ts";
import { type BegunCall, BegunCalls } from "./begun-calls.ts";
import type { Guess } from "./guess/guess.ts";
import type { Ahead } from "./offer.ts";
import type { PendingCall } from "./question.ts";
import { Questions } from "./questions.ts";
import { callLabel } from "./screen/command-label.ts";
import { joinedLine } from "./screen/status.ts";
import type { Speculator } from "./speculator.ts";

/** A fresh start may get past these boundaries. */
const PASSING: readonly ReasonCode[] = ["changed", "quicker-live", "limit"];
/** The share of recorded questions at which the first option was taken. */
const CHANCE_OF_OPTION = 0.45;

/** One of the host's turns: serves it what was done ahead, and works ahead again whenever it stops to ask. */
export class Turn<Message, Config> {
  readonly questions: Questions<Message, Config>;
  /** The guess for the prompt after this turn, if it was made ahead. */
  #next: Guess<Message, Config> | undefined;
  readonly #speculator: Speculator<Message, Config>;
  readonly #prompt: string;
  #speculation: Speculation<Message, Config> | undefined;
  /** The host's last answer, if it is known. */
  #answer: Message | undefined;
  readonly #begun: BegunCalls;

  /** `replays` is false where the work is injected at once, which leaves no idle time to work in. */
  constructor(
    speculator: Speculator<Message, Config>,
    prompt: string,
    { speculation, next, tabbed }: Ahead<Message, Config>,
    replays: boolean,
  ) {
    this.#speculator = speculator;
    this.#prompt = prompt;
    this.#next = next;
    this.#begun = new BegunCalls(speculator.clock);
    this.questions = new Questions(speculator, {
      current: () => this.#speculation,
      startAfresh: (pending, noModel) => this.#speculate(pending, noModel),
    });
    // Any turn may be served a spare command, but only one that was accepted is expected to be undone whole.
    speculator.undoLog.begin(prompt);
    if (!speculation && !tabbed) speculator.undoLog.end();
    // The user has accepted the work that a fast model had done, and no more of it.
    if (speculation) this.#take(speculation, replays && speculation.model === speculation.request.model);
  }

  /** The command that the host is waiting for, if any. */
  status(width: number): string | undefined {
    const joined = this.#speculation?.joined;
    return joined && joinedLine(joined, width);
  }

  /** Hands over the guess that was made ahead, if the turn has ended as the speculation did. */
  takeNext(ended: ModelRequest<Message, Config>): Guess<Message, Config> | undefined {
    const speculation = this.#speculation;
    const next = this.#next;
    if (!speculation || speculation.shape.difference(ended) || next?.closed) return undefined;
    this.#next = undefined;
    return next;
  }

  /** Serves as much of the turn as is done, at once. Each request goes through `answer`. */
  async inject(
    conversation: ModelRequest<Message, Config>,
    answer: Turn<Message, Config>["answer"],
    signal: AbortSignal | undefined,
  ): Promise<Accepted<Message>> {
    const speculation = this.#speculation;
    const next = this.#next;
    // Only the trace's own calls are retired. A spare may be one that waits for the host's checks.
    const retire = async (call: ToolCall) => speculation?.retirement.retire(call, { signal });
    const turn = { conversation, prompt: this.#prompt, access: this.#speculator.host.messages, signal };
    const accepted = await inject({ answer, retire }, speculation, turn);
    const pipelinedSuggestion = next?.arrived?.candidates[0]?.text;
    return accepted.completed ? { ...accepted, pipelinedSuggestion } : accepted;
  }

  async answer(
    request: ModelRequest<Message, Config>,
    options?: AnswerOptions,
  ): Promise<ModelAnswer<Message> | undefined> {
    this.questions.close();
    this.#begun.clear();
    const answer = await this.#speculation?.retirement.answer(request, options);
    // The guess for the next turn is of no use now, and a server with one slot would make this call wait for it.
    if (!answer) this.#next?.close();
    this.answered(answer?.message);
    return answer;
  }

  answered(message: Message | undefined): void {
    this.#answer = message;
  }

  retire(call: ToolCall, { signal, onOutput }: RetireOptions): Promise<ToolResult | undefined> {
    const { approvals, host, outside, undoLog } = this.#speculator;
    const asked = this.questions.decided(call, true);
    if (asked) undoLog.begin(callLabel(call));
    else approvals.ranUnasked(call);
    outside.executed(call, { wasAsked: asked !== undefined });
    const { trace, retirement } = this.#speculation ?? {};
    const earlier = this.#begun.all;
    const ran = host.reportsRuns ? () => this.#begun.ended(call) : undefined;
    const serve = async (): Promise<ToolResult | undefined> => {
      // The trace's own result comes first, since the answers after it were made for that one.
      const prefersSpare = !trace?.stepOf(call)?.value && this.#speculator.hasSpare(call);
      const result =
        (prefersSpare ? await this.#spare(call, earlier, signal) : undefined) ??
        (await retirement?.retire(call, { signal, onOutput, ran })) ??
        (prefersSpare ? undefined : await this.#spare(call, earlier, signal));
      if (
        !result &&
        asked !== "choice" &&
        !retirement?.predicted(call) &&
        !onlyReads(call, host.tools[call.name])
      )
        undoLog.ranLive(callLabel(call));
      if (!result && !trace?.head) this.#next?.close();
      return result;
    };
    const served = serve();
    this.#begun.add({ call, served });
    return served;
  }

  ran(call: ToolCall): void {
    this.#begun.end(call);
  }

  refused(call: ToolCall): void {
    this.#begun.end(call);
    this.#speculator.outside.refused(call);
    this.#speculation?.refuse(call);
    this.#next?.close();
    this.questions.refused(call);
  }

  /** Drops the work. The turn may go on, and its next question starts afresh. */
  discard(reason: Reason): void {
    this.#speculator.undoLog.end();
    this.#begun.clear();
    this.#next?.close();
    this.questions.close();
    this.#speculator.tidy(this.#speculation?.discard(reason));
  }

  #take(speculation: Speculation<Message, Config>, grows: boolean, isOnShow = false): void {
    const { ledger } = this.#speculator;
    const prompt = this.#prompt;
    this.#speculation = speculation;
    if (!speculation.accept(ledger.throttle.patienceMs, { grows, isOnShow })) return;
    void speculation.trace.ended.then(({ cause, ...end }) =>
      ledger.emit({ type: "replayed", prompt, ...end, code: cause?.code, reason: cause?.reason }),
    );
    // It was paused while the user typed.
    if (grows && speculation.state.status === "paused" && speculation.trace.head) this.#run(speculation);
  }

  #run(speculation: Speculation<Message, Config>): void {
    const { ledger } = this.#speculator;
    void speculation.run().then((state) => {
      if (state.status !== "paused")
        ledger.emit({ type: "stopped", prompt: this.#prompt, state: reported(state) });
      ledger.emit({ type: "redraw" });
    });
  }

  /** Starts a speculation from a pending call, or says why not. */
  #speculate(
    { conversation, call, results = [], approvalMode, assumed }: PendingCall<Message, Config>,
    whyNoModel: Reason | undefined,
  ): Speculation<Message, Config> | Reason {
    const { ledger, settings } = this.#speculator;
    const lasting = !assumed && this.#lastingBoundary(call, approvalMode);
    if (lasting) return lasting;
    if (this.#begun.all.some((begun) => !results.some((it) => sameCall(it.call, begun.call))))
      return because("in-use", "another call is still running");
    // Trying the call itself costs no tokens, so its effect is shown whatever the budget says.
    const noModel =
      whyNoModel ??
      this.#speculator.whyHostForbids(conversation.model, "speculation") ??
      ledger.throttle.whyNoFork(true);
    const mode = settings.approvalMode === "plan" ? "plan" : approvalMode;
    const seed = {
      conversation,
      prompt: this.#prompt,
      results,
      assumed: assumed && { call, result: assumed.result },
    };
    this.#speculation?.part(because("changed", "it no longer held at a question"));
    const made = this.#speculator.speculate(seed, conversation.model, {
      mode,
      noModel,
      chance: assumed ? CHANCE_OF_OPTION : ledger.budget.chanceOfYes,
    });
    if ("code" in made) return made;
    this.#take(made, true, assumed !== undefined);
    this.#run(made);
    return made;
  }

  /** A command that was run for another prompt. It overtakes a live sibling only if neither changes a file. */
  async #spare(
    call: ToolCall,
    earlier: readonly BegunCall[],
    signal: AbortSignal | undefined,
  ): Promise<ToolResult | undefined> {
    if (!this.#speculator.hasSpare(call)) return undefined;
    const { tools, messages } = this.#speculator.host;
    const { calls } = saidIn(this.#answer, messages);
    const at = calls.findIndex(({ id }) => id === call.id);
    const live = calls.filter(
      ({ id }, place) => place < at && !earlier.some((begun) => begun.call.id === id),
    );
    for (const begun of earlier) if (!(await begun.served)) live.push(begun.call);
    if (!live.every((sibling) => onlyReads(sibling, tools[sibling.name]))) return undefined;
    return this.#speculator.retireSpare(call, { signal, mayChange: live.length === 0 });
  }

  /** The reason of a boundary at or before this call, which a fresh start would only meet again. */
  #lastingBoundary(call: ToolCall, approvalMode: PendingCall<Message>["approvalMode"]): Reason | undefined {
    const { state, trace } = this.#speculation ?? {};
    if (state?.status !== "boundary" || PASSING.includes(state.code)) return undefined;
    if (approvalMode && state.code === "needs-approval") return undefined;
    const isBefore = trace?.mayGrow && !trace.stepOf(call)?.value;
    return isBefore || (state.call && sameCall(state.call, call))
      ? because(state.code, state.reason)
      : undefined;
  }
}
