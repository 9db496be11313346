import { inspect } from "node:util";
import { limit } from "./limit.ts";
import { copyOf } from "./store/snapshot.ts";
import { mtimeOf } from "./store/stamp.ts";
import { Store } from "./store/store.ts";

export interface ReadCacheOptions {
  /** The most it holds; the least recently used files go first. Defaults to 32 MiB. */
  maxBytes?: number;
  /** How long an entry lasts, even if its file is unchanged. Defaults to 5 minutes; 0 is for ever. */
  ttlMs?: number;
}

export interface ReadCacheStats {
  hits: number;
  misses: number;
  /** Calls to `get`. */
  totalReads: number;
  /** A fraction; 0 before the first read. */
  hitRate: number;
  bytes: number;
  entries: number;
  prefetches: {
    /** Files read ahead. */
    issued: number;
    /** Files read ahead that `get` then served. */
    used: number;
    /** Paths that found the queue full or the prefetcher stopped. */
    dropped: number;
  };
}

/** Keeps the store out of the public interface. */
export const STORE = Symbol("store");

/** File contents by absolute path. Every hit is first checked against the file. */
export class ReadCache {
  readonly [STORE]: Store;
  #hits = 0;
  #misses = 0;

  constructor(options: ReadCacheOptions = {}) {
    this[STORE] = new Store(
      limit("maxBytes", options.maxBytes, 32 * 1024 * 1024, 1),
      limit("ttlMs", options.ttlMs, 5 * 60_000, 0),
    );
  }

  /** The caller's own copy of the file's bytes, or undefined unless they are cached and current. */
  async get(path: string): Promise<Buffer | undefined> {
    const bytes = await this[STORE].lookUp(path);
    if (bytes) this.#hits++;
    else this.#misses++;
    return bytes;
  }

  /**
   * Stores bytes read elsewhere. Nothing tells how old they are, so the first `get` compares them, and
   * `mtime` if given, with the file. `readAndCache` saves that second read.
   */
  put(path: string, bytes: Uint8Array, mtime?: Date | number): void {
    if (!(bytes instanceof Uint8Array)) {
      throw new TypeError(`bytes must be a Buffer or Uint8Array, not ${typeof bytes}`);
    }
    const mtimeMs = mtime === undefined ? undefined : Number(mtime);
    if (Number.isNaN(mtimeMs))
      throw new TypeError(`mtime must be a Date or milliseconds, not ${inspect(mtime)}`);
    this[STORE].claim(path, bytes, mtimeMs);
  }

  invalidate(path: string): void {
    this[STORE].forget(path);
  }

  /** Keeps the counters. */
  clear(): void {
    this[STORE].forgetAll();
  }

  stats(): ReadCacheStats {
    const totalReads = this.#hits + this.#misses;
    return {
      hits: this.#hits,
      misses: this.#misses,
      totalReads,
      hitRate: totalReads === 0 ? 0 : this.#hits / totalReads,
      ...this[STORE].size,
      prefetches: { ...this[STORE].prefetches },
    };
  }
}

/** What to do on a miss: reads the file, failing as `fs.promises.readFile` does, and caches it if it fits. */
export async function readAndCache(cache: ReadCache, path: string): Promise<{ bytes: Buffer; mtime: Date }> {
  const { bytes, stamp } = await cache[STORE].read(path);
  return { bytes: copyOf(bytes), mtime: mtimeOf(stamp.stats) };
}
