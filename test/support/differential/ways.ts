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
import type { Case } from "./kinds.ts";
import { type Message, messages, PROMPT, type Request, type Script } from "./model.ts";
import { LISTS } from "./tools.ts";

/** A speculation under way, and what the user can do to it. */
export interface Ahead {
  /** Resolves when the speculation has stopped by itself. */
  stopped: Promise<void>;
  halt?(by: "cycling" | "typing"): void;
  /** Returns the whole turn, its live end included. */
  accept(): Promise<Message[]>;
  abort(): Promise<void>;
}

export interface Start
  extends Pick<Case, "way" | "approvalMode" | "sandbox">,
    Partial<Pick<Case, "questions" | "typed" | "expires">>,
    Omit<Replaying, "forerun"> {
  /** Defaults to the agent's own. */
  host?: Host<Message, Script>;
  onEvent?(event: ForerunEvent): void;
}

const PAST_EXPIRY_MS = 31 * 60_000;

/** Skips the wait before a suggestion is shown or run. */
function hastyClock(): Clock & { skippedMs: number } {
  return {
    skippedMs: 0,
    now() {
      return Date.now() + this.skippedMs;
    },
    after(ms, callback) {
      const timer = setTimeout(callback, ms === SUGGESTION_DELAY_MS ? 0 : ms);
      return () => clearTimeout(timer);
    },
  };
}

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
  const settings = { approvalMode, sandbox, history: false, ...LISTS };
  const clock = hastyClock();
  const forerun = new Forerun(host, { settings, clock, onEvent });
  if (start.questions?.guessed === false) stopped.resolve();
  else forerun.turnEnded(base);
  return {
    stopped: stopped.promise,
    halt(by) {
      if (by === "cycling") return void (forerun.input.cycle() && forerun.input.cycle());
      forerun.input.type("x");
      stopped.resolve();
    },
    async accept() {
      if (start.expires) clock.skippedMs = PAST_EXPIRY_MS;
      const { typed } = start;
      for (let keys = 1; typed && keys <= typed.length; keys++) forerun.input.type(typed.slice(0, keys));
      if (!typed) forerun.input.accept();
      const prompt = typed ? (forerun.input.reword() ?? typed) : PROMPT;
      const turn = await (way === "replay"
        ? agent.play({ ...start, forerun }, [messages.user(prompt)])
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
