import { realpathSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { isAbsolute, join, resolve } from "node:path";
import { scratchParent } from "../../base/files/folders.ts";
import { isInside } from "../../base/files/inside.ts";
import { realPathOf } from "../../base/files/real-path.ts";
import type { Command } from "../../base/host.ts";
import { argvOf } from "../../base/process.ts";
import { refusal } from "../causes.ts";
import type { Place } from "../isolation.ts";
import type { Project } from "../project.ts";
import { hasFileMonitor } from "../visible/git-settings.ts";
import { type Environment, NPM_UPDATE_STAMP } from "../visible/places.ts";
import { Visible } from "../visible/visible.ts";
import { Layout } from "./layout.ts";

export interface Setting {
  argv: readonly string[];
  cwd: string;
  /** `cwd` as a shell would print it: `PWD`, if that leads to the same folder through a symlink. */
  spelledCwd: string;
  env: Readonly<Record<string, string | undefined>>;
  layout: Layout;
  masks: Visible["masks"];
  /** The folders in which the command may write. */
  writable: readonly string[];
}

const QUIET_ENV = {
  // `git status` would otherwise rewrite the index.
  GIT_OPTIONAL_LOCKS: "0",
  // With its untracked cache git skips listing folders, so a file added later would go unnoticed.
  GIT_DISABLE_UNTRACKED_CACHE: "1",
  // Once a week any npm command would ask the registry for a newer npm, only to print a notice.
  npm_config_update_notifier: "false",
  // turbo reports each run to its maker, and asks for a newer version as npm does.
  TURBO_TELEMETRY_DISABLED: "1",
  TURBO_NO_UPDATE_NOTIFIER: "1",
  // nx would ask a daemon, which knows nothing of the overlay, and start a server for each plugin. It can do without.
  NX_DAEMON: "false",
  NX_ISOLATE_PLUGINS: "false",
};

/** The environment with the helpers switched off that a tool can do without. */
export function quieted(env: Environment, project: Project): Record<string, string | undefined> {
  // The monitor knows nothing of the overlay. Without it git looks at each file, which the trace shows.
  const GIT_CONFIG_PARAMETERS = `${env.GIT_CONFIG_PARAMETERS ?? ""} 'core.fsmonitor='`.trim();
  return { ...env, ...QUIET_ENV, ...(hasFileMonitor(project) && { GIT_CONFIG_PARAMETERS }) };
}

/** What to start, and the tree that it will see. */
export async function settingOf(command: Command, { project, recorder, denied }: Place): Promise<Setting> {
  const { overlay } = recorder;
  const scratch = realpathSync.native(scratchParent());
  if (isInside(project.root, scratch)) throw refusal("scratch-in-project");
  const env = quieted(command.env ?? process.env, project);
  const argv = argvOf(command);
  const cwd = resolve(project.root, command.cwd ?? ".");
  const [spelledCwd = cwd] = absolute([env.PWD]).filter((path) => realPathOf(path) === cwd);

  const writable = [project.root, ...project.gitFolders, ...project.places.folders];
  const visible = new Visible(project, argv[0] ?? "", denied);
  visible.leadTo(cwd);
  // A repository may be a whole home folder, as for dotfiles.
  const tree = visible.holdsUsersFolder(project.workTree) ? project.root : project.workTree;
  const own = [tree, ...project.gitFolders];
  const layout = await Layout.plan(overlay, { writable, own, visible, scratch });
  // git stops looking for its repository at a mount point, and each child of a rebuilt folder is a mount.
  if (layout.mounts.some(({ kind, path }) => kind === "frame" && isInside(project.workTree, path))) {
    env.GIT_DISCOVERY_ACROSS_FILESYSTEM = "1";
  }
  return { argv, cwd, spelledCwd, env, layout, writable, masks: visible.masks };
}

/**
 * Stages a fresh stamp so that npm skips its update check even under task runners, such as turbo, that do not
 * pass `QUIET_ENV` on. Does nothing where npm has no folder yet.
 */
export async function stageUpdateStamp(project: Project, stage: string): Promise<void> {
  const stamp = project.places.pathOf(NPM_UPDATE_STAMP);
  if (project.drops(stamp)) await writeFile(join(stage, stamp), "").catch(() => {});
}

function absolute(paths: readonly (string | undefined)[]): string[] {
  return paths.flatMap((path) => (path && isAbsolute(path) ? resolve(path) : []));
}
