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

type Watcher = (evaluation: Evaluation) => void | Promise<void>;

/** One of OpenCode's own tools, and what OpenCode calls it with. */
export interface Invocation {
  tool: Execute;
  input: Input;
  context: CallContext;
}

/**
 * OpenCode's tools ask for permission in the middle of their own code. To learn what they would ask, or to have
 * them ask and then do nothing, this starts the real tool and stops it before it acts. So every verdict and
 * every dialog is OpenCode's own.
 */
export class Interceptor {
  readonly #api: ServerApi;
  /** By session and call: hears each request for permission that the rules do not deny. */
  readonly #watchers = new Map<string, Watcher>();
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
    const context = contextFor(who);
    const { sessionID, agent, messageID, id } = context;
    let verdict = (): Effect => "deny";
    const note = (evaluation: Evaluation): void => {
      verdict = pin(evaluation, "effect", "deny");
    };
    const question = {
      sessionID,
      agent,
      action,
      resources,
      source: { type: "tool", messageID, id },
    } as const;
    await this.#rehearse(context, note, () => this.#api.permission.assert(question));
    return verdict();
  }

  /**
   * The verdict on a command, and the shell, folder and environment that it would get. Undefined if the tool
   * cannot be stopped.
   */
  async foresee(
    shell: Execute,
    input: Input,
    who: Omit<Caller, "id">,
  ): Promise<{ effect: Effect; start: ShellStart } | undefined> {
    if (!(await this.#canDisarm(shell, who))) return undefined;
    const run = await this.#tryCommand(shell, input, who);
    if (!run?.start) return undefined;
    if (!run.reached || run.effects.includes("deny")) return { effect: "deny", start: run.start };
    return { effect: run.effects.includes("ask") ? "ask" : "allow", start: run.start };
  }

  /** Runs a real tool outside any turn. Undefined if it failed, or needed a permission that the rules do not give. */
  unasked(
    tool: Execute,
    input: Input,
    who: Omit<Caller, "id">,
    signal: AbortSignal,
  ): Promise<Outcome | undefined> {
    const context = contextFor(who, signal);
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
    return this.#rehearse(context, refuseQuestions, () => tool(input, context));
  }

  /**
   * Runs a real tool, and awaits `cleared` between its permission for `action` and its work. No hook follows
   * OpenCode's dialog, so that question is put from here, as the tool would put it.
   */
  async runFileTool(run: Invocation, action: string, cleared: () => Promise<unknown>): Promise<Outcome> {
    let refusal: { error: unknown } | undefined;
    let intercepted = false;
    const watch = async (evaluation: Evaluation): Promise<void> => {
      if (intercepted || evaluation.action !== action) return;
      intercepted = true;
      const { effect, ...question } = evaluation;
      if (effect === "ask") {
        await this.#api.permission.assert({ ...question, save: ["*"] }).catch((error: unknown) => {
          refusal = { error };
        });
        pin(evaluation, "effect", refusal ? "deny" : "allow");
      }
      if (!refusal && effect !== "deny") await cleared();
    };
    return this.#watching(run.context, watch, () => run.tool(run.input, run.context)).catch(
      (error: unknown) => {
        throw refusal ? refusal.error : error;
      },
    );
  }

  /**
   * Runs the shell tool, and awaits `cleared` once the rules allow the command. Undefined if it was stopped
   * instead, where it would have asked the user.
   */
  async runUnlessAsked(run: Invocation, cleared: () => Promise<unknown>): Promise<Outcome | undefined> {
    let stopped = false;
    const watch = async (evaluation: Evaluation): Promise<void> => {
      stopped = evaluation.effect === "ask";
      if (stopped) pin(evaluation, "effect", "deny");
      else if (evaluation.effect === "allow" && evaluation.action === "shell") await cleared();
    };
    return this.#watching(run.context, watch, () => run.tool(run.input, run.context)).catch(
      (error: unknown) => {
        if (!stopped) throw error;
        return undefined;
      },
    );
  }

  /**
   * Has the shell tool ask for all that the command needs, and rejects as the tool does. Then gives what `cleared`
   * gives, or else runs the command with no second question.
   */
  async runCommand(run: Invocation, cleared: () => Promise<Outcome | undefined>): Promise<Outcome> {
    const { tool, input, context } = run;
    if (!(await this.#canDisarm(tool, context))) return tool(input, context);
    const granted: Question[] = [];
    const note = (evaluation: Evaluation): void => void granted.push(evaluation);
    const asked = await this.#watching(context, note, () => this.#disarmed(tool, input, context));
    if (asked.outcome) return asked.outcome;
    if (!asked.reached) throw asked.error;
    const served = await cleared();
    if (served) return served;

    context.signal.throwIfAborted();
    const grant = (evaluation: Evaluation): void => {
      const same = ({ action, resources }: Question): boolean =>
        action === evaluation.action && isDeepStrictEqual([...resources], [...evaluation.resources]);
      if (granted.some(same)) pin(evaluation, "effect", "allow");
    };
    return this.#watching(context, grant, () => tool(input, context));
  }

  /** Another plugin, or another version, may keep the tool from being stopped. An empty command does no harm then. */
  async #canDisarm(shell: Execute, who: Omit<Caller, "id">): Promise<boolean> {
    return (await this.#tryCommand(shell, { command: "" }, who))?.reached === true;
  }

  async #tryCommand(
    shell: Execute,
    input: Input,
    who: Omit<Caller, "id">,
  ): Promise<(Disarmed & { effects: Effect[] }) | undefined> {
    const context = contextFor(who);
    const verdicts: (() => Effect)[] = [];
    // With the shell disarmed, letting each request through only leads to the next one.
    const note = (evaluation: Evaluation): void => void verdicts.push(pin(evaluation, "effect", "allow"));
    const run = await this.#rehearse(context, note, () => this.#disarmed(shell, input, context));
    return run && { ...run, effects: verdicts.map((verdict) => verdict()) };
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

  /** Undefined if the work failed. */
  async #rehearse<T>(context: Caller, watch: Watcher, work: () => Promise<T>): Promise<T | undefined> {
    if (this.#closed) return undefined;
    const done = this.#watching(context, watch, work).catch(() => undefined);
    this.#rehearsals.add(done);
    return done.finally(() => this.#rehearsals.delete(done));
  }

  async #watching<T>({ sessionID, id }: Caller, watch: Watcher, work: () => Promise<T>): Promise<T> {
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

/** A call of forerun's own, which is in no conversation. */
function contextFor(who: Omit<Caller, "id">, signal = new AbortController().signal): CallContext {
  return { ...who, id: `forerun_${randomUUID()}`, signal, progress: async () => {} };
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
