import { copyFileSync, existsSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../places.ts";
import type { Project } from "../project.ts";
import { boundaryAbout } from "../reason.ts";
import { type Mirror, STAND_IN } from "./mirror.ts";
import { bytesOf } from "./relocate.ts";

interface Row {
  /** The variable that tells a tool where the folder is. */
  variable: string;
  /** Where it is while that is unset. */
  usual: string;
  /** Without a stand-in, the tool's write to the real folder is a boundary. `asked` is the command's text. */
  applies?(given: { asked: string; env: Environment; real: string; root: string }): boolean;
  /** The real folder's files that the tool needs. */
  copied?: readonly string[];
  /** The names that may be dropped. Defaults to all. */
  droppable?: RegExp;
  /** Whether output may name it, and then names the real folder. */
  isNamed?: boolean;
}

/** Folders outside the project that a tool must write to, although what it writes has no bearing on its result. */
const ROWS: readonly Row[] = [
  // npm says in each error where its log is, or that it could not write one.
  { variable: "npm_config_logs_dir", usual: "$npm_config_cache/_logs", isNamed: true },
  // uv needs a cache that it can write, even to run what is installed. What it misses there, it has to fetch.
  {
    variable: "UV_CACHE_DIR",
    usual: "$XDG_CACHE_HOME/uv",
    applies: ({ asked, env }) => !env.UV_OFFLINE && !/--offline|\buv +cache\b/.test(asked),
  },
  // pre-commit notes each project in its database, which names the hooks' installs by their real paths.
  {
    variable: "PRE_COMMIT_HOME",
    usual: "$XDG_CACHE_HOME/pre-commit",
    applies: ({ asked }) => !/\bpre.commit +(gc|clean|install)/.test(asked),
    copied: ["db.db"],
    droppable: /^(db\.db|README|\.lock)$/,
  },
  // In a new home folder, as in a container, vitest makes a token for a server that `vitest run` does not start.
  {
    variable: "XDG_DATA_HOME",
    usual: "$HOME/.local/share",
    applies: ({ real, root }) =>
      process.platform === "linux" && !existsSync(real) && existsSync(join(root, "node_modules/vitest")),
    droppable: /^vitest$/,
  },
];

/** The private folders that one command gets in place of real ones. They are dropped with its temporary folder. */
export class StandIns {
  readonly #folders: (Row & { own: string; real: string })[];
  readonly #root: string;

  constructor({ temporary }: Mirror, { places, root }: Project, argv: readonly string[], env: Environment) {
    this.#root = root;
    this.#folders = ROWS.flatMap((row) => {
      const [real] = places.spell(`$${row.variable} ${row.usual}`);
      if (!real || row.applies?.({ asked: argv.join(" "), env, real, root }) === false) return [];
      return { ...row, real, own: join(temporary, `${STAND_IN}${row.variable}`) };
    });
  }

  get env(): Environment {
    return Object.fromEntries(this.#folders.map(({ variable, own }) => [variable, own]));
  }

  /** Copies what the tools need, if it is there. */
  fill(): void {
    for (const { own, real, copied = [] } of this.#folders) {
      for (const name of copied.filter((name) => existsSync(join(real, name)))) {
        mkdirSync(own, { recursive: true });
        copyFileSync(join(real, name), join(own, name));
      }
    }
  }

  /** Output with the real folders' names. Undefined if it still names a stand-in. */
  outward(output: Buffer): Buffer | undefined {
    if (!output.includes(STAND_IN)) return output;
    const text = this.#folders
      .filter(({ isNamed }) => isNamed)
      .reduce(
        (rest, { own, real }) => rest.replaceAll(bytesOf(own), () => bytesOf(real)),
        output.toString("latin1"),
      );
    return text.includes(STAND_IN) ? undefined : Buffer.from(text, "latin1");
  }

  /** Throws if the command has left something there that a live run would have kept. */
  requireDroppable(): void {
    for (const { own, real, droppable } of this.#folders) {
      const kept = droppable && existsSync(own) && readdirSync(own).find((name) => !droppable.test(name));
      if (kept) throw boundaryAbout("writes-outside", join(real, kept), this.#root);
    }
  }
}
