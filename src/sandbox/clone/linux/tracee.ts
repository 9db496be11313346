import { closeSync, lstatSync, openSync, readFileSync, readlinkSync, readSync, type Stats } from "node:fs";

/** Threads share this object. */
export interface Traced {
  pid: number;
  /** The programs that it has run as, oldest first. Until its first exec, its parent's. */
  programs: readonly string[];
  hasExeced: boolean;
  /** The program that it is about to become. */
  starting?: { program: string; argv: string[] };
  /** Whether it is now the command's own shell, or one that runs other lines of the command or the project. */
  shell?: "own" | "inner";
  /** Whether such a shell started it, which may go on to hide its failure. */
  isPart: boolean;
  /** Set if the command's own shell started it as a program. */
  started?: { order: number; argv: string[] };
  /** A descriptor for its memory, which an exec replaces. */
  memory?: number;
}

/** A path with no symlink among its folders, and what is there. */
export interface Found {
  path: string;
  stats: Stats | undefined;
}

const PATH_MAX = 4096;
const USUAL_PATH_BYTES = 512;
const MOST_ARGUMENTS = 64;
const MAX_SYMLINKS = 40;

/** The command's threads, and what can be read of one while it is stopped. */
export class Tracees {
  /** Every number that a thread of the command has had. */
  readonly known = new Set<number>();
  readonly #threads = new Map<number, Traced>();
  readonly #buffer = Buffer.alloc(PATH_MAX);
  /** Paths known to be folders, which spares looking at each one again for every path under it. */
  readonly #folders = new Map<string, Stats>();

  get processes(): Traced[] {
    return [...new Set(this.#threads.values())];
  }

  of(thread: number): Traced {
    const known = this.#threads.get(thread);
    if (known) return known;
    const status = readFileSync(`/proc/${thread}/status`, "latin1");
    const [pid = thread, parent = 0] = status.match(/(?<=^(Tgid|PPid):\s+)\d+/gm)?.map(Number) ?? [];
    const { programs = [], shell } = this.#threads.get(parent) ?? {};
    const traced = this.#threads.get(pid) ?? { pid, programs, hasExeced: false, shell, isPart: !!shell };
    this.#threads.set(thread, traced);
    this.known.add(thread);
    return traced;
  }

  /** An exec ends every other thread, and the one that called it takes the process's number. */
  execed(traced: Traced): void {
    this.#release(traced);
    traced.programs = [...(traced.hasExeced ? traced.programs : []), traced.starting?.program ?? ""];
    traced.hasExeced = true;
    this.#threads.set(traced.pid, traced);
  }

  /** Returns the process, if this was its last thread. */
  ended(thread: number): Traced | undefined {
    const traced = this.#threads.get(thread);
    this.#threads.delete(thread);
    if (traced?.pid !== thread) return undefined;
    this.#release(traced);
    return traced;
  }

  /** Call when the command is about to remove or replace a folder. */
  forgetFolders(): void {
    this.#folders.clear();
  }

  /** Valid until the next read. Shorter than `length` where the memory ends, and empty for a bad address. */
  bytesAt(thread: number, address: bigint, length: number): Buffer {
    const traced = this.of(thread);
    traced.memory ??= openSync(`/proc/${thread}/mem`, "r");
    try {
      return this.#buffer.subarray(0, readSync(traced.memory, this.#buffer, 0, length, address));
    } catch {
      return Buffer.alloc(0);
    }
  }

  textAt(thread: number, address: bigint): string {
    if (address === 0n) return "";
    let bytes = this.bytesAt(thread, address, USUAL_PATH_BYTES);
    if (!bytes.includes(0)) bytes = this.bytesAt(thread, address, PATH_MAX);
    return bytes.toString("utf8", 0, bytes.indexOf(0));
  }

  /** The first strings of an array that ends with a null pointer. */
  textsAt(thread: number, address: bigint): string[] {
    const pointers = Buffer.from(this.bytesAt(thread, address, 8 * MOST_ARGUMENTS));
    const texts: string[] = [];
    for (let at = 0; at + 8 <= pointers.length && pointers.readBigUInt64LE(at) !== 0n; at += 8)
      texts.push(this.textAt(thread, pointers.readBigUInt64LE(at)));
    return texts;
  }

  /** Walks a path as the kernel is about to. Gives the symlinks that it passes, and then where it ends. */
  walk(thread: number, given: string, follow: boolean): Found[] {
    const passed: Found[] = [];
    const rest = given.split("/").reverse();
    let path = "";
    for (let name = rest.pop(); name !== undefined; name = rest.pop()) {
      if (name === "" || name === ".") continue;
      if (name === "..") {
        path = path.slice(0, Math.max(0, path.lastIndexOf("/")));
        continue;
      }
      const next = `${path}/${path === "/proc" && /^(thread-)?self$/.test(name) ? thread : name}`;
      const stats = this.#look(next);
      if (stats?.isSymbolicLink() && (follow || rest.length > 0) && passed.length < MAX_SYMLINKS) {
        passed.push({ path: next, stats });
        const target = readlinkSync(next);
        rest.push(...target.split("/").reverse());
        if (target.startsWith("/")) path = "";
      } else if (stats?.isDirectory()) path = next;
      else if (rest.every((part) => part === "")) return [...passed, { path: next, stats }];
      // Nothing can be found or made below this, so the call will fail as it would live.
      else return [...passed, { path: next, stats }, { path: "", stats: undefined }];
    }
    return [...passed, { path: path || "/", stats: this.#look(path || "/") }];
  }

  #look(path: string): Stats | undefined {
    try {
      const stats = this.#folders.get(path) ?? lstatSync(path, { throwIfNoEntry: false });
      if (stats?.isDirectory()) this.#folders.set(path, stats);
      return stats;
    } catch {
      // The command may not look there either.
      return undefined;
    }
  }

  #release(traced: Traced): void {
    if (traced.memory !== undefined) closeSync(traced.memory);
    traced.memory = undefined;
    for (const [thread, process] of this.#threads) if (process === traced) this.#threads.delete(thread);
  }
}
