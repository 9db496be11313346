import { untilAborted } from "../base/deadline.ts";

/**
 * A bounded queue of background jobs that never keeps the process alive: each job starts from an
 * unreferenced timer, unless someone is waiting in `drain`.
 */
export class Backlog<Item> {
  readonly #depth: number;
  readonly #work: (item: Item) => Promise<void>;
  readonly #queued = new Set<Item>();
  readonly #running = new Set<Item>();
  readonly #waiters = new Set<() => void>();
  #workers = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `depth` is how many items may wait. A job that fails is forgotten: all of this work is optional. */
  constructor(depth: number, work: (item: Item) => Promise<void>) {
    this.#depth = depth;
    this.#work = work;
  }

  /** False if there is no room. An item that is already waiting or running is not added again. */
  add(item: Item): boolean {
    if (this.#queued.has(item) || this.#running.has(item)) return true;
    if (this.#queued.size >= this.#depth) return false;
    this.#queued.add(item);
    this.#schedule();
    return true;
  }

  run(workers: number): void {
    this.#workers = workers;
    this.#schedule();
  }

  /** Starts nothing more. Returns how many waiting items it threw away. */
  halt(): number {
    const abandoned = this.#queued.size;
    this.#workers = 0;
    this.#queued.clear();
    this.#advance();
    return abandoned;
  }

  async drain(signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted();
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#waiters.add(resolve);
    this.#advance();
    try {
      await (signal ? untilAborted(promise, signal) : promise);
    } finally {
      this.#waiters.delete(resolve);
    }
  }

  #schedule(): void {
    if (this.#waiters.size > 0) queueMicrotask(() => this.#advance());
    else this.#timer ??= setTimeout(() => this.#advance()).unref();
  }

  #advance(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const item of this.#queued) {
      if (this.#running.size >= this.#workers) break;
      this.#queued.delete(item);
      void this.#perform(item);
    }
    if (this.#queued.size + this.#running.size === 0) for (const wake of this.#waiters) wake();
  }

  async #perform(item: Item): Promise<void> {
    this.#running.add(item);
    await this.#work(item).catch(() => {});
    this.#running.delete(item);
    this.#schedule();
  }
}
