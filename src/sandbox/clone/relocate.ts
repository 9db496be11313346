import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import type { Mirror } from "./mirror.ts";

/**
 * Files through which a command would reach the real project. The clone's copies name the clone instead. Nothing
 * is mended on the way out: a change to such a copy shows the clone's path, and runs live.
 */
const RELOCATED: readonly { holds: string; path: RegExp; isRemade?: true }[] = [
  { holds: "git's links between work trees", path: /\/\.git$|\.git\/(.+\/)?(gitdir|commondir|config)$/ },
  { holds: "a virtual environment's scripts", path: /\/\.?v?env[^/]*\/(bin\/[^/]+|pyvenv\.cfg)$/ },
  { holds: "an editable install", path: /\/site-packages\/([^/]+\.(pth|egg-link)|__editable__[^/]+\.py)$/ },
  {
    holds: "pnpm's scripts and state",
    path: /\/node_modules\/(\.bin\/[^/]+|\.modules\.yaml|\.pnpm-workspace-state[^/]*)$/,
  },
  // Python itself corrects the path in the bytecode that it loads, and pytest does not.
  {
    holds: "bytecode that an import hook cached",
    path: /\/__pycache__\/[^/]+\.\w+-\d+-[^/]+\.pyc$/,
    isRemade: true,
  },
];
const MOST_RELOCATED_BYTES = 4 << 20;

/** Carries text between the real paths and the clone's. */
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
      basename(mirror.temporary),
      // The climb by which a relative path would leave the mirror.
      "../".repeat(depth + 3),
      ...[mirror.folder, mirror.temporary].flatMap(inBase64),
    ];
    const trees = mirror.trees.map((tree) => bytesOf(tree).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    this.#trees = new RegExp(`(?<![\\w.~\\x80-\\xff-])(${trees.join("|")})(?![\\w.\\x80-\\xff-])`, "g");
  }

  /** Text with the project's path replaced by the clone's. */
  inward(text: string): string {
    return Buffer.from(this.#pointAtClone(bytesOf(text)), "latin1").toString();
  }

  /** Output with the real paths put back. Undefined if some of the clone's path would remain. */
  outward(bytes: Buffer): Buffer | undefined {
    if (!this.shows(bytes)) return bytes;
    const text = bytes.toString("latin1");
    // The clone's path beside the real one may be a complaint that the two differ.
    if (text.search(this.#trees) >= 0) return undefined;
    const { prefix, temporary, realTemporary } = this.#mirror;
    const real = text
      .replaceAll(`${bytesOf(prefix)}/`, "/")
      .replaceAll(bytesOf(temporary), () => bytesOf(realTemporary));
    const mended = Buffer.from(real, "latin1");
    return this.shows(mended) ? undefined : mended;
  }

  shows(bytes: Buffer | string): boolean {
    return this.#marks.some((mark) => bytes.includes(mark));
  }

  /** The content that the clone's copy of a file needs, if it is not the file's own. */
  fileInward(path: string, file: string): Buffer | undefined {
    const row = RELOCATED.find((row) => row.path.test(path));
    if (!row) return undefined;
    if (row.isRemade) return Buffer.alloc(0);
    if (statSync(file).size > MOST_RELOCATED_BYTES) return undefined;
    const text = readFileSync(file, "latin1");
    // A compiled program holds offsets, which a longer path would break.
    const moved = text.includes("\0") ? text : this.#pointAtClone(text);
    return moved === text ? undefined : Buffer.from(moved, "latin1");
  }

  #pointAtClone(text: string): string {
    return text.replace(this.#trees, (tree) => bytesOf(this.#mirror.prefix) + tree);
  }
}

/** Base64 spells text in one of three ways, by where it starts. The ends depend on what is around it. */
function inBase64(text: string): string[] {
  return [0, 1, 2].map((start) => Buffer.from(text).subarray(start).toString("base64").slice(0, -4));
}

/** Text as its UTF-8 bytes, one in each character, so that it can be sought in bytes that are not text. */
function bytesOf(text: string): string {
  return Buffer.from(text).toString("latin1");
}
