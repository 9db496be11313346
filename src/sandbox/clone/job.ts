import { dirname, resolve } from "node:path";
import { realPath, realPathOf } from "../../base/files/real-path.ts";
import type { Command } from "../../base/host.ts";
import { refusal } from "../causes.ts";
import { gitSettings } from "../git-settings.ts";
import { QUIET_ENV } from "../isolate/setting.ts";
import { type Environment, JVM_COUNTERS, NPM_UPDATE_STAMP } from "../places.ts";
import type { Project } from "../project.ts";
import type { Visible } from "../visible.ts";
import type { Clone } from "./clone.ts";
import type { Job, Rules } from "./confinement.ts";
import { ancestorsOf } from "./mirror.ts";

/** Tools carry on if they cannot write these. */
const QUIET_PLACES = ["$npm_config_cache/_logs", NPM_UPDATE_STAMP, JVM_COUNTERS];

/** Where people keep their own files. What macOS itself needs is not known well enough to list it instead. */
const USERS_PLACES = "$HOME $TEMPORARY /tmp /var/tmp /Users /Volumes /home /media /mnt /srv";
/** What macOS's own libraries read in the home folder. */
const APPLES_PLACES =
  "$HOME/.CFUserTextEncoding $HOME/Library/Preferences $HOME/Library/Caches/com.apple.python";

interface Setting {
  project: Project;
  visible: Visible;
  /** What the clone holds only stand-ins for. */
  closed: readonly string[];
  traces: boolean;
}

export function jobIn(
  { mirror, relocation }: Clone,
  command: Command,
  { project, visible, closed, traces }: Setting,
): Pick<Job, "cwd" | "env" | "rules" | "temporary"> {
  const cwd = realPath(resolve(project.root, command.cwd ?? "."));
  if (!mirror.holds(cwd)) throw refusal("outside-read", cwd, project.root);
  const given = Object.entries(command.env ?? process.env);
  const env: Environment = Object.fromEntries(
    given.map(([name, value]) => [name, value && relocation.inward(value)]),
  );
  const above = mirror.ancestors.map((folder) => mirror.cloned(folder));
  const writable = [...mirror.trees.map((tree) => mirror.cloned(tree)), mirror.temporary];
  const apples = process.platform === "darwin" ? project.places.spell(APPLES_PLACES).map(realPath) : [];
  const rules: Rules = {
    writable,
    hidden: mirror.trees,
    fenced: [mirror.prefix, ...usersPlaces(project)],
    open: [...writable, ...visible.wholes(mirror.trees), ...apples],
    closed: [...closed.map((path) => mirror.cloned(path)), ...settingsByPlace(project)],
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

/** npm tries to make its folder at every start. */
function quietPlaces({ places }: Project): string[] {
  const paths = QUIET_PLACES.map((place) => places.pathOf(place));
  const npm = places.pathOf("$npm_config_cache");
  return realPathOf(npm) ? paths : [...paths, npm];
}

/** Git would miss settings that apply by the repository's path, such as the address to commit under. */
function settingsByPlace({ places }: Project): string[] {
  const { files } = gitSettings(places);
  return [...files].flatMap(([file, text]) => (/\[\s*includeIf\s+"gitdir/i.test(text) ? realPath(file) : []));
}
