import type { ToolCall, ToolResult } from "../base/host.ts";
import type { Workspace } from "../workspace/workspace.ts";
import { sameWork } from "./match.ts";
import type { ToolStep } from "./step.ts";

export interface SpareOptions {
  signal?: AbortSignal;
  /** False while another call may be reading the project. */
  mayChange: boolean;
}

/**
 * The finished commands of a trace that has ended. A command's result does not depend on the prompt, so each
 * can still be served, once, to a live call with the same name and arguments.
 */
export class Spares {
  readonly #workspace: Workspace;
  readonly #steps = new Set<ToolStep>();
  readonly #emptied = Promise.withResolvers<void>();
  readonly #cleared = new AbortController();
  #queue: Promise<unknown> = Promise.resolve();

  constructor(workspace: Workspace) {
    this.#workspace = workspace;
  }

  /** False for a step that is not worth keeping. */
  keep(step: ToolStep): boolean {
    const { isCommand = false, runsAgain, tellsTime, result } = step.value ?? {};
    const wanted =
      isCommand && !runsAgain && !tellsTime && !result?.provisional && !this.#cleared.signal.aborted;
    if (wanted) this.#steps.add(step);
    return wanted;
  }

  get size(): number {
    return [...this.#steps].filter(({ expired }) => !expired).length;
  }

  has(call: ToolCall): boolean {
    return this.#find(call).length > 0;
  }

  /** The result of the first such command whose observations hold, with its changes applied. */
  retire(call: ToolCall, { signal: given, mayChange }: SpareOptions): Promise<ToolResult | undefined> {
    const signal = AbortSignal.any([this.#cleared.signal, ...(given ? [given] : [])]);
    const serve = async (): Promise<ToolResult | undefined> => {
      for (const step of this.#find(call)) {
        if (step.value?.changed && !mayChange) continue;
        if ((await this.#workspace.retire(step.number, signal)).kind !== "applied") continue;
        this.#steps.delete(step);
        await this.#workspace.finish();
        if (this.#steps.size === 0) this.#emptied.resolve();
        return step.served();
      }
      return undefined;
    };
    const served = this.#queue.then(serve).catch(() => undefined);
    this.#queue = served;
    return served;
  }

  /** Drops them all, and keeps no more. One that is being applied is finished first. */
  clear(): void {
    this.#cleared.abort();
    this.#queue = this.#queue.then(() => {
      for (const { number } of this.#steps) this.#workspace.drop(number);
      this.#steps.clear();
      this.#emptied.resolve();
    });
  }

  /** Resolves when none is left. Call it after the trace has ended. */
  async drained(): Promise<void> {
    if (this.#steps.size > 0) await this.#emptied.promise;
    await this.#queue;
  }

  #find(call: ToolCall): ToolStep[] {
    return [...this.#steps].filter((step) => !step.expired && sameWork(step.call, call));
  }
}
