import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { realPath, realPathOf } from "../../base/files/real-path.ts";
import type { Command } from "../../base/host.ts";
import { argvOf } from "../../base/process.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { QUIET_ENV } from "../isolate/setting.ts";
import { type Environment, JVM_COUNTERS, NPM_UPDATE_STAMP } from "../places.ts";
import type { Project } from "../project.ts";
import { boundaryAbout } from "../reason.ts";
import type { Clone } from "./clone.ts";
import type { Job, Rules } from "./confinement.ts";
import { ancestorsOf, type Mirror } from "./mirror.ts";
import type { StandIns } from "./stand-ins.ts";

/** A script that asks where it is could do anything with the answer, such as count or hash it. */
const ASKS_PLACE =
  /\b(pwd|(OLD)?PWD|TMPDIR|realpath|readlink +-\w*[efm]|getcwd|cwd ?\(|abspath|__dirname|__file__)(?!\w)|--(show-toplevel|absolute)|~\+/;
/** jest's cache lies in the temporary folder, and a command starts without it. */
const ASKS_FOR_CACHE = /--(clearCache|onlyFailures|only-failures)\b/;
/** Where a path is sure to be a place to go, and not text to seek or print. */
const GOES_TO = /(?<=(?:^|[\s;&|(])(?:cd|pushd|(?:git|make) +-C) +)("[^"$`\\]*"|'[^']*'|[^\s;&|()<>"'$`]+)/;
/** Quoted text, an escaped character, and all from a here-document on. A `cd` in these may be only text. */
const TEXT = /"(?:\\.|[^"\\])*"|'[^']*'|\\.|<<.*/s;
const PLACE_OR_TEXT = new RegExp(`${GOES_TO.source}|${TEXT.source}`, "gs");
/** Tools carry on if they cannot write these. A task runner may not tell npm of the stand-in for its log. */
const QUIET_PLACES = ["$npm_config_cache/_logs", NPM_UPDATE_STAMP, JVM_COUNTERS];
const REFUSED = /EACCES|EPERM|permission denied|not permitted|error writing/i;
/** Besides the home folder and its dot-folders, these are searched for denied files. */
const CREDENTIAL_FOLDERS = [".pi/agent", ".local/share", "Library"];
const GIT_SETTINGS =
  "$HOME/.gitconfig $XDG_CONFIG_HOME/git/config $GIT_CONFIG_GLOBAL /etc/gitconfig $GIT_CONFIG_SYSTEM";
/** Through a symlink, a file could include itself under ever longer names. */
const MOST_GIT_SETTINGS = 100;

/** The command's arguments, moved to the clone. Throws for a command that would notice where it runs. */
export function argvIn({ mirror, relocation }: Clone, command: Command, overlay: Overlay): readonly string[] {
  const mayMove = !/[^\w./-]/.test(mirror.prefix);
  const move = (text: string, place?: string): string => (place ? relocation.inward(place) : text);
  const moved =
    "script" in command && mayMove
      ? { ...command, script: command.script.replace(PLACE_OR_TEXT, move) }
      : command;
  const argv = argvOf(moved);
  const [asks] = ASKS_PLACE.exec("script" in command ? command.script : "") ?? [];
  if (asks) throw boundaryAbout("shows-clone", asks, "/");
  if (argv.some((arg) => ASKS_FOR_CACHE.test(arg))) throw boundaryAbout("hidden-path", "jest's cache", "/");
  if (argv.some((arg) => relocation.inward(arg) !== arg)) throw boundaryAbout("needs-real-project", "", "/");
  // Seatbelt does not object to a look for a path that is not there.
  const named = mirror.unseen(overlay).find((path) => argv.some((arg) => arg.includes(basename(path))));
  if (named) throw boundaryAbout("hidden-path", named, overlay.root);
  return argv;
}

interface Setting {
  project: Project;
  overlay: Overlay;
  /** What the clone holds only stand-ins for. */
  closed: readonly string[];
  standIns: StandIns;
  isDenied(path: string): boolean;
}

export function jobIn(
  { mirror, relocation }: Clone,
  command: Command,
  { project, overlay, closed, standIns, isDenied }: Setting,
): Pick<Job, "cwd" | "env" | "rules" | "temporary"> {
  const cwd = realPath(resolve(project.root, command.cwd ?? "."));
  if (!mirror.holds(cwd)) throw boundaryAbout("hidden-path", cwd, project.root);
  const given = Object.entries(command.env ?? process.env);
  const env: Environment = Object.fromEntries(
    given.map(([name, value]) => [name, value && relocation.inward(value)]),
  );
  const above = mirror.ancestors.map((folder) => mirror.cloned(folder));
  const rules: Rules = {
    writable: [...mirror.trees.map((tree) => mirror.cloned(tree)), mirror.temporary],
    hidden: [...mirror.trees, ...mirror.unseen(overlay)],
    closed: [
      ...closed.map((path) => mirror.cloned(path)),
      ...deniedOutside(mirror, project, isDenied),
      ...settingsByPlace(project),
    ],
    // They hold links where the real folders hold files and folders.
    unlisted: [...above, ...ancestorsOf(mirror.prefix)],
    quiet: quietPlaces(project),
  };
  const own = { PWD: mirror.cloned(cwd), ...temporaryEnv(mirror.temporary, env), ...standIns.env };
  return { cwd: own.PWD, env: { ...env, ...QUIET_ENV, ...own }, rules, temporary: mirror.temporary };
}

function temporaryEnv(folder: string, env: Environment): Environment {
  return {
    TMPDIR: folder,
    TMP: env.TMP && folder,
    TEMP: env.TEMP && folder,
    // Java does not read TMPDIR, and says so on its output when it is given options for every program.
    MAVEN_OPTS: `${env.MAVEN_OPTS ?? ""} -Djava.io.tmpdir=${folder}`.trim(),
  };
}

/** The place that a tool complains of, if the write which failed quietly has mattered after all. */
export function complaintIn(output: Buffer, { quiet }: Rules): string | undefined {
  const lines = String(output)
    .split("\n")
    .filter((line) => REFUSED.test(line));
  return [...quiet, "__pycache__"].find((place) => lines.some((line) => line.includes(place)));
}

/** npm tries to make its folder at every start. */
function quietPlaces({ places }: Project): string[] {
  const paths = QUIET_PLACES.map((place) => places.pathOf(place));
  const npm = places.pathOf("$npm_config_cache");
  return realPathOf(npm) ? paths : [...paths, npm];
}

/** A confinement needs a list, and `isDenied` is a test. So it is put to the places where credentials are kept. */
function deniedOutside(mirror: Mirror, { places }: Project, isDenied: (path: string) => boolean): string[] {
  const home = places.pathOf("$HOME");
  const dotted = pathsIn(home).filter((path) => basename(path).startsWith("."));
  const folders = [
    home,
    ...dotted,
    ...CREDENTIAL_FOLDERS.map((name) => join(home, name)),
    ...mirror.ancestors,
  ];
  const found = [...new Set(folders)]
    .flatMap(pathsIn)
    .filter((path) => isDenied(path) || isDenied(join(path, "any")))
    .map(realPath);
  // A folder with such a name may hold the project, or an install that it uses.
  const needed = [mirror.folder, ...mirror.trees];
  return [...new Set(found)].filter(
    (path) => !mirror.holds(path) && !needed.some((at) => isInside(path, at)),
  );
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
