import { createReadStream, readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { Readable, type Transform } from "node:stream";
import { createGunzip, createInflate, createZstdDecompress } from "node:zlib";
import type { Mirror } from "./mirror.ts";

/** Replaces each whole occurrence of a path. */
type Move = (text: string) => string;

/**
 * Files that hold the project's path only to name it: no length, offset or checksum depends on it. They get the
 * clone's path on the way in, and the real one on the way out. In any other file the clone's path is a boundary.
 */
const RELOCATABLE: readonly { holds: string; path: RegExp }[] = [
  { holds: "git's links between work trees", path: /\/\.git$|\.git\/(.+\/)?(gitdir|commondir|config)$/ },
  { holds: "a hook that names its interpreter", path: /\.git\/hooks\/[^/.]+$/ },
  { holds: "a virtual environment's scripts", path: /\/\.?v?env[^/]*\/(bin\/[^/]+|pyvenv\.cfg)$/ },
  {
    holds: "an editable install",
    path: /\/site-packages\/([^/]+\.(pth|egg-link)|__editable__[^/]+\.py|[^/]+\/direct_url\.json)$/,
  },
  {
    holds: "pnpm's scripts and state",
    path: /\/node_modules\/(\.bin\/[^/]+|\.modules\.yaml|\.pnpm-workspace-state[^/]*)$/,
  },
  { holds: "Maven's lists and reports", path: /\/target\/(maven-status\/.+\.lst|surefire-reports\/[^/]+)$/ },
];
/**
 * Cache entries that are named by a hash of their project's path. No run at the real path would find them, so a
 * new one is dropped, and its tool does that work again.
 */
export const KEYED_BY_PATH =
  /\/\.ruff_cache\/[\d.]+\/\d+$|\/node_modules\/\.(experimental-)?vitest-cache\/([\da-f]{40}|_manifest-[^/]+)$/;
/** Python mends the source's path when it loads compiled code, but pytest does not. */
const PYTEST_BYTECODE = /\/__pycache__\/[^/]+-pytest-[^/]+\.pyc$/;
const BYTECODE = /\/__pycache__\/[^/]+\.pyc$/;
export const MOST_RELOCATED_BYTES = 4 << 20;

/** Formats that could hide the clone's path, by their first bytes. One that Node cannot unpack counts as a leak. */
const PACKED: readonly { magic: RegExp; unpack?: () => Transform }[] = [
  { magic: /^78(01|5e|9c|da)/, unpack: createInflate },
  { magic: /^1f8b08/, unpack: createGunzip },
  { magic: /^28b52ffd/, unpack: createZstdDecompress },
  // zip, xz, bzip2, 7z, lz4, and git's packs.
  { magic: /^(504b0304|fd377a585a|425a683.314159|377abcaf|04224d18|5041434b0000)/ },
];

/** Carries text and files between the real paths and the clone's. */
export class Relocation {
  readonly #mirror: Mirror;
  /** Text that gives the clone's path away. */
  readonly #marks: readonly string[];
  readonly #trees: RegExp;

  constructor(mirror: Mirror) {
    this.#mirror = mirror;
    const [, base = "", own = ""] = /([^/]+\/[^/]{4})[^/]*\/([^/]+)\/[^/]+$/.exec(mirror.folder) ?? [];
    const depth = Math.min(...mirror.trees.map((tree) => tree.split("/").length));
    this.#marks = [
      // A tool that shortens a long path leaves its start or its end. JSON and URLs spell a slash in other ways.
      base,
      own,
      ...mirror.trees.map((tree) => `/${basename(mirror.prefix)}${tree}`),
      // The climbs by which a relative path would leave the mirror.
      `${"../".repeat(depth)}t/`,
      "../".repeat(depth + 3),
      // UTF-16, as .NET has it, and base64, as a source map has it.
      [...own].join("\0"),
      ...inBase64(mirror.folder),
    ];
    const trees = mirror.trees.map((tree) => bytesOf(tree).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    this.#trees = new RegExp(`(?<![\\w.~\\x80-\\xff-])(${trees.join("|")})(?![\\w.\\x80-\\xff-])`, "g");
  }

  /** Text with the project's path replaced by the clone's. */
  inward(text: string): string {
    return Buffer.from(this.#in(bytesOf(text)), "latin1").toString();
  }

  /** Bytes with the real paths put back. Undefined if a trace of the clone's path would remain. */
  outward(bytes: Buffer): Buffer | undefined {
    if (!this.shows(bytes)) return bytes;
    const mended = Buffer.from(this.#out(bytes.toString("latin1")), "latin1");
    return this.shows(mended) ? undefined : mended;
  }

  shows(bytes: Buffer | string): boolean {
    return this.#marks.some((mark) => bytes.includes(mark));
  }

  /** Whether the clone's path stands beside the real one, as in a complaint that the two differ. */
  showsBoth(bytes: Buffer): boolean {
    return this.shows(bytes) && bytes.toString("latin1").search(this.#trees) >= 0;
  }

  /** The content that the clone's copy of a file needs, if it is not the file's own. */
  fileInward(path: string, file: string): Buffer | undefined {
    if (!PYTEST_BYTECODE.test(path) && !isRelocatable(path)) return undefined;
    return moved(path, file, this.#in);
  }

  /** The content that a live run would have left, if the file is of a kind that can be mended. */
  fileOutward(path: string, file: string): Buffer | undefined {
    const mended = BYTECODE.test(path) || isRelocatable(path) ? moved(path, file, this.#out) : undefined;
    return mended && !this.shows(mended) ? mended : undefined;
  }

  /** Whether a file holds the clone's path, or may. */
  async leaksInto(file: string, signal: AbortSignal): Promise<boolean> {
    const isSmall = statSync(file).size <= MOST_RELOCATED_BYTES;
    const open = (): Readable => (isSmall ? Readable.from([readFileSync(file)]) : createReadStream(file));
    const plain = await this.#search(isSmall ? [readFileSync(file)] : open(), signal);
    const packed = PACKED.find(({ magic }) => magic.test(plain.start));
    if (plain.found || !packed) return plain.found;
    if (!packed.unpack) return true;
    const unpacked = await this.#search(open().pipe(packed.unpack()), signal).catch(() => undefined);
    // Text may start with the two bytes of zlib's header.
    return unpacked?.found ?? packed.unpack !== createInflate;
  }

  async #search(
    chunks: Iterable<Buffer> | AsyncIterable<Buffer>,
    signal: AbortSignal,
  ): Promise<{ found: boolean; start: string }> {
    let [start, tail]: [string | undefined, Buffer] = [undefined, Buffer.alloc(0)];
    for await (const chunk of chunks) {
      signal.throwIfAborted();
      start ??= chunk.toString("hex", 0, 8);
      const bytes = Buffer.concat([tail, chunk]);
      if (this.shows(bytes)) return { found: true, start };
      tail = bytes.subarray(-Math.max(...this.#marks.map(({ length }) => length)));
    }
    return { found: false, start: start ?? "" };
  }

  readonly #in: Move = (text) => text.replace(this.#trees, (tree) => bytesOf(this.#mirror.prefix) + tree);

  readonly #out: Move = (text) => {
    const { prefix, temporary, realTemporary } = this.#mirror;
    return text
      .replaceAll(`${bytesOf(prefix)}/`, "/")
      .replaceAll(bytesOf(temporary), () => bytesOf(realTemporary));
  };
}

/** Base64 spells text in one of three ways, by where it starts. The ends depend on what is around it. */
function inBase64(text: string): string[] {
  return [0, 1, 2].map((start) => Buffer.from(text).subarray(start).toString("base64").slice(0, -4));
}

/** Whether a symlink at this path belongs to an install, and so should lead into the clone. */
export function isInstalled(path: string): boolean {
  return /\/(node_modules|\.?v?env[^/]*)\//.test(path);
}

function isRelocatable(path: string): boolean {
  return RELOCATABLE.some((row) => row.path.test(path));
}

/** Undefined if nothing changes, or if the file is a program and not text. */
function moved(path: string, file: string, move: Move): Buffer | undefined {
  if (statSync(file).size > MOST_RELOCATED_BYTES) return undefined;
  const text = readFileSync(file, "latin1");
  const result = BYTECODE.test(path) ? movedInBytecode(text, move) : text.includes("\0") ? text : move(text);
  return result === text ? undefined : Buffer.from(result, "latin1");
}

/**
 * Python's marshal format writes a string as a type, a length and the bytes, and holds no offsets. The length has
 * one byte for the types z and Z, and four for a, A, u and t. The type's top bit says that it is referred to again.
 */
function movedInBytecode(text: string, move: Move): string {
  let [result, done] = ["", 0];
  for (const { 0: head, index } of text.matchAll(
    /([zZ\xfa\xda][\s\S]|[aAut\xe1\xc1\xf5\xf4][\s\S]{2}\0\0)(?=\/)/g,
  )) {
    const isShort = head.length === 2;
    const start = index + head.length;
    const length = head.charCodeAt(1) + (isShort ? 0 : head.charCodeAt(2) << 8);
    const source = text.slice(start, start + length);
    const target = index >= done && source.endsWith(".py") ? move(source) : source;
    if (target === source || (isShort && target.length > 0xff)) continue;
    const size = String.fromCharCode(
      ...(isShort ? [target.length] : [target.length & 0xff, target.length >> 8, 0, 0]),
    );
    result += text.slice(done, index + 1) + size + target;
    done = start + length;
  }
  return result + text.slice(done);
}

/** Text as its UTF-8 bytes, one in each character, so that it can be sought in bytes that are not text. */
export function bytesOf(text: string): string {
  return Buffer.from(text).toString("latin1");
}
