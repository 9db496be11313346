import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { invocationsOf } from "../../policy/shell/invocations.ts";
import { hardLimits } from "../hard-limits.ts";
import type { Isolator, Launched, Starting } from "../isolation.ts";
import { launch } from "../launch.ts";
import { processesUnder, removedFiles, usesOf } from "../process-table.ts";
import type { Assembler } from "./assembly.ts";
import { collectChanges } from "./collect.ts";
import { measureLayers } from "./layer-files.ts";
import { settingOf, stageUpdateStamp } from "./setting.ts";
import { Skeletons } from "./skeletons.ts";
import { stageOverlay } from "./stage.ts";

export interface BubblewrapParts {
  bwrap: string;
  prlimit: string;
  assemble: Assembler;
  filter: Buffer | undefined;
}

const WITH_FILTER_OPEN = 'exec "$@" 5<"$0"';

/** Isolates with namespaces and overlay mounts, in which every path is at its real place. */
export function bubblewrap({ bwrap, prlimit, assemble, filter }: BubblewrapParts): Isolator {
  /** By the programs that a command names. */
  const renamed = new Map<string, Set<string>>();
  return async (command, place, use) => {
    const { project, recorder, folder, limits, signal } = place;
    const { overlay } = recorder;
    const { argv, cwd, spelledCwd, env, layout, writable, masks } = await settingOf(command, place);
    const programs = invocationsOf(argv.at(-1) ?? "")
      .map(({ program }) => program)
      .join(" ");
    const tried = renamed.get(programs) ?? new Set();
    renamed.set(programs, tried);
    const skeletons = new Skeletons(tried, layout, place);
    const hidden = [...new Set([...layout.whiteouts, ...skeletons.folders])];
    const stage = join(folder, "stage");
    await stageOverlay(overlay, stage, { anchors: writable, hidden, masks }, signal);
    await stageUpdateStamp(project, stage);
    const { before, args: mounts, layers } = await assemble(layout.mounts, stage, folder);
    await skeletons.make(layers);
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
    const { nproc, fsize, core } = hardLimits(limits);
    const limited = [`--nproc=${nproc}`, `--fsize=${fsize}`, `--core=${core}:`];
    const start = ({ tracer, reaper, ...options }: Starting): Launched => {
      const whole = [
        ...(filter ? ["/bin/sh", "-c", WITH_FILTER_OPEN, filterFile] : []),
        ...[prlimit, ...limited, "--", ...before, ...tracer, bwrap, "--args", "3", "--", ...argv],
      ];
      const { child, stop } = launch(whole, { ...options, input: `${args.join("\0")}\0` });
      return {
        child,
        processes: () => usesOf(processesUnder(reaper())),
        async measure() {
          const removed = await removedFiles(processesUnder(reaper()));
          const named = await measureLayers(layers, limits);
          return { bytes: named.bytes + removed.bytes, isWhole: named.isWhole && removed.isWhole };
        },
        stop: async () => stop(),
      };
    };
    return use({
      cwd,
      sight: Object.assign(layout, { skeletons }),
      start,
      async collect(context) {
        const held = await skeletons.settle(layers);
        return { ...(await collectChanges(layers, layout, place, context)), held };
      },
    });
  };
}
