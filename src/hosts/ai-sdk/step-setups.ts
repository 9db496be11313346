import type { ModelCallOptions } from "../../index.ts";
import { unmarked } from "./messages.ts";
import { type MainCall, type Message, type Request, requestOf } from "./model.ts";

/** One of the program's calls without its conversation: `request.history` holds the instructions alone. */
interface Setup {
  main: MainCall;
  request: Request;
  key: string;
}

/**
 * `prepareStep` can give each step of a turn its own model, options and instructions, and middleware cannot
 * call it. So a fork copies the setup that the same step had in an earlier turn. The coordinator expects one
 * setup for a whole turn, so a live step that is set up as its fork was is reported with the first step's
 * setup.
 */
export class StepSetups {
  /** The setup that forks use, by step number. It changes only where a turn ends or stops to ask. */
  #foreseen: Setup[] = [];
  #turn: Setup[] = [];
  #latest: Setup | undefined;

  /** Notes one of the program's calls, and gives the request to match. */
  began(main: MainCall): Request {
    const { prompt } = main.params;
    const request = { ...requestOf(main.model, main.params), history: prompt.slice(0, startOf(prompt)) };
    const key = JSON.stringify({ ...request, history: request.history.map(unmarked) });
    const step = stepOf(prompt);
    this.#latest = { main: { ...main, params: { ...main.params, prompt: [] } }, request, key };
    this.#turn = [...this.#turn.slice(0, step), this.#latest];
    const [first] = this.#foreseen;
    if (!first || step === 0) return { ...request, history: prompt };
    if (this.#at(step)?.key === key) return under(first, prompt);
    // The fork was set up differently. The extra key prevents a match even if this setup equals the first.
    const generationConfig = { ...request.generationConfig, unforeseen: true };
    return { ...request, generationConfig, history: prompt };
  }

  /** Gives the conversation as the next turn's first request will have it. Undefined is a turn that failed. */
  ended(history: readonly Message[] | undefined): Request | undefined {
    const conversation = history && this.sofar(history);
    this.#turn = [];
    return conversation;
  }

  /** Takes this turn's setups so far for those of the forks, and gives the conversation as it will be matched. */
  sofar(history: readonly Message[]): Request | undefined {
    const turn = this.#turn;
    if (!turn[0]) return undefined;
    // The setups of later steps are kept after a shorter turn, unless that turn's own setups have changed.
    const asBefore = turn.every(({ key }, step) => key === this.#at(step)?.key);
    this.#foreseen = [...turn, ...(asBefore ? this.#foreseen.slice(turn.length) : [])];
    return under(turn[0], history);
  }

  /** The call to imitate and the request to send. A guess follows the latest call, whose prompt is cached. */
  fork(
    asked: Request,
    purpose: ModelCallOptions["purpose"],
  ): { main: MainCall; request: Request } | undefined {
    const setup = purpose === "suggestion" ? this.#latest : this.#at(stepOf(asked.history));
    return setup && { main: setup.main, request: under(setup, asked.history) };
  }

  #at(step: number): Setup | undefined {
    return this.#foreseen[step] ?? this.#foreseen.at(-1);
  }
}

function under({ request }: Setup, history: readonly Message[]): Request {
  return { ...request, history: [...request.history, ...history.slice(startOf(history))] };
}

/** Where the instructions end. */
function startOf(history: readonly Message[]): number {
  return Math.max(
    0,
    history.findIndex(({ role }) => role !== "system"),
  );
}

function stepOf(history: readonly Message[]): number {
  const turn = history.slice(history.findLastIndex(({ role }) => role === "user"));
  return turn.filter(({ role }) => role === "assistant").length;
}
