import { mkdirSync, realpathSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { boundary } from "../base/boundary.ts";
import type { Change } from "../base/files/change.ts";
import { Overlay } from "../overlay/overlay.ts";
import { Recorder } from "../overlay/recorder.ts";
import { Scratch } from "../overlay/scratch.ts";
import { type ApplyResult, applyEffects } from "./apply/apply.ts";
import { MAX_PATCH_BYTES } from "./apply/patch.ts";
import { Copies } from "./unmodified/copies.ts";

/** A copy-on-write layer over a folder, for tools that take paths. Relative paths start at that folder. */
export class OverlayFs {
  readonly #root: string;
  readonly #scratch = new Scratch();
  #layer: Layer | undefined;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(cwd: string) {
    this.#root = realpathSync.native(cwd);
    this.#layer = this.#newLayer();
  }

  /**
   * Where to write instead of `path`. The first call copies the real file there, if there is one.
   * Rejects with an `OutsideProjectError`, or another `Boundary` if the file cannot safely be replaced.
   */
  redirectWrite(path: string): Promise<string> {
    return this.#inTurn(async () => {
      const { location } = await this.#current().copies.forWriting(path);
      mkdirSync(dirname(location), { recursive: true, mode: 0o700 });
      return location;
    });
  }

  /** The overlay's copy if writes to `path` have been redirected, and otherwise `path` itself. */
  resolveReadPath(path: string): string {
    try {
      // A recorder of its own: merely asking must not make a later change to the file a conflict.
      const real = new Recorder(new Overlay(this.#root)).resolve(resolve(this.#root, path)).path;
      return this.#layer?.copies.made.get(real)?.location ?? path;
    } catch {
      // The caller's own read will meet the same failure.
      return path;
    }
  }

  /**
   * Applies every write or none. It is a conflict if a real file has changed since it was copied.
   * Once applied, the overlay is empty again and the paths that it gave out mean nothing.
   */
  applyToReal(): Promise<ApplyResult> {
    return this.#inTurn(async () => {
      const { recorder, copies } = this.#current();
      const changes = replacingLargeFiles(await copies.changes());
      const result = await applyEffects({ ...recorder.effects(), changes }, { root: this.#root });
      if (result.kind === "applied") this.#layer = this.#newLayer();
      return result;
    }).catch((error: Error) => ({ kind: "failed", reason: error.message }));
  }

  /** Discards whatever was not applied. The overlay cannot be used again. */
  cleanup(): Promise<void> {
    return this.#inTurn(() => {
      this.#layer = undefined;
      return this.#scratch.remove();
    });
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(work);
    this.#queue = result.catch(() => {});
    return result;
  }

  #current(): Layer {
    if (!this.#layer) throw boundary("failed", "the overlay has been cleaned up");
    return this.#layer;
  }

  #newLayer(): Layer {
    const recorder = new Recorder(new Overlay(this.#root, this.#scratch));
    return { recorder, copies: new Copies({ recorder, denied: () => undefined }) };
  }
}

/** A speculation runs a step live if it is too large to write in place. An overlay alone cannot, so it renames. */
function replacingLargeFiles(changes: readonly Change[]): Change[] {
  let room = MAX_PATCH_BYTES;
  return changes.map(({ path, entry }) => {
    if (entry.kind !== "file" || !entry.origin) return { path, entry };
    const size = Math.max(statSync(entry.blob).size, statSync(path, { throwIfNoEntry: false })?.size ?? 0);
    if (size > room) return { path, entry: { ...entry, origin: undefined } };
    room -= size;
    return { path, entry };
  });
}

interface Layer {
  recorder: Recorder;
  copies: Copies;
}
