import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { extname, join, sep } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { fileURLToPath, pathToFileURL } from "node:url";
import { cacheFolder } from "../../../base/files/folders.ts";
import { startProcess } from "../../../base/process.ts";
import { memoryOf } from "../../resources.ts";
import type { Confiner, News } from "../confinement.ts";
import { nodeProgram } from "../node-program.ts";

/**
 * Confines with Landlock, and with a watcher that stops the command at each call which could break a rule.
 * Without `traces` the watcher keeps the command's reads to itself, so that it says only what Seatbelt can.
 */
export function landlock(traces: boolean): Confiner {
  return {
    traces,
    start(job, { onNews, onOutput }) {
      // The environment may hold secrets, which arguments would show to other users. enter.ts removes the file.
      const file = join(job.folder, "job.json");
      writeFileSync(file, JSON.stringify(job), { mode: 0o600 });
      const argv = [...watcher(), file, traces ? "traced" : "untraced", String(process.pid)];
      const { child, ended, stop } = startProcess(argv, {
        cwd: "/",
        env: {
          LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH,
          FORERUN_STRIPPED: join(cacheFolder(), "stripped"),
        },
        stdio: ["ignore", "pipe", "pipe", "pipe"],
        onOutput,
      });
      const gone = once(child, "exit").catch(() => {});
      let pids: number[] = [];
      createInterface({ input: child.stdio[3] as Readable }).on("line", (line) => {
        // A watcher that was killed may leave half a line.
        if (!line.endsWith("}")) return;
        const news: News = JSON.parse(line);
        if (news.kind === "processes") pids = news.pids;
        onNews(news);
      });
      return {
        ended,
        memoryBytes: () => pids.reduce((sum, pid) => sum + memoryOf(pid), 0),
        async stop() {
          stop();
          child.ref();
          await gone;
        },
      };
    },
  };
}

function watcher(): string[] {
  const here = fileURLToPath(import.meta.url);
  const beside = join(here, "..", `watcher${extname(here)}`);
  // pi loads the source of an installed package, but Node strips no types under node_modules.
  const built = beside.replace(/\/src(\/sandbox\/clone\/linux\/watcher)\.ts$/, "/dist$1.js");
  const script = here.split(sep).includes("node_modules") ? built : beside;
  const preload = script.endsWith(".ts")
    ? ["--import", pathToFileURL(join(here, "..", "strip-once.js")).href]
    : [];
  return [nodeProgram(), "--no-warnings", ...preload, script];
}
