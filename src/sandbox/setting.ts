import { homedir } from "node:os";
import { delimiter, dirname, isAbsolute, resolve } from "node:path";
import type { Command } from "../host.ts";
import type { Wants } from "./layout.ts";
import { type Project, realPathOf } from "./project.ts";

export interface Setting {
  argv: readonly string[];
  cwd: string;
  env: Readonly<Record<string, string | undefined>>;
  wants: Wants;
}

const GIT_ENV = {
  // `git status` would otherwise rewrite the index.
  GIT_OPTIONAL_LOCKS: "0",
  // With the cache git skips listing folders, and a file added to one later would go unnoticed.
  GIT_DISABLE_UNTRACKED_CACHE: "1",
};
const TEMPORARY_FOLDERS = ["/tmp", "/var/tmp", "/dev/shm"];
const WRITTEN_VARIABLES = ["HOME", "TMPDIR", "TMP", "TEMP", "XDG_CACHE_HOME", "CARGO_HOME", "GOCACHE"];

/** What to start, and which parts of the real tree it needs. */
export function settingOf(command: Command, project: Project, scratch: string): Setting {
  const env: Setting["env"] = { ...(command.env ?? process.env), ...GIT_ENV };
  const argv = "argv" in command ? command.argv : [command.shell ?? "bash", "-c", command.script];
  const cwd = resolve(project.root, command.cwd ?? ".");
  const written = [...TEMPORARY_FOLDERS, homedir(), ...WRITTEN_VARIABLES.map((name) => env[name])];
  // resolv.conf often leads into /run, and is read even to look up `localhost`.
  const needed = [
    cwd,
    argv[0],
    dirname(process.execPath),
    "/etc/resolv.conf",
    ...(env.PATH ?? "").split(delimiter),
  ];
  const real = (paths: (string | undefined)[]): string[] =>
    paths.flatMap((path) => (path && isAbsolute(path) && realPathOf(path)) || []);
  return {
    argv,
    cwd,
    env,
    wants: {
      // An account without a home has `/` for one.
      writable: [
        ...new Set([project.root, ...project.gitFolders, ...real(written).filter((path) => path !== "/")]),
      ],
      visible: [
        ...needed.flatMap((path) => (path && isAbsolute(path) ? resolve(path) : [])),
        ...real(needed),
      ],
      scratch,
    },
  };
}
