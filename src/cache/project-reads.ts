import { ReadCache, type ReadCacheStats, readAndCache } from "./read-cache.ts";

/** One project's reads, through one cache. */
export class ProjectReads {
  readonly #cache = new ReadCache();

  constructor(_options: { root: string; isDenied: (path: string) => boolean }) {}

  async read(path: string): Promise<Buffer> {
    return (await this.#cache.get(path)) ?? (await readAndCache(this.#cache, path)).bytes;
  }

  /** Prefetches nothing yet. */
  mention(_text: string): void {}

  stats(): ReadCacheStats {
    return this.#cache.stats();
  }

  async stop(): Promise<void> {}
}
