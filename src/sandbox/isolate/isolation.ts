import { join } from "node:path";
import type { Change } from "../../base/files/change.ts";
import type { Command } from "../../base/host.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import type { Limits } from "../limits.ts";
import type { Project } from "../project.ts";
import { type Collecting, collectChanges } from "./collect.ts";
import { checkLayerSize } from "./layer-files.ts";
import type { Layout } from "./layout.ts";
import { prepareMounts } from "./mounts.ts";
import { settingOf, stageUpdateStamp } from "./setting.ts";
import { stageOverlay } from "./stage.ts";

/** A command that is ready to start on the overlay, with its writes kept from the real tree. */
export interface Isolation {
  /** The arguments that start the command. The process must be given `input` on descriptor 3. */
  argv: readonly string[];
  input: string;
  cwd: string;
  /** What the command can see. */
  layout: Layout;
  /** Throws a boundary if the command has written too much. */
  checkSize(limits: Limits): Promise<void>;
  /** What the command changed, once it has ended. */
  collect(context: Collecting): Promise<Change[]>;
}

/** `folder` is an empty scratch folder for the isolation's own files. */
export type Isolator = (
  command: Command,
  place: { project: Project; overlay: Overlay; folder: string; signal: AbortSignal },
) => Promise<Isolation>;

/** Isolates with namespaces and overlay mounts, in which every path is at its real place. */
export function bubblewrap(program: string): Isolator {
  return async (command, { project, overlay, folder, signal }) => {
    const { argv, cwd, spelledCwd, env, layout, writable } = await settingOf(command, project, overlay);
    const stage = join(folder, "stage");
    await stageOverlay(overlay, stage, writable, signal);
    await stageUpdateStamp(project, stage);
    const { args: mounts, layers } = await prepareMounts(layout.mounts, stage, folder);
    const args = [
      ...["--unshare-all", "--unshare-user", "--cap-drop", "ALL"],
      // Live, root can write a file whatever its mode. Here the capability covers only root's own files.
      ...(process.getuid?.() === 0 ? ["--cap-add", "CAP_DAC_OVERRIDE"] : []),
      ...[...mounts, "--chdir", spelledCwd, "--clearenv"],
      ...Object.entries(env).flatMap(([name, value]) =>
        value === undefined ? [] : ["--setenv", name, value],
      ),
    ];
    if (args.some((arg) => arg.includes("\0"))) throw new Error("a NUL byte in the environment");
    return {
      argv: [program, "--args", "3", "--", ...argv],
      input: `${args.join("\0")}\0`,
      cwd,
      layout,
      checkSize: (limits) => checkLayerSize(layers, limits),
      collect: (context) => collectChanges(layers, context),
    };
  };
}
