import { nextTurn } from "../../base/clock.ts";
import type { Host } from "../../base/host.ts";
import type { Settings } from "../../conversation/settings.ts";
import { saidIn } from "../../engine/said.ts";
import type { CallResult } from "../../engine/seed.ts";
import { objects, string } from "../wire/json.ts";
import { anthropicUsage } from "../wire/usage.ts";
import { type CallMod, Forks } from "./forks.ts";
import { type Coordinator, LiveCalls } from "./live-calls.ts";
import { Messages } from "./messages.ts";
import type { Event, Facts, Reply } from "./mod/protocol.ts";
import { hasHeld, type Predictions } from "./predictions.ts";
import { answerOf, type Message, notesIn, type Request, readRequest, type Setup } from "./request.ts";
import { allowsCommand } from "./rules.ts";
import { compare } from "./self-check.ts";
import { TESTED_VERSION } from "./settings.ts";
import { AheadTools } from "./tools/ahead.ts";

/** Prompts in a row that Claude Code added to, as a hook may do with every one, before none is run ahead. */
const MAX_PROMPT_MISSES = 2;
const UNSEEN = "forerun cannot read this provider's requests, or the conversation is over 3.5 MB";

/** What the loops of one conversation have in common. */
export interface Shared {
  callMod: CallMod;
  predictions: Predictions;
  facts(): Facts;
  settings(): Settings;
  /** Why the rules keep a file from the model, if they do. */
  denies(path: string): string | undefined;
  /** Why forerun need make no guess of its own, if it need not. */
  whyNoGuess(): string | undefined;
  redraw(): void;
}

/** One agent's requests and answers: the main conversation's, or a sub-agent's. */
export class Loop<Own extends Coordinator = Coordinator> {
  readonly forerun: Own;
  /** Those of the latest answer. */
  calls: LiveCalls;
  /** False between turns. */
  running = false;
  readonly #id: string;
  readonly #shared: Shared;
  readonly #messages: Messages;
  readonly #forks: Forks;
  readonly #ahead: AheadTools;
  /** The prompt of a turn that has yet to make its first request. */
  #prompt: string | undefined;
  #promptMisses = 0;
  /** When the latest request went to the model. Undefined if it was served. */
  #sentAt: number | undefined;

  /** `id` is empty for the main conversation. */
  constructor(id: string, shared: Shared, coordinate: (host: Host<Message, Setup>) => Own) {
    const { callMod, facts, predictions } = shared;
    this.#id = id;
    this.#shared = shared;
    this.#messages = new Messages((model) => predictions.nudgeFor(model));
    this.#forks = new Forks(id, callMod);
    this.#ahead = new AheadTools({
      messages: this.#messages,
      callMod,
      facts,
      whyNot: (conversation) => this.#whyElsewhere(conversation),
      isAsked: (call) => this.calls.isAsked(call),
      mayServe: () => facts().version === TESTED_VERSION || predictions.rows.some(hasHeld),
    });
    this.forerun = coordinate(this.#host());
    this.calls = this.#newCalls();
  }

  began(prompt: string): void {
    this.running = true;
    this.#prompt = prompt;
  }

  /** `mayServe` is false where Claude Code has sent the request already. */
  async requested(
    event: Event & { type: "request" },
    mayServe: boolean,
    signal: AbortSignal,
  ): Promise<Reply> {
    const before = this.calls;
    const request = event.body === undefined ? undefined : readRequest(event.url, event.betas, event.body);
    const calls = this.#newCalls();
    this.calls = calls;
    this.#sentAt = performance.now();
    if (!request) {
      before.close();
      calls.answered = UNSEEN;
      this.forerun.invalidate(UNSEEN);
      return {};
    }
    calls.request = request;
    const { isCheckable } = before;
    const foreseen = before.foreseen();
    const prompt = this.#prompt;
    this.#prompt = undefined;
    before.close();
    const last = request.history.findLast(({ role }) => role === "assistant");
    if (last && typeof before.answered === "object") last.tokens = before.answered.history.at(-1)?.tokens;
    // An answer that is still to come may need a verdict, and then the wait for it would have been in vain.
    if (!mayServe || request.generationConfig.wantsVerdicts) this.#forks.abort();
    let answer: Reply["answer"];
    const onChunks = ([chunk]: readonly unknown[]): void => {
      answer ??= chunk as Reply["answer"];
    };
    const served = await this.forerun.answer(request, { signal, onChunks });
    if (isCheckable)
      void Promise.all([foreseen, nextTurn()]).then(([results]) =>
        this.#check(request, before.answered, prompt ?? results),
      );
    if (!served || !answer) return {};
    this.#sentAt = undefined;
    calls.isAhead = true;
    calls.answered = { ...request, history: [...request.history, served.message] };
    return { answer };
  }

  answered({ content, usage = {} }: Event & { type: "answered" }): void {
    const { calls, forerun } = this;
    const { request } = calls;
    const sentAt = this.#sentAt;
    if (request && sentAt === undefined) return;
    if (!request || calls.answered) calls.answered = UNSEEN;
    else if (content) {
      const answer = answerOf(content, usage, this.#shared.facts().cwd);
      calls.answered = this.#messages.extend(request, answer);
      forerun.recordCall({
        request,
        answer,
        usage: anthropicUsage(usage),
        ms: performance.now() - (sentAt ?? 0),
      });
    } else calls.answered = "the model's answer was cut short";
    calls.tryQuestions();
  }

  #check(request: Request, before: Request | string | undefined, after: CallResult[] | string): void {
    const { predictions } = this.#shared;
    if (typeof before !== "object") return;
    const isPrompt = typeof after === "string";
    const hadCalls = saidIn(before.history.at(-1), this.#messages).calls.length > 0;
    // Nothing is run ahead after an interruption, for a notice that starts a turn, or where a hook prolongs one.
    if (isPrompt === hadCalls || after === "") return;
    const { cause, wouldFork } = compare(request, before, after, this.#messages);
    if (isPrompt) this.#promptMisses = cause && wouldFork ? this.#promptMisses + 1 : 0;
    predictions.add(request.model, cause, wouldFork && !isPrompt);
    const nudge = this.#messages.nudgeIn(request);
    if (nudge !== undefined) predictions.change(request.model, (row) => Object.assign(row, { nudge }));
  }

  #host(): Host<Message, Setup> {
    const { callMod, facts, denies, predictions, whyNoGuess } = this.#shared;
    const offered = (): Host<Message>["tools"] =>
      this.#ahead.offered(this.calls.request?.generationConfig.toolNames ?? []);
    return {
      cwd: facts().root,
      get tools() {
        return offered();
      },
      messages: this.#messages,
      callModel: async (request, options) => {
        const answer = await this.#forks.call(request, options, facts().cwd);
        // A fast model's answer stands in the conversation's own model's place.
        this.#messages.extend({ ...request, model: this.calls.request?.model ?? "" }, answer.message);
        return answer;
      },
      willApply: () => callMod({ type: "applying" }),
      veto: (call) => this.#ahead.veto(call),
      // The veto has the verdict of the rules. A plugin's hooks, and a sub-agent's own rules, cannot be seen.
      mayAsk: () => this.#id !== "" || facts().plugins.length > 0,
      allowsByName: ({ name, args }) => name === "Bash" && allowsCommand(facts(), string(args.command)),
      cannotFork: (_, purpose) => {
        if (!hasHeld(predictions.of(this.calls.request?.model ?? "")))
          return "forerun is still checking its predictions for this version and model";
        if (purpose === "suggestion") return whyNoGuess();
        const isInVain = !this.running && this.#promptMisses >= MAX_PROMPT_MISSES;
        return isInVain ? "Claude Code adds something to each prompt" : undefined;
      },
      reportsRuns: true,
      denies,
    };
  }

  /** A sub-agent may have a working tree of its own. Only its instructions say where it works. */
  #whyElsewhere({ generationConfig, history }: Request): string | undefined {
    if (this.#id === "") return undefined;
    const system = objects(generationConfig.body.system).map(({ text }) => string(text));
    const told = [...system, ...history.flatMap(notesIn)].join("\n");
    const folders = [...told.matchAll(/[Ww]orking directory: (.+)/g)].map(([, folder]) => folder);
    const isHere = folders.length > 0 && folders.every((folder) => folder === this.#shared.facts().cwd);
    return isHere ? undefined : "the sub-agent works in another folder";
  }

  #newCalls(): LiveCalls {
    const { facts, settings, redraw } = this.#shared;
    const triesQuestions = (): boolean => settings().speculation && settings().approvals;
    return new LiveCalls({ forerun: this.forerun, ahead: this.#ahead, facts, triesQuestions, redraw });
  }
}
