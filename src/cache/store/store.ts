import { constants } from "node:fs";
import { resolve } from "node:path";
import { LRUCache } from "lru-cache";
import { QuickStat } from "./quick-stat.ts";
import { copyOf, type Snapshot, takeSnapshot } from "./snapshot.ts";
import { isSameVersion, isSettled, mtimeOf, type Stamp, statFile } from "./stamp.ts";

/**
 * `trust` says what shows that the bytes are current.
 * - `settled`: the stamp alone.
 * - `young`: only a new read. The file was read so soon after a write that the next could keep the stamp.
 * - `claimed`: only a read. The bytes came from `put`, and have not been compared with the file.
 */
type Entry = {
  bytes: Buffer;
  /** From `performance.now()`. */
  storedAt: number;
  /** Prefetched, and not asked for since. */
  isAhead: boolean;
} & ({ trust: "settled" | "young"; stamp: Stamp } | { trust: "claimed"; mtimeMs: number | undefined });

/** A `check` compares an entry that is not settled with its file. */
type Purpose = "read" | "check" | "prefetch";

interface Flight {
  path: string;
  purpose: Purpose;
  /** The number of the latest request when this read began. Requests up to that number may share it. */
  startedAfter: number;
  snapshot: Promise<Snapshot>;
}

/** Tiny files weigh next to nothing, so bytes alone would not bound the memory. */
const MAX_ENTRIES = 100_000;
/** A prefetch must not keep a slow disk busy, or evict many files that were really read. */
const MAX_PREFETCH_BYTES = 1024 * 1024;
/** Opening a FIFO would otherwise wait for a writer. */
const WITHOUT_WAITING = constants.O_RDONLY | (constants.O_NONBLOCK ?? 0);

/** The entries and the disk reads behind `ReadCache`, `readAndCache` and `Prefetcher`. */
export class Store {
  readonly prefetches = { issued: 0, used: 0, dropped: 0 };
  readonly #maxBytes: number;
  readonly #ttlMs: number;
  readonly #entries: LRUCache<string, Entry>;
  readonly #flights = new Map<string, Flight>();
  readonly #quick = new QuickStat();
  #bytes = 0;
  #requests = 0;

  constructor(maxBytes: number, ttlMs: number) {
    this.#maxBytes = maxBytes;
    this.#ttlMs = ttlMs;
    this.#entries = new LRUCache({
      // The library has no weight of zero, so it counts entries and `#keep` counts bytes.
      maxSize: MAX_ENTRIES,
      sizeCalculation: () => 1,
      dispose: (entry) => {
        this.#bytes -= entry.bytes.length;
      },
    });
  }

  get size(): { bytes: number; entries: number } {
    return { bytes: this.#bytes, entries: this.#entries.size };
  }

  /** A copy of the cached bytes, if they are the file's. */
  async lookUp(path: string): Promise<Buffer | undefined> {
    const key = resolve(path);
    const flight = this.#flights.get(key);
    if (flight?.purpose === "prefetch") await flight.snapshot.catch(() => {});
    const entry = this.#entries.peek(key);
    if (!entry) return undefined;
    const check = this.#isCurrent(path, entry);
    // Copied before the await, so that the copy overlaps the check's disk call.
    const bytes = copyOf(entry.bytes);
    if (!(await check)) {
      if (this.#entries.peek(key) === entry) this.#entries.delete(key);
      return undefined;
    }
    this.#entries.get(key);
    if (entry.isAhead) this.prefetches.used++;
    entry.isAhead = false;
    return bytes;
  }

  /** The file as it is now. The snapshot is shared: copy its bytes before handing them out. */
  async read(path: string, purpose: Purpose = "read"): Promise<Snapshot> {
    const key = resolve(path);
    const request = ++this.#requests;
    for (let flight = this.#flights.get(key); flight?.path === path; flight = this.#flights.get(key)) {
      if (flight.startedAfter >= request && flight.purpose === purpose) return flight.snapshot;
      // The read in flight may predate a write, so its bytes serve only if the file's stamp still matches.
      const early = await flight.snapshot.catch(() => undefined);
      if (early?.isCacheable && isSettled(early.stamp, early.stamp.answeredAt)) {
        const stats = await statFile(path);
        if (stats && isSameVersion(stats, early.stamp.stats)) return early;
      }
    }
    return this.#fly(path, purpose);
  }

  /** Reads a small regular file that is not cached yet. Does nothing for any other path. */
  async prefetch(path: string): Promise<void> {
    const key = resolve(path);
    const stats = await statFile(path);
    if (!stats || stats.size > Math.min(MAX_PREFETCH_BYTES, this.#maxBytes) || this.#flights.has(key)) return;
    const entry = this.#entries.peek(key);
    const isHeld = entry && entry.trust !== "claimed" && isSameVersion(stats, entry.stamp.stats);
    if (isHeld && !this.#isExpired(entry)) return;
    await this.#fly(path, "prefetch").then(
      () => this.prefetches.issued++,
      () => {},
    );
  }

  claim(path: string, bytes: Uint8Array, mtimeMs: number | undefined): void {
    const key = resolve(path);
    if (bytes.length > this.#maxBytes) this.#entries.delete(key);
    else {
      const storedAt = performance.now();
      this.#keep(key, { trust: "claimed", mtimeMs, bytes: copyOf(bytes), storedAt, isAhead: false });
    }
  }

  forget(path: string): void {
    const key = resolve(path);
    this.#entries.delete(key);
    this.#flights.delete(key);
  }

  forgetAll(): void {
    this.#entries.clear();
    this.#flights.clear();
  }

  async #isCurrent(path: string, entry: Entry): Promise<boolean> {
    if (this.#isExpired(entry)) return false;
    const stats = await (entry.trust === "settled"
      ? this.#quick.stat(path, entry.stamp.stats.dev)
      : statFile(path));
    if (!stats || Number(stats.size) !== entry.bytes.length) return false;
    if (entry.trust === "claimed") {
      // Callers round an mtime in different ways.
      if (entry.mtimeMs !== undefined && Math.abs(entry.mtimeMs - mtimeOf(stats).getTime()) > 1) return false;
    } else if (!isSameVersion(stats, entry.stamp.stats)) return false;
    if (entry.trust === "settled") return true;
    const snapshot = await this.read(path, "check").catch(() => undefined);
    return snapshot?.bytes.equals(entry.bytes) ?? false;
  }

  #isExpired(entry: Entry): boolean {
    return this.#ttlMs > 0 && performance.now() - entry.storedAt > this.#ttlMs;
  }

  #fly(path: string, purpose: Purpose): Promise<Snapshot> {
    const key = resolve(path);
    const flags = purpose === "read" ? constants.O_RDONLY : WITHOUT_WAITING;
    const run = async (): Promise<Snapshot> => {
      flight.startedAfter = this.#requests;
      const readAt = performance.now();
      try {
        const snapshot = await takeSnapshot(path, this.#maxBytes, flags);
        if (this.#flights.get(key) === flight) this.#land(key, snapshot, readAt, purpose);
        return snapshot;
      } catch (error) {
        this.#entries.delete(key);
        throw error;
      } finally {
        if (this.#flights.get(key) === flight) this.#flights.delete(key);
      }
    };
    // The read starts in a microtask, so that requests made in the same tick can share it unchecked.
    const flight: Flight = { path, purpose, startedAfter: Infinity, snapshot: Promise.resolve().then(run) };
    this.#flights.set(key, flight);
    return flight.snapshot;
  }

  #land(key: string, { bytes, stamp, isCacheable }: Snapshot, readAt: number, purpose: Purpose): void {
    if (!isCacheable) {
      this.#entries.delete(key);
      return;
    }
    const old = this.#entries.peek(key);
    const isSame = old && old.trust !== "claimed" && isSameVersion(old.stamp.stats, stamp.stats);
    // A stamp that we have seen unchanged for a whole tick is settled, even if the file's clock is off.
    const firstSeen = isSame ? { ...stamp, answeredAt: old.stamp.answeredAt } : stamp;
    const trust = isSettled(firstSeen, readAt) ? "settled" : "young";
    // Confirming an entry does not renew it, or a file that is read often would never expire.
    const isConfirmed = old && purpose === "check";
    const storedAt = isConfirmed ? old.storedAt : performance.now();
    this.#keep(key, { trust, stamp: firstSeen, bytes, storedAt, isAhead: purpose === "prefetch" });
  }

  #keep(key: string, entry: Entry): void {
    this.#entries.set(key, entry);
    this.#bytes += entry.bytes.length;
    while (this.#bytes > this.#maxBytes) this.#entries.pop();
  }
}
