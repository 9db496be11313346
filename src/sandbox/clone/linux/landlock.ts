import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { extname, join, sep } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { cacheFolder } from "../../../base/files/folders.ts";
import type { Cause } from "../../causes.ts";
import { hardLimits } from "../../hard-limits.ts";
import { launch } from "../../launch.ts";
import { nodeProgram } from "../../node-program.ts";
import { processesInGroup, usesOf } from "../../process-table.ts";
import type { Confiner, Job } from "../confinement.ts";

/** What supervisor.ts and enter.ts are told. */
export interface Orders extends Pick<Job, "argv" | "cwd" | "env" | "rules"> {
  limits: ReturnType<typeof hardLimits>;
  stopFile: string;
  missedFile: string;
  mostLandlock?: number;
}

/** Why the supervisor stopped the command. */
export interface Stop {
  reason: Cause;
  about: string;
}

const DYING_MS = { step: 5, most: 10_000 };

/** Confines with Landlock and seccomp. `mostLandlock` lets a test imitate an older kernel. */
export function landlock(reports: Confiner["reports"], mostLandlock?: number): Confiner {
  return {
    reports,
    start({ argv, cwd, env, rules, folder, limits, refuse }, { tracer, signal, onOutput }) {
      const stopFile = join(folder, "stop.json");
      const missedFile = join(folder, "missed");
      writeFileSync(missedFile, "");
      const orders: Orders = {
        argv,
        cwd,
        env,
        rules,
        limits: hardLimits(limits),
        stopFile,
        missedFile,
        mostLandlock,
      };
      // The environment may hold secrets, which arguments would show to other users. enter.ts removes the file.
      const file = join(folder, "orders.json");
      writeFileSync(file, JSON.stringify(orders), { mode: 0o600 });
      const { child, stop } = launch([...helper("supervisor"), file, ...tracer, ...helper("enter"), file], {
        signal,
        onOutput,
        env: {
          LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH,
          FORERUN_STRIPPED: join(cacheFolder(), "stripped"),
        },
      });
      return {
        child,
        processes: async () => usesOf(await processesInGroup(child.pid)),
        refusal() {
          // Once the supervisor has gone, the command's call fails, and the command may end before the group does.
          if (!existsSync(stopFile)) return undefined;
          const { reason, about }: Stop = JSON.parse(readFileSync(stopFile, "utf8"));
          return refuse(reason, about);
        },
        missed: () => [...new Set(readFileSync(missedFile, "utf8").split("\0"))].filter(Boolean),
        async stop() {
          stop();
          // The clone is scanned and used again, so nothing may still be writing to it.
          for (let waitedMs = 0; (await processesInGroup(child.pid)).length > 0; waitedMs += DYING_MS.step) {
            if (waitedMs > DYING_MS.most) throw new Error("a process would not end");
            await setTimeout(DYING_MS.step);
          }
        },
      };
    },
  };
}

function helper(name: string): string[] {
  const here = fileURLToPath(import.meta.url);
  const beside = join(here, "..", `${name}${extname(here)}`);
  // pi loads the source of an installed package, but Node strips no types under node_modules.
  const built = beside.replace(/\/src(\/sandbox\/clone\/linux\/\w+)\.ts$/, "/dist$1.js");
  const script = here.split(sep).includes("node_modules") ? built : beside;
  const preload = script.endsWith(".ts")
    ? ["--import", pathToFileURL(join(here, "..", "strip-once.js")).href]
    : [];
  return [nodeProgram(), "--no-warnings", ...preload, script];
}
