import {
  abortSpeculation,
  acceptSpeculation,
  type Clock,
  Forerun,
  type ForerunEvent,
  type Host,
  SUGGESTION_DELAY_MS,
  startSpeculation,
} from "../../../src/index.ts";
import type { Agent, Replaying } from "./agent.ts";
import type { Case } from "./cases.ts";
import { type Message, PROMPT, type Request, type Script } from "./model.ts";

/** A speculation under way, and what the user can do to it. */
export interface Ahead {
  /** Resolves when the speculation has stopped by itself. */
  stopped: Promise<void>;
  halt?(by: "cycling" | "typing"): void;
  /** Returns the whole turn, its live end included. */
  accept(): Promise<Message[]>;
  abort(): Promise<void>;
}

export interface Start extends Pick<Case, "way" | "approvalMode" | "sandbox">, Omit<Replaying, "forerun"> {
  /** Defaults to the agent's own. */
  host?: Host<Message, Script>;
  onEvent?(event: ForerunEvent): void;
}

/** Skips the wait before a suggestion is shown or run. */
const hastyClock: Clock = {
  now: () => Date.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, ms === SUGGESTION_DELAY_MS ? 0 : ms);
    return () => clearTimeout(timer);
  },
};

/** Starts running the prompt ahead through the public API, in one of the three ways that a host can. */
export function runAhead(agent: Agent, base: Request, start: Start): Ahead {
  const { way, approvalMode, sandbox, host = agent.host } = start;
  const stopped = Promise.withResolvers<void>();
  const onEvent = (event: ForerunEvent) => {
    start.onEvent?.(event);
    if (event.type === "stopped" && event.state.status !== "aborted") stopped.resolve();
  };
  if (way === "acceptSpeculation") {
    const speculation = startSpeculation(host, base, PROMPT, { approvalMode, sandbox, onEvent });
    return {
      stopped: stopped.promise,
      accept: async () => agent.finish(await acceptSpeculation(speculation, { current: base })),
      abort: () => abortSpeculation(speculation),
    };
  }
  const settings = { approvalMode, sandbox, history: false };
  const forerun = new Forerun(host, { settings, clock: hastyClock, onEvent });
  forerun.turnEnded(base);
  return {
    stopped: stopped.promise,
    halt(by) {
      if (by === "cycling") return void (forerun.input.cycle() && forerun.input.cycle());
      forerun.input.type("x");
      stopped.resolve();
    },
    async accept() {
      forerun.input.accept();
      const turn = await (way === "replay"
        ? agent.play({ ...start, forerun })
        : agent.finish(await forerun.inject(PROMPT, { current: base })));
      await forerun.close();
      return turn;
    },
    abort() {
      forerun.submit("something else");
      return forerun.close();
    },
  };
}
