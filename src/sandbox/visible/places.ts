import { homedir, userInfo } from "node:os";
import { delimiter, dirname, isAbsolute, resolve } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { isInside } from "../../base/files/inside.ts";
import { realPath, realPathOf } from "../../base/files/real-path.ts";
import { sandboxFolder } from "../setup/programs.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

/**
 * What becomes of a write outside the project. `kept` is a change like the project's: checked and applied.
 * `dropped` is forgotten, and a read there is not checked again. `refused` is a boundary.
 */
export type Fate = "kept" | "dropped" | "refused";

/** Where each variable points while it is unset. */
const DEFAULTS: Readonly<Record<string, string>> = {
  XDG_CACHE_HOME: "$HOME/.cache",
  XDG_CONFIG_HOME: "$HOME/.config",
  XDG_DATA_HOME: "$HOME/.local/share",
  XDG_STATE_HOME: "$HOME/.local/state",
  npm_config_cache: "$HOME/.npm",
  BUN_INSTALL: "$HOME/.bun",
  CARGO_HOME: "$HOME/.cargo",
  GOPATH: "$HOME/go",
  GRADLE_USER_HOME: "$HOME/.gradle",
};

/** npm asks the registry for a newer npm unless this file is younger than a week. */
export const NPM_UPDATE_STAMP = "$npm_config_cache/_update-notifier-last-checked";
export const JVM_COUNTERS = "/tmp/hsperfdata_$USER";

/** Each place covers all that it holds, and the innermost place decides. Anywhere else a write is refused. */
const PLACES: readonly { fate: Fate; holds: string; at: string }[] = [
  { fate: "refused", holds: "the user's own files, even if it lies in /tmp", at: "$HOME" },
  { fate: "kept", holds: "temporary files", at: "/tmp /var/tmp /dev/shm $TMPDIR $TMP $TEMP" },
  { fate: "kept", holds: "what programs store", at: "$XDG_CACHE_HOME $XDG_DATA_HOME $XDG_STATE_HOME" },
  {
    fate: "kept",
    holds: "caches that have a place of their own",
    at: `$npm_config_cache $BUN_INSTALL/install/cache $CARGO_HOME/registry $CARGO_HOME/git $CARGO_TARGET_DIR
      $GOCACHE $GOMODCACHE $GOPATH/pkg $HOME/.m2/repository $HOME/.ccache $CCACHE_DIR $UV_CACHE_DIR $PRE_COMMIT_HOME
      $HOME/.nx $GRADLE_USER_HOME`,
  },
  {
    fate: "dropped",
    holds: "npm's log of each run",
    at: `$npm_config_cache/_logs ${NPM_UPDATE_STAMP}`,
  },
  {
    fate: "dropped",
    holds: "cargo's locks and its log of last use",
    at: `$CARGO_HOME/.package-cache $CARGO_HOME/.package-cache-mutate $CARGO_HOME/.global-cache
      $CARGO_HOME/.global-cache-journal`,
  },
  { fate: "dropped", holds: "Go's count of its own runs", at: "$XDG_CONFIG_HOME/go/telemetry/local" },
  { fate: "kept", holds: "Go's note of when to report the count", at: "$XDG_CONFIG_HOME/go/telemetry" },
  { fate: "dropped", holds: "Biome's logs", at: "$XDG_CACHE_HOME/biome/biome-logs" },
  { fate: "dropped", holds: "the JVM's live counters, a file for each process", at: JVM_COUNTERS },
];

/** Python caches compiled code beside the source, wherever that is installed, and carries on if it cannot. */
export const BYTECODE = /\/__pycache__(\/[^/]+\.pyc(\.\d+)?)?$/;

/** The table of places, as one command's environment spells them. */
export class Places {
  readonly #places: { path: string; fate: Fate }[];
  readonly #home: string;
  readonly #variables: Environment;
  /** Folders such as `~/.local`, which a tool's first run makes on the way to its place. */
  readonly #approaches = new Set<string>();

  constructor(env: Environment) {
    const variables = {
      ...env,
      HOME: env.HOME || homedir(),
      USER: userName(),
      TEMPORARY: env.TMPDIR || "/tmp",
    };
    this.#variables = variables;
    const listed = PLACES.flatMap(({ fate, at }) =>
      at.split(/\s+/).map((place) => ({ fate, path: expand(place, variables) })),
    );
    const own = [stateFolder(), sandboxFolder()].map((path) => ({ fate: "refused" as const, path }));
    this.#places = [...own, ...listed]
      .flatMap(({ fate, path }) => (isAbsolute(path) ? { fate, path: realPath(resolve(path)) } : []))
      // An account without a home folder has `/` as its HOME.
      .filter(({ path }) => path !== "/")
      .sort((a, b) => b.path.length - a.path.length);
    const home = realPath(resolve(variables.HOME));
    this.#home = home;
    for (const { path, fate } of this.#places) {
      if (fate === "refused" || !isInside(home, path)) continue;
      for (let at = dirname(path); at.length > home.length; at = dirname(at)) this.#approaches.add(at);
    }
  }

  /** The folders in which the sandbox must let a command write, if only to see what it leaves there. */
  get folders(): string[] {
    return this.#places.flatMap(({ path, fate }) => {
      if (fate === "refused") return path === this.#home ? path : [];
      // A dropped place may be a single file, or not there yet.
      return realPathOf(fate === "kept" ? path : dirname(path)) ?? [];
    });
  }

  /** The absolute folders on PATH. */
  get programFolders(): string[] {
    return this.#foldersOn("PATH");
  }

  get libraryFolders(): string[] {
    return this.#foldersOn("LD_LIBRARY_PATH");
  }

  #foldersOn(variable: string): string[] {
    const paths = (this.#variables[variable] ?? "").split(delimiter);
    return paths.flatMap((path) => (isAbsolute(path) ? resolve(path) : []));
  }

  /** The paths in a list of places, with symlinks left as they are. */
  spell(places: string): string[] {
    const paths = places.split(/\s+/).map((place) => expand(place, this.#variables));
    return paths.flatMap((path) => (isAbsolute(path) ? resolve(path) : []));
  }

  pathOf(place: string): string {
    return realPath(resolve(expand(place, this.#variables)));
  }

  fateOf(path: string): Fate {
    const fate = this.#places.find((place) => isInside(place.path, path))?.fate ?? "refused";
    return fate === "refused" && (this.#approaches.has(path) || BYTECODE.test(path)) ? "kept" : fate;
  }
}

/** Empty if a variable is unset and has no default. */
function expand(place: string, env: Environment): string {
  let complete = true;
  const path = place.replace(/\$(\w+)/g, (_, name: string) => {
    const value = env[name] || expand(DEFAULTS[name] ?? "", env);
    complete &&= value !== "";
    return value;
  });
  return complete ? path : "";
}

export function userName(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a number that has no account.
    return undefined;
  }
}
