import { join, resolve } from "node:path";
import { realPath, realPathOf } from "../../base/files/real-path.ts";
import type { Command } from "../../base/host.ts";
import { refusal } from "../causes.ts";
import { quieted } from "../isolate/setting.ts";
import type { Project } from "../project.ts";
import { gitSettings } from "../visible/git-settings.ts";
import { type Environment, JVM_COUNTERS, NPM_UPDATE_STAMP } from "../visible/places.ts";
import type { Visible } from "../visible/visible.ts";
import type { Clone } from "./clone.ts";
import type { Job, Rules } from "./confinement.ts";
import { ancestorsOf } from "./mirror.ts";

/** Tools carry on if they cannot write these. On macOS, Go and Apple's Python keep their caches in the last. */
const QUIET_PLACES = ["$npm_config_cache/_logs", NPM_UPDATE_STAMP, JVM_COUNTERS, "$HOME/Library/Caches"];

interface Setting {
  project: Project;
  visible: Visible;
  /** What the clone holds only stand-ins for. */
  closed: readonly string[];
  /** The files that the command must do without altogether. */
  busy: readonly string[];
  traces: boolean;
}

export function jobIn(
  { mirror, relocation }: Clone,
  command: Command,
  { project, visible, closed, busy, traces }: Setting,
): Pick<Job, "cwd" | "env" | "rules" | "temporary"> {
  const cwd = realPath(resolve(project.root, command.cwd ?? "."));
  if (!mirror.holds(cwd)) throw refusal("outside-read", cwd, project.root);
  const given = Object.entries(command.env ?? process.env);
  const env: Environment = Object.fromEntries(
    given.map(([name, value]) => [name, value && relocation.inward(value)]),
  );
  const above = mirror.ancestors.map((folder) => mirror.cloned(folder));
  const writable = [...mirror.trees.map((tree) => mirror.cloned(tree)), mirror.temporary];
  const shown = visible.wholes(mirror.trees);
  const rules: Rules = {
    writable,
    hidden: [...mirror.trees, ...busy.map((path) => mirror.cloned(path))],
    open: [...writable, ...shown],
    ways: [...visible.ways, mirror.realTemporary],
    closed: [...[...closed, ...busy].map((path) => mirror.cloned(path)), ...settingsByPlace(project)],
    // They lack what the real folders hold.
    unlisted: [mirror.temporary, ...above, ...ancestorsOf(mirror.prefix)],
    quiet: quietPlaces(project),
    caches: shown.filter(
      (path) => project.places.fateOf(path) === "kept" && !visible.emptyFolders.includes(path),
    ),
  };
  const { temporary } = mirror;
  const own = {
    PWD: mirror.cloned(cwd),
    // A shell looks at the folder that this names.
    OLDPWD: traces ? env.OLDPWD : undefined,
    TMPDIR: temporary,
    // zsh keeps here-documents by this name, and ignores TMPDIR.
    TMPPREFIX: join(temporary, "zsh"),
    // Go does without writing its cache, but for the index of modules.
    GODEBUG: [env.GODEBUG, "goindex=0"].filter(Boolean).join(),
    TMP: env.TMP && temporary,
    TEMP: env.TEMP && temporary,
  };
  return { cwd: own.PWD, env: { ...quieted(env, project), ...own }, rules, temporary };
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
