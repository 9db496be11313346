import { resolve } from "node:path";
import { Backlog } from "./backlog.ts";
import { count } from "./limit.ts";
import type { Heuristic } from "./predict/heuristics.ts";
import { ReadCache, STORE } from "./read-cache.ts";

export interface PrefetcherOptions {
  /** How many files are read at a time. Defaults to 2. */
  workers?: number;
  /** Paths that may wait; any more are dropped. Defaults to 64. */
  queueDepth?: number;
  /** Tells `afterRead` which files to prefetch. There is none by default. */
  heuristic?: Heuristic;
}

/** Reads files into a cache in the background. */
export class Prefetcher {
  readonly #counters: { dropped: number };
  readonly #workers: number;
  readonly #files: Backlog<string>;
  readonly #reads: Backlog<string>;
  #state: "new" | "started" | "stopped" = "new";

  constructor(cache: ReadCache, { workers, queueDepth, heuristic }: PrefetcherOptions = {}) {
    if (!(cache instanceof ReadCache)) throw new TypeError("cache must be a ReadCache");
    if (heuristic !== undefined && typeof heuristic !== "function") {
      throw new TypeError("heuristic must be a function; combineHeuristics makes one out of several");
    }
    const depth = count("queueDepth", queueDepth, 64);
    this.#workers = count("workers", workers, 2);
    this.#counters = cache[STORE].prefetches;
    this.#files = new Backlog(depth, (path) => cache[STORE].prefetch(path));
    this.#reads = new Backlog(depth, async (path) => {
      this.enqueueAll((await heuristic?.(path)) ?? []);
    });
  }

  /** Starts reading, also the paths enqueued before this call. Does nothing if already started. */
  start(workers?: number): void {
    const checked = count("workers", workers, this.#workers);
    if (this.#state === "started") return;
    this.#state = "started";
    this.#files.run(checked);
    this.#reads.run(1);
  }

  /** Drops the paths that wait, and resolves once the reads in flight are over. */
  async stop(): Promise<void> {
    this.#state = "stopped";
    this.#reads.halt();
    this.#counters.dropped += this.#files.halt();
    await this.drain();
  }

  /** False if the path was dropped, because the queue is full or the prefetcher is stopped. */
  enqueue(path: string): boolean {
    if (this.#state !== "stopped" && this.#files.add(resolve(path))) return true;
    this.#counters.dropped++;
    return false;
  }

  /** Returns how many were not dropped. */
  enqueueAll(paths: Iterable<string>): number {
    return Array.from(paths).filter((path) => this.enqueue(path)).length;
  }

  /** Enqueues, in the background, what the heuristic expects to follow a read of `path`. */
  afterRead(path: string): void {
    if (this.#state !== "stopped") this.#reads.add(resolve(path));
  }

  /** Waits for the queue and the reads in flight. An abort ends the wait with its reason, not the work. */
  async drain(signal?: AbortSignal): Promise<void> {
    await this.#reads.drain(signal);
    await this.#files.drain(signal);
  }
}
