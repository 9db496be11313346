import { randomUUID } from "node:crypto";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type {
  CallContext,
  Caller,
  Evaluation,
  Execute,
  Input,
  Outcome,
  Question,
  Rule,
  ServerApi,
  ShellStart,
} from "../api.ts";

/** A timeout that nobody gives. It marks a command for the shell hook, which is not told whose command it is. */
const FIRST_MARK = 2 ** 40;
const DEFAULT_TIMEOUT_MS = 120_000;

export type Effect = Rule["effect"];

/** A call that has been given its permissions, or has run. */
export type Passage = { granted: readonly Question[] } | { outcome: Outcome };

/**
 * OpenCode's tools ask for permission in the middle of their own code. To learn what they would ask, or to have
 * them ask and then do nothing, the gate starts the real tool and stops it before it acts. So every verdict and
 * every dialog is OpenCode's own.
 */
export class Gate {
  readonly #api: ServerApi;
  /** By session and call: hears each request for permission that the rules do not deny. */
  readonly #watchers = new Map<string, (evaluation: Evaluation) => void>();
  readonly #marked = new Map<number, (start: ShellStart) => void>();
  /** A stopped tool relies on the hooks, which must outlive it. */
  readonly #rehearsals = new Set<Promise<unknown>>();
  #nextMark = FIRST_MARK;
  #closed = false;

  constructor(api: ServerApi) {
    this.#api = api;
  }

  async install(): Promise<void> {
    await this.#api.permission.hook("evaluate", (evaluation) =>
      this.#watchers.get(`${evaluation.sessionID} ${evaluation.source?.id}`)?.(evaluation),
    );
    await this.#api.shell.hook("create.before", (start) => this.#marked.get(start.timeout)?.(start));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#rehearsals);
  }

  /** What the rules, the user's saved answers and other plugins say. Nobody is asked. */
  async verdict(who: Omit<Caller, "id">, action: string, resources: readonly string[]): Promise<Effect> {
    const { sessionID, agent, messageID } = who;
    const id = `forerun_${randomUUID()}`;
    let verdict = (): Effect => "deny";
    const source = { type: "tool", messageID, id } as const;
    await this.#rehearse(() =>
      this.#watching(
        { sessionID, id },
        (evaluation) => {
          verdict = pin(evaluation, "effect", "deny");
        },
        () => this.#api.permission.assert({ sessionID, agent, action, resources, source }),
      ),
    );
    return verdict();
  }

  /**
   * The verdict on a command, and the shell, folder and environment that it would get. Undefined if the tool is
   * not OpenCode's own, or another plugin keeps the gate from stopping it.
   */
  async foresee(
    shell: Execute,
    input: Input,
    who: Omit<Caller, "id">,
  ): Promise<{ effect: Effect; start: ShellStart } | undefined> {
    const attempt = async (given: Input): Promise<{ effect: Effect; start: ShellStart } | undefined> => {
      const id = `forerun_${randomUUID()}`;
      const context = { ...who, id, signal: new AbortController().signal, progress: async () => {} };
      const verdicts: (() => Effect)[] = [];
      let run: Disarmed | undefined;
      await this.#rehearse(async () => {
        // With the shell disarmed, letting each request through only leads to the next one.
        const note = (evaluation: Evaluation): unknown => verdicts.push(pin(evaluation, "effect", "allow"));
        run = await this.#watching(context, note, () => this.#disarmed(shell, given, context));
      });
      const effects = [run?.reached ? "allow" : "deny", ...verdicts.map((verdict) => verdict())];
      const effect = (["deny", "ask"] as const).find((each) => effects.includes(each)) ?? "allow";
      return run?.start && { effect, start: run.start };
    };
    // An empty command does no harm if it cannot be stopped.
    return (await attempt({ command: "" })) && attempt(input);
  }

  /** Runs a real tool outside any turn. Undefined if it failed, or needed a permission that the rules do not give. */
  async unasked(
    tool: Execute,
    input: Input,
    who: Omit<Caller, "id">,
    signal: AbortSignal,
  ): Promise<Outcome | undefined> {
    const context = { ...who, id: `forerun_${randomUUID()}`, signal, progress: async () => {} };
    // A later plugin may still turn an `allow` into a question, which must not open a dialog.
    const refuseQuestions = (evaluation: Evaluation): void => {
      let { effect } = evaluation;
      Object.defineProperty(evaluation, "effect", {
        get: () => (effect === "allow" ? effect : "deny"),
        set(next: Effect) {
          effect = next;
        },
      });
    };
    let outcome: Outcome | undefined;
    await this.#rehearse(async () => {
      outcome = await this.#watching(context, refuseQuestions, () => tool(input, context));
    });
    return outcome;
  }

  /** Runs a real tool, but stops it at the first request for permission that `stops` picks. */
  async until(
    tool: Execute,
    input: Input,
    context: CallContext,
    stops: (evaluation: Evaluation, earlier: number) => boolean,
  ): Promise<{ outcome: Outcome } | { stopped: Question; passed: Question[] }> {
    const passed: Question[] = [];
    let stopped: Question | undefined;
    const watch = (evaluation: Evaluation): void => {
      if (!stops(evaluation, passed.length)) return void passed.push(evaluation);
      stopped = evaluation;
      pin(evaluation, "effect", "deny");
    };
    try {
      return { outcome: await this.#watching(context, watch, () => tool(input, context)) };
    } catch (error) {
      if (stopped) return { stopped, passed };
      throw error;
    }
  }

  /** Puts a file tool's request as the tool would have, with its dialog if the rules ask. Rejects as the tool does. */
  ask({ sessionID, agent, action, resources, metadata, source }: Question): Promise<void> {
    return this.#api.permission.assert({
      sessionID,
      agent,
      action,
      resources,
      metadata,
      source,
      save: ["*"],
    });
  }

  /** Has the shell tool ask for all that the command needs, and start nothing. Rejects as the tool does. */
  async askForCommand(shell: Execute, input: Input, context: CallContext): Promise<Passage> {
    const granted: Question[] = [];
    const run = await this.#watching(
      context,
      (evaluation) => granted.push(evaluation),
      () => this.#disarmed(shell, input, context),
    );
    if (run.outcome) return { outcome: run.outcome };
    if (run.reached) return { granted };
    throw run.error;
  }

  /** Runs a real tool, which does not ask again for what the user has just granted. */
  runGranted(
    tool: Execute,
    input: Input,
    context: CallContext,
    granted: readonly Question[],
  ): Promise<Outcome> {
    const grant = (evaluation: Evaluation): void => {
      const same = ({ action, resources }: Question): boolean =>
        action === evaluation.action && isDeepStrictEqual([...resources], [...evaluation.resources]);
      if (evaluation.effect === "ask" && granted.some(same)) pin(evaluation, "effect", "allow");
    };
    return this.#watching(context, grant, () => tool(input, context));
  }

  /** Runs the shell tool with a shell that does not exist. It keeps its name, by which OpenCode picks a parser. */
  async #disarmed(shell: Execute, input: Input, context: CallContext): Promise<Disarmed> {
    const mark = this.#nextMark++;
    const nowhere = `/forerun-absent-${randomUUID()}`;
    let start = (): ShellStart | undefined => undefined;
    this.#marked.set(mark, (event) => {
      event.timeout = typeof input.timeout === "number" ? input.timeout : DEFAULT_TIMEOUT_MS;
      const wanted = pin(event, "shell", join(nowhere, basename(event.shell)));
      start = () => ({ ...event, shell: wanted() });
    });
    try {
      return { outcome: await shell({ ...input, timeout: mark }, context), reached: false };
    } catch (error) {
      return { error, start: start(), reached: String(Object(error).error?.message).includes(nowhere) };
    } finally {
      this.#marked.delete(mark);
    }
  }

  async #rehearse(work: () => Promise<unknown>): Promise<void> {
    if (this.#closed) return;
    const done = work().catch(() => {});
    this.#rehearsals.add(done);
    await done;
    this.#rehearsals.delete(done);
  }

  async #watching<T>(
    { sessionID, id }: Pick<Caller, "sessionID" | "id">,
    watch: (evaluation: Evaluation) => void,
    work: () => Promise<T>,
  ): Promise<T> {
    this.#watchers.set(`${sessionID} ${id}`, watch);
    try {
      return await work();
    } finally {
      this.#watchers.delete(`${sessionID} ${id}`);
    }
  }
}

interface Disarmed {
  /** Whether the tool got as far as starting the shell, which is after all its questions. */
  reached: boolean;
  start?: ShellStart;
  error?: unknown;
  /** Set if the mark was lost, so that the command really ran. */
  outcome?: Outcome;
}

/** Fixes a field of a hook's event, whatever later plugins write to it. Returns how to read what it would have been. */
function pin<Event, Key extends keyof Event>(event: Event, key: Key, value: Event[Key]): () => Event[Key] {
  let written = event[key];
  Object.defineProperty(event, key, {
    get: () => value,
    set(next: Event[Key]) {
      written = next;
    },
  });
  return () => written;
}
