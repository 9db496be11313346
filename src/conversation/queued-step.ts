import { clipped, printable } from "../base/printable.ts";
import type { ForerunEvent } from "./events.ts";
import type { Addition } from "./screen/controller.ts";

/** What the user added to a guess that they took. It waits for the end of that guess's turn, and is never lost. */
export class QueuedStep {
  readonly #emit: (event: ForerunEvent) => void;
  #addition: Addition | undefined;

  constructor(emit: (event: ForerunEvent) => void) {
    this.#emit = emit;
  }

  get isWaiting(): boolean {
    return this.#addition !== undefined;
  }

  set(addition: Addition | undefined): void {
    this.#addition = addition?.rest ? addition : undefined;
  }

  status(width: number): string | undefined {
    return this.#addition && clipped(printable(`then sends "${this.#addition.rest}"`), width);
  }

  /** The step was meant to follow the guess, and no other prompt. */
  submitted(prompt: string): void {
    if (prompt !== this.#addition?.guess) this.release(false);
  }

  /** Hands the step to the host: to `send`, or else for the input box. */
  release(send: boolean): void {
    const text = this.#addition?.rest;
    this.#addition = undefined;
    if (text) this.#emit({ type: "added", text, send });
  }
}
