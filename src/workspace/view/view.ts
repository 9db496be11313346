import { accessSync, constants, statSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { dirname, resolve, sep } from "node:path";
import { type Boundary, boundary, type DeniedCheck } from "../../base/boundary.ts";
import { isInside, shortPath } from "../../base/files/inside.ts";
import type { FileNode, NodeKind } from "../../base/files/node.ts";
import type { GlobOptions, GrepLine, GrepOptions, ProjectView } from "../../base/host.ts";
import { digestOfBytes } from "../../overlay/observation.ts";
import type { Recorder } from "../../overlay/recorder.ts";
import { asBoundary, checkWritable, nearestPresent, type Place, reach } from "./access.ts";
import { FsFailure } from "./fs-failure.ts";
import { newFolders } from "./new-folders.ts";
import { PatternError } from "./search/ripgrep.ts";
import { globFolder, grepPlace, type SearchScope } from "./search/search.ts";

/** A tool decodes what it reads in one go, and on a larger file that would stall the host's screen. */
export const MAX_FILE_BYTES = 16 << 20;

export interface OverlayViewOptions extends Pick<SearchScope, "searchGit" | "readFolders"> {
  denied: DeniedCheck;
  writable: boolean;
  signal: AbortSignal;
  /** The read cache. It is asked only for real files, and what it returns is checked on accept. */
  readReal?: (path: string) => Promise<Buffer>;
}

/** What one tool step sees of the project. */
export class OverlayView implements ProjectView {
  /** The first boundary met. Tools swallow errors, so the caller must look here after the step. */
  boundary: Boundary | undefined;
  readonly #recorder: Recorder;
  readonly #scope: OverlayViewOptions & SearchScope;
  /** The recorder keeps only a file's first digest, so later reads in the step are compared here. */
  readonly #digests = new Map<string, string>();
  #hasSearched = false;

  constructor(recorder: Recorder, options: OverlayViewOptions) {
    this.#recorder = recorder;
    this.#scope = { ...options, recorder };
  }

  read(path: string): Promise<Buffer> {
    return this.#at(path, "read", async (place) => {
      const { node } = this.#present(place, "open");
      if (node.kind !== "file") throw new FsFailure("EISDIR", "read");
      this.#checkSize(place, node.stats.size);
      if (node.source === place.path) return this.#readReal(place, node);
      if (!(node.mode & 0o400) && process.getuid?.() !== 0)
        throw new FsFailure("EACCES", "open", place.written);
      const bytes = await readFile(node.source);
      await this.#recorder.lookInside(place.path, node, await digestOfBytes(bytes));
      return bytes;
    });
  }

  stat(path: string): ReturnType<ProjectView["stat"]> {
    return this.#at(path, "look at", async ({ node }) =>
      node.kind === "file" || node.kind === "dir" ? { kind: node.kind, mode: node.mode } : undefined,
    );
  }

  list(path: string): Promise<{ name: string; kind: NodeKind }[]> {
    return this.#at(path, "list", async (place) => {
      const listing = await this.#recorder.list(this.#folder(place).path);
      return [...listing.keys()].sort().map((name) => ({ name, kind: listing.get(name) ?? "special" }));
    });
  }

  glob(pattern: string, options: GlobOptions = {}): Promise<string[]> {
    return this.#at(options.path ?? "", "search", (place) =>
      globFolder(this.#scope, this.#folder(place), pattern, options),
    );
  }

  grep(pattern: string, options: GrepOptions = {}): Promise<GrepLine[]> {
    this.#hasSearched = true;
    return this.#at(options.path ?? "", "search", (place) =>
      grepPlace(this.#scope, this.#present(place, "stat"), pattern, options),
    );
  }

  write(path: string, data: string | Uint8Array): Promise<void> {
    return this.#at(path, "write", async (place) => {
      const { written, node } = place;
      this.#checkMayWrite();
      if (node.kind === "dir") throw new FsFailure("EISDIR", "open", written);
      if (node.kind === "absent") this.#checkCanCreate(place);
      checkWritable(this.#recorder, place);
      this.#checkSize(place, data.length > MAX_FILE_BYTES ? data.length : Buffer.byteLength(data));
      if (node.kind === "file") {
        this.#checkSize(place, node.stats.size);
        await this.#recorder.lookInside(place.path, node);
      }
      const blob = this.#recorder.overlay.scratch.newPath();
      await writeFile(blob, data, { flag: "wx" });
      this.#scope.signal.throwIfAborted();
      const mode = node.kind === "file" ? node.mode : statSync(blob).mode & 0o777;
      const origin = node.kind === "file" ? this.#recorder.originOf(place.path) : undefined;
      this.#recorder.change(place.path, { kind: "file", blob, mode, keepMtime: false, origin });
    });
  }

  mkdir(path: string): Promise<void> {
    return this.#at(path, "make", async (place) => {
      if (place.node.kind === "dir") return;
      this.#checkMayWrite();
      for (const folder of newFolders(this.#recorder, place))
        this.#recorder.change(folder.path, folder.entry);
    });
  }

  async #at<T>(path: string, verb: string, act: (place: Place) => Promise<T>): Promise<T> {
    const { signal } = this.#scope;
    signal.throwIfAborted();
    if (this.boundary) throw this.boundary;
    try {
      return await act(reach(this.#scope, path));
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof FsFailure || error instanceof PatternError) throw error;
      const { root } = this.#recorder.overlay;
      this.boundary ??= asBoundary(error, `${verb} ${shortPath(root, resolve(root, path))}`);
      throw this.boundary;
    }
  }

  async #readReal(place: Place, node: FileNode): Promise<Buffer> {
    const { path, written } = place;
    try {
      accessSync(path, constants.R_OK);
    } catch (error) {
      throw (error as NodeJS.ErrnoException).code === "EACCES"
        ? new FsFailure("EACCES", "open", written)
        : error;
    }
    // A grep observes files by stamp, which does not vouch for cached bytes. So later reads skip the cache.
    const cache =
      this.#hasSearched || !isInside(this.#recorder.overlay.root, path) ? undefined : this.#scope.readReal;
    const cached = await cache?.(path).catch(() => undefined);
    const bytes = cached ? Buffer.from(cached) : await readFile(path);
    const digest = await digestOfBytes(bytes);
    if ((this.#digests.get(path) ?? digest) !== digest || (cached && this.#hasSearched)) {
      throw boundary("changed", `${this.#name(place)} may have changed while it was being read`);
    }
    this.#digests.set(path, digest);
    // With `source` blanked, the recorder keeps only the digest: a stamp does not vouch for cached bytes.
    await this.#recorder.lookInside(path, cached ? { ...node, source: "" } : node, digest);
    return bytes;
  }

  #present(place: Place, syscall: string): Place {
    if (place.node.kind !== "absent") return place;
    const blocked = nearestPresent(this.#recorder, place.path).node.kind === "file";
    throw new FsFailure(blocked ? "ENOTDIR" : "ENOENT", syscall, place.written);
  }

  #folder(place: Place): Place {
    if (this.#present(place, "scandir").node.kind === "dir") return place;
    throw new FsFailure("ENOTDIR", "scandir", place.written);
  }

  #checkCanCreate(place: Place): void {
    const inFolder = (path: string): boolean => this.#recorder.resolve(dirname(path)).node.kind === "dir";
    const isFree = this.#recorder.look(place.path).kind === "absent";
    if (!(isFree && inFolder(place.written) && inFolder(place.path))) this.#present(place, "open");
    if (place.written.endsWith(sep)) throw new FsFailure("EISDIR", "open", place.written);
  }

  #checkMayWrite(): void {
    if (!this.#scope.writable) throw boundary("blind-tool", "this tool may not write ahead of you");
  }

  #checkSize(place: Place, bytes: number | bigint): void {
    if (bytes > MAX_FILE_BYTES)
      throw boundary("too-large", `${this.#name(place)} is over ${MAX_FILE_BYTES >> 20} MB`);
  }

  #name(place: Place): string {
    return shortPath(this.#recorder.overlay.root, place.path);
  }
}
