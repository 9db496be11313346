import { homedir, tmpdir } from "node:os";
import { dirname, extname, join, relative, sep } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { isPresent } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import { nameOf } from "../../policy/users-files.ts";
import { cachesIn } from "./caches.ts";
import { bytesOf, type Content } from "./content.ts";
import type { FutureTree } from "./future-tree.ts";
import type { Standing } from "./history.ts";
import {
  GENERATED,
  HANDWRITTEN,
  HASHED_NAME,
  HEAD_BYTES,
  PRIVATE,
  PROGRAM,
  remadeKind,
  TEST_DATABASE,
  WEB_OUTPUT,
} from "./remade.ts";
import type { Writer } from "./writer.ts";

/** Tells the files that tools make, and can make again, from people's work. */
export class ToolOutput {
  readonly #tree: FutureTree;
  readonly #root: string;
  readonly #home = realPath(homedir());
  readonly #temporary = [tmpdir(), "/tmp", "/var/tmp", "/dev/shm"].map((folder) => realPath(folder));
  readonly #cacheOf: (path: string) => string | undefined;
  /** The folders in which a file is written anew under its old name. */
  readonly #rewritten = new Set<string>();
  /** Of each file that is written: its folder with its extension, and its topmost temporary folder. */
  readonly #refilled = new Set<string>();

  constructor(tree: FutureTree, root: string) {
    this.#tree = tree;
    this.#root = root;
    this.#cacheOf = cachesIn(root);
    for (const { path } of tree.written) {
      this.#refilled.add(this.#temporaryPlace(path) ?? "");
      if (isPresent(path)) this.#rewritten.add(dirname(path));
      else this.#refilled.add(kindIn(path));
    }
  }

  /** What can be told without asking git or reading the file. */
  isSurelyRemade(path: string): boolean {
    if (this.#cacheOf(path) || remadeKind(nameOf(path, this.#root)) === "built") return true;
    if (isInside(this.#root, path)) return false;
    // A temporary file or folder that a step writes anew is that program's own.
    const place = this.#temporaryPlace(path);
    return place !== undefined && this.#refilled.has(place);
  }

  async isRemade(path: string, old: Content, { tracked, ignored }: Standing): Promise<boolean> {
    const name = nameOf(path, this.#root);
    const writer = this.#tree.writerOf(path);
    const byBuild = writer === "build";
    if (PRIVATE.test(name)) return !tracked && byBuild && TEST_DATABASE.test(name);

    const kind = remadeKind(name);
    const isHandwritten = HANDWRITTEN.test(name);
    if (kind === "ignored" && ignored && !(isHandwritten && /(^|\/)(out|bin)\//.test(name))) return true;
    const isRewritten = writer !== "tool" && Boolean(this.#tree.contentOf(path)?.size);
    if (isRewritten) {
      if (kind === "rewritten" || (!tracked && /\.(log|out)$/.test(name))) return true;
      if (ignored && WEB_OUTPUT.test(name)) return true;
      if (byBuild && (kind === "ignored" || ignored || (!tracked && !isHandwritten))) return true;
    } else if (
      !tracked &&
      !isHandwritten &&
      (ignored || kind === "ignored") &&
      this.#isSuperseded(path, writer)
    ) {
      return true;
    }

    const head = await bytesOf(old, 0, HEAD_BYTES);
    if (!tracked && PROGRAM.test(head.toString("hex", 0, 4))) return true;
    return (isRewritten || ignored) && GENERATED.test(head.toString("latin1"));
  }

  /** A rebuild deletes files and makes others beside them, often under names with a new hash. */
  #isSuperseded(path: string, writer: Writer): boolean {
    if (writer === "tool" || dirname(path) === this.#root || this.#tree.contentOf(path)) return false;
    const isRefilled = this.#refilled.has(kindIn(path));
    if (isRefilled && WEB_OUTPUT.test(path) && (writer === "program" || HASHED_NAME.test(path))) return true;
    if (writer !== "build") return false;
    let folder = dirname(path);
    while (isInside(this.#root, dirname(folder)) && !this.#rewritten.has(folder)) folder = dirname(folder);
    return isRefilled || (folder !== this.#root && this.#rewritten.has(folder));
  }

  /** The entry of a temporary folder that is or holds this path, unless the project or the home lies in it. */
  #temporaryPlace(path: string): string | undefined {
    const folder = this.#temporary.find((each) => isInside(each, path));
    if (!folder) return undefined;
    const place = join(folder, relative(folder, path).split(sep)[0] ?? "");
    return isInside(place, this.#root) || isInside(place, this.#home) ? undefined : place;
  }
}

function kindIn(path: string): string {
  return `${dirname(path)}/*${extname(path)}`;
}
