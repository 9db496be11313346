import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "../../base/host.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import type { Limits } from "../limits.ts";
import type { Project } from "../project.ts";
import type { Assembler } from "./assembly.ts";
import { type Collected, type Collecting, collectChanges } from "./collect.ts";
import { hardLimits } from "./hard-limits.ts";
import { type LayerSize, measureLayers } from "./layer-files.ts";
import type { Layout } from "./layout.ts";
import { settingOf, stageUpdateStamp } from "./setting.ts";
import { stageOverlay } from "./stage.ts";

/** A command that is ready to start on the overlay, with its writes kept from the real tree. */
export interface Isolation {
  /** What runs the tracer. */
  before: readonly string[];
  /** The arguments that start the command. The process must be given `input` on descriptor 3. */
  argv: readonly string[];
  input: string;
  cwd: string;
  /** What the command can see. */
  layout: Layout;
  /** What the command has written so far. Throws a boundary if it is too many files. */
  measure(): Promise<LayerSize>;
  /** What the command changed, once it has ended. */
  collect(context: Collecting): Promise<Collected>;
}

/** `folder` is an empty scratch folder for the isolation's own files. */
export type Isolator = (
  command: Command,
  place: { project: Project; overlay: Overlay; folder: string; limits: Limits; signal: AbortSignal },
) => Promise<Isolation>;

export interface BubblewrapParts {
  bwrap: string;
  prlimit: string;
  assemble: Assembler;
  filter: Buffer | undefined;
}

const WITH_FILTER_OPEN = 'exec "$@" 5<"$0"';

/** Isolates with namespaces and overlay mounts, in which every path is at its real place. */
export function bubblewrap({ bwrap, prlimit, assemble, filter }: BubblewrapParts): Isolator {
  return async (command, { project, overlay, folder, limits, signal }) => {
    const { argv, cwd, spelledCwd, env, layout, writable } = await settingOf(command, project, overlay);
    const stage = join(folder, "stage");
    await stageOverlay(overlay, stage, writable, signal);
    await stageUpdateStamp(project, stage);
    const { before, args: mounts, layers } = await assemble(layout.mounts, stage, folder);
    const filterFile = join(folder, "filter");
    if (filter) writeFileSync(filterFile, filter);
    const args = [
      ...["--unshare-user", "--unshare-pid", "--cap-drop", "ALL", ...mounts, "--proc", "/proc"],
      ...(filter ? ["--seccomp", "5"] : []),
      // Live, root can write a file whatever its mode. Here the capability covers only root's own files.
      // Those include the kernel's settings in /proc, which are the whole machine's.
      ...(process.getuid?.() === 0 ? ["--cap-add", "CAP_DAC_OVERRIDE", "--remount-ro", "/proc"] : []),
      ...["--chdir", spelledCwd, "--clearenv"],
      ...Object.entries(env).flatMap(([name, value]) =>
        value === undefined ? [] : ["--setenv", name, value],
      ),
    ];
    if (args.some((arg) => arg.includes("\0"))) throw new Error("a NUL byte in the environment");
    return {
      before: [
        ...(filter ? ["/bin/sh", "-c", WITH_FILTER_OPEN, filterFile] : []),
        ...[prlimit, ...hardLimits(limits), "--", ...before],
      ],
      argv: [bwrap, "--args", "3", "--", ...argv],
      input: `${args.join("\0")}\0`,
      cwd,
      layout,
      measure: () => measureLayers(layers, limits),
      collect: (context) => collectChanges(layers, context),
    };
  };
}
