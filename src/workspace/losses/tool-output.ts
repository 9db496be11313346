import { homedir, tmpdir } from "node:os";
import { basename, dirname, extname, join, relative, sep } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { isPresent } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import { invocationsOf } from "../../policy/shell/invocations.ts";
import { nameOf } from "../../policy/users-files.ts";
import { bytesOf, type Content } from "./content.ts";
import type { FutureTree } from "./future-tree.ts";
import type { Standing } from "./history.ts";
import {
  BUILDS,
  DOCUMENT,
  FOLDER_MARKS,
  GENERATED,
  HASHED_NAME,
  PRIVATE,
  PROGRAM,
  remadeKind,
  TEST_DATABASE,
  WEB_OUTPUT,
} from "./remade.ts";

const HEAD_BYTES = 300;
const CACHE_VARIABLES = [
  "XDG_CACHE_HOME",
  "npm_config_cache",
  "GOCACHE",
  "GOMODCACHE",
  "CCACHE_DIR",
  "PRE_COMMIT_HOME",
];
/** Programs whose first operand names what they do: a script, a task or a subcommand. */
const RUNNERS =
  /^((ba|da|z)?sh|node|python[\d.]*|ruby|npm|npx|pnpm|yarn|bun|deno|go|dotnet|just|rake|uv|poetry)$/;

/** A script with one of these that names a file or its folder writes there itself, whatever it also builds. */
const WRITES_BY_HAND = /^(echo|printf|cat|cp|mv|sed|touch|truncate|dd)$/;
/** Who changed a file, the least likely to have made it first: a file tool, a script's own text, a build, any program. */
const WRITERS = ["tool", "hand", "build", "program"] as const;
type Writer = (typeof WRITERS)[number];

/** Tells the files that tools make, and can make again, from people's work. */
export class ToolOutput {
  readonly #tree: FutureTree;
  readonly #root: string;
  readonly #home = realPath(homedir());
  readonly #temporary = [tmpdir(), "/tmp", "/var/tmp", "/dev/shm"].map((folder) => realPath(folder));
  readonly #caches = CACHE_VARIABLES.flatMap((name) => process.env[name] || []).map((folder) =>
    realPath(folder),
  );
  readonly #marked = new Map<string, boolean>();
  readonly #programs = new Map<string, string[]>();
  /** The folders in which a file is written anew under its old name. */
  readonly #rewritten = new Set<string>();
  /** Of each file that is written: its folder with its extension, and its topmost temporary folder. */
  readonly #refilled = new Set<string>();

  constructor(tree: FutureTree, root: string) {
    this.#tree = tree;
    this.#root = root;
    for (const { path } of tree.written) {
      this.#refilled.add(this.#temporaryPlace(path) ?? "");
      if (isPresent(path)) this.#rewritten.add(dirname(path));
      else this.#refilled.add(kindIn(path));
    }
  }

  /** What can be told without asking git or reading the file. */
  isSurelyRemade(path: string): boolean {
    const kind = remadeKind(nameOf(path, this.#root));
    if (kind === "cache" || kind === "built" || this.#isMarked(dirname(path))) return true;
    if (isInside(this.#root, path)) return false;
    if (this.#caches.some((folder) => isInside(folder, path))) return true;
    // A temporary file or folder that a step writes anew is that program's own.
    const place = this.#temporaryPlace(path);
    return place !== undefined && this.#refilled.has(place);
  }

  async isRemade(path: string, old: Content, { tracked, ignored }: Standing): Promise<boolean> {
    const name = nameOf(path, this.#root);
    const writer = this.#writerOf(path);
    const byBuild = writer === "build";
    if (PRIVATE.test(name)) return !tracked && byBuild && TEST_DATABASE.test(name);
    // SQLite moves its log into the database, which is judged by itself.
    if (/\.(db|sqlite3?)-wal$/.test(name))
      return this.#tree.contentOf(path.replace(/-wal$/, "")) !== undefined;

    const kind = remadeKind(name);
    const isDocument = DOCUMENT.test(name);
    if (kind === "ignored" && ignored && !(isDocument && /(^|\/)(out|bin)\//.test(name))) return true;
    const isRewritten = writer !== "tool" && Boolean(this.#tree.contentOf(path)?.size);
    if (isRewritten) {
      if (kind === "rewritten" || (!tracked && /\.(log|out)$/.test(name))) return true;
      if (ignored && WEB_OUTPUT.test(name)) return true;
      if (byBuild && (kind === "ignored" || ignored || (!tracked && !isDocument))) return true;
    } else if (
      !tracked &&
      !isDocument &&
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

  #writerOf(path: string): Writer {
    const names = [basename(path), `${basename(dirname(path))}/`];
    const writers = this.#tree.callsChanging(path).map(({ args: { command } }): Writer => {
      if (typeof command !== "string") return "tool";
      const programs = this.#programs.get(command) ?? programsOf(command);
      this.#programs.set(command, programs);
      if (
        programs.some((words) => WRITES_BY_HAND.test(words)) &&
        names.some((name) => command.includes(name))
      )
        return "hand";
      return programs.some((words) => BUILDS.test(words)) ? "build" : "program";
    });
    return WRITERS.find((writer) => writers.includes(writer)) ?? "program";
  }

  #isMarked(folder: string): boolean {
    if (isInside(folder, this.#root) || isInside(folder, this.#home)) return false;
    const marked =
      this.#marked.get(folder) ??
      (FOLDER_MARKS.some((mark) => isPresent(join(folder, mark))) || this.#isMarked(dirname(folder)));
    this.#marked.set(folder, marked);
    return marked;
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

/** The programs of a script but for the shell's own `test`, each with the script or task that it is told to run. */
function programsOf(script: string): string[] {
  return invocationsOf(script)
    .filter(({ program }) => program !== "test")
    .map(({ program, args }) => {
      const operands = args.map(({ text }) => text).filter((text) => /^(\w|\.\/|--test$)\S*$/.test(text));
      return RUNNERS.test(program)
        ? [program, ...operands.slice(0, operands[0] === "run" ? 2 : 1)].join(" ")
        : program;
    });
}
