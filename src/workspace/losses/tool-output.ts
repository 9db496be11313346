import { homedir, tmpdir } from "node:os";
import { dirname, extname, join, relative, sep } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { isPresent } from "../../base/files/node.ts";
import { realPath } from "../../base/files/real-path.ts";
import type { ToolCall } from "../../base/host.ts";
import { invocationsOf } from "../../policy/shell/invocations.ts";
import { nameOf } from "../../policy/users-files.ts";
import { bytesOf, type Content } from "./content.ts";
import type { FutureTree } from "./future-tree.ts";
import type { Standing } from "./history.ts";
import {
  BUILDS,
  FOLDER_MARKS,
  GENERATED,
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
  readonly #builds = new Map<ToolCall, boolean>();
  /** Of each file that is written: its folder with its extension, and its topmost temporary folder. */
  readonly #refilled = new Set<string>();

  constructor(tree: FutureTree, root: string) {
    this.#tree = tree;
    this.#root = root;
    for (const { path } of tree.written) {
      this.#refilled.add(this.#temporaryPlace(path) ?? "");
      if (!isPresent(path)) this.#refilled.add(kindIn(path));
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
    const calls = this.#tree.callsChanging(path);
    const byCommand = calls.every(({ args }) => typeof args.command === "string");
    const byBuild = calls.some((call) => this.#isBuild(call));
    const isRewritten = byCommand && Boolean(this.#tree.contentOf(path)?.size);
    if (PRIVATE.test(name)) return !tracked && byBuild && TEST_DATABASE.test(name);
    // SQLite moves its log into the database, which is judged by itself.
    if (/\.(db|sqlite3?)-wal$/.test(name))
      return this.#tree.contentOf(path.slice(0, -"-wal".length)) !== undefined;

    // Builds put a hash in their files' names, so a rebuild deletes files and makes others beside them.
    const isRefilled = byCommand && dirname(path) !== this.#root && this.#refilled.has(kindIn(path));
    const isReplaced = isRewritten || isRefilled;
    const kind = remadeKind(name);
    if (
      kind === "ignored" &&
      (ignored || (isReplaced && (byBuild || (!tracked && /\.(log|out)$/.test(name)))))
    )
      return true;
    if (kind === "rewritten" && isRewritten) return true;
    if (ignored && isReplaced && (byBuild || WEB_OUTPUT.test(name))) return true;
    if (!tracked && isRewritten && byBuild && WEB_OUTPUT.test(name) && this.#isAlone(calls)) return true;

    const head = await bytesOf(old, 0, HEAD_BYTES);
    if (!tracked && PROGRAM.test(head.toString("hex", 0, 4))) return true;
    return (isRewritten || ignored) && GENERATED.test(head.toString("latin1"));
  }

  /** Whether nothing but builds wrote the file. */
  #isAlone(calls: readonly ToolCall[]): boolean {
    return calls.every(({ args }) => programsOf(args.command).every((words) => BUILDS.test(words)));
  }

  #isBuild(call: ToolCall): boolean {
    const builds =
      this.#builds.get(call) ?? programsOf(call.args.command).some((words) => BUILDS.test(words));
    this.#builds.set(call, builds);
    return builds;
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

/** The programs of a script but for `cd`, each with the script or task that it is told to run. */
function programsOf(script: unknown): string[] {
  const invocations = typeof script === "string" ? invocationsOf(script) : [];
  return invocations
    .filter(({ program }) => program !== "cd" && program !== "test")
    .map(({ program, args }) => {
      const operands = args.map(({ text }) => text).filter((text) => /^(\w|\.\/|--test$)\S*$/.test(text));
      return RUNNERS.test(program)
        ? [program, ...operands.slice(0, operands[0] === "run" ? 2 : 1)].join(" ")
        : program;
    });
}
