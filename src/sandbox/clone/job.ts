import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { isPresent } from "../../base/files/node.ts";
import { realPath, realPathOf } from "../../base/files/real-path.ts";
import type { Command } from "../../base/host.ts";
import { refusal } from "../causes.ts";
import { QUIET_ENV } from "../isolate/setting.ts";
import { type Environment, JVM_COUNTERS, NPM_UPDATE_STAMP } from "../places.ts";
import type { Project } from "../project.ts";
import { TOOLCHAIN } from "../toolchain.ts";
import type { Clone } from "./clone.ts";
import type { Job, Rules } from "./confinement.ts";
import { ancestorsOf } from "./mirror.ts";

/** Tools carry on if they cannot write these. */
const QUIET_PLACES = ["$npm_config_cache/_logs", NPM_UPDATE_STAMP, JVM_COUNTERS];
const GIT_SETTINGS =
  "$HOME/.gitconfig $XDG_CONFIG_HOME/git/config $GIT_CONFIG_GLOBAL /etc/gitconfig $GIT_CONFIG_SYSTEM";
/** Through a symlink, a file could include itself under ever longer names. */
const MOST_GIT_SETTINGS = 100;

/** Where people keep their own files. What macOS itself needs is not known well enough to list it instead. */
const USERS_PLACES = "$HOME $TEMPORARY /tmp /var/tmp /Users /Volumes /home /media /mnt /srv";
/** What macOS's own libraries read in the home folder. */
const APPLES_PLACES =
  "$HOME/.CFUserTextEncoding $HOME/Library/Preferences $HOME/Library/Caches/com.apple.python";

interface Setting {
  project: Project;
  /** What the clone holds only stand-ins for. */
  closed: readonly string[];
  traces: boolean;
  isDenied(path: string): boolean;
}

export function jobIn(
  { mirror, relocation }: Clone,
  command: Command,
  { project, closed, traces, isDenied }: Setting,
): Pick<Job, "cwd" | "env" | "rules" | "temporary"> {
  const cwd = realPath(resolve(project.root, command.cwd ?? "."));
  if (!mirror.holds(cwd)) throw refusal("outside-read", cwd, project.root);
  const given = Object.entries(command.env ?? process.env);
  const env: Environment = Object.fromEntries(
    given.map(([name, value]) => [name, value && relocation.inward(value)]),
  );
  const above = mirror.ancestors.map((folder) => mirror.cloned(folder));
  const writable = [...mirror.trees.map((tree) => mirror.cloned(tree)), mirror.temporary];
  const toolchain = traces ? [] : toolchainOf(project);
  const rules: Rules = {
    writable,
    hidden: mirror.trees,
    // Where reads are traced, they are judged one by one instead.
    fenced: traces ? [] : [mirror.prefix, ...usersPlaces(project)],
    open: [...writable, ...toolchain],
    closed: [
      ...closed.map((path) => mirror.cloned(path)),
      // A tool may keep its credentials beside its install, as cargo does.
      ...toolchain.flatMap(pathsIn).filter(isDenied),
      ...settingsByPlace(project),
    ],
    // They lack what the real folders hold.
    unlisted: [mirror.temporary, ...above, ...ancestorsOf(mirror.prefix)],
    quiet: quietPlaces(project),
  };
  const { temporary } = mirror;
  const own = {
    PWD: mirror.cloned(cwd),
    // A shell looks at the folder that this names.
    OLDPWD: traces ? env.OLDPWD : undefined,
    TMPDIR: temporary,
    TMP: env.TMP && temporary,
    TEMP: env.TEMP && temporary,
  };
  return { cwd: own.PWD, env: { ...env, ...QUIET_ENV, ...own }, rules, temporary };
}

function usersPlaces({ places, workTree }: Project): string[] {
  return [...places.spell(USERS_PLACES), dirname(workTree)].map(realPath).filter((path) => path !== "/");
}

function toolchainOf({ places }: Project): string[] {
  const programs = [...places.programFolders, dirname(process.execPath)];
  const paths = [
    ...TOOLCHAIN.flatMap(({ at }) => places.spell(at)),
    ...places.spell(APPLES_PLACES),
    ...programs.flatMap((folder) => [".", "../lib", "../ssl"].map((beside) => resolve(folder, beside))),
  ];
  return [...new Set([...paths, ...paths.map(realPath)])].filter(isPresent);
}

/** npm tries to make its folder at every start. */
function quietPlaces({ places }: Project): string[] {
  const paths = QUIET_PLACES.map((place) => places.pathOf(place));
  const npm = places.pathOf("$npm_config_cache");
  return realPathOf(npm) ? paths : [...paths, npm];
}

/** Git would miss settings that apply by the repository's path, such as the address to commit under. */
function settingsByPlace({ places }: Project): string[] {
  const files = new Set(places.spell(GIT_SETTINGS));
  const found: string[] = [];
  for (const file of files) {
    const text = textOf(file);
    if (/\[\s*includeIf\s+"gitdir/i.test(text)) found.push(realPath(file));
    for (const [, path = ""] of text.matchAll(/(?:^|\])\s*path\s*=\s*"?([^"#;\r\n]*[^"#;\s])/gim))
      if (files.size < MOST_GIT_SETTINGS)
        files.add(
          resolve(
            dirname(file),
            path.replace(/^~(?=\/)/, () => places.pathOf("$HOME")),
          ),
        );
  }
  return found;
}

function textOf(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

function pathsIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => join(folder, name));
  } catch {
    return [];
  }
}
