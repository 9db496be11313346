import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { removeTreeSync } from "../../../src/base/files/remove-tree.ts";
import { sandboxFolder } from "../../../src/sandbox/setup/programs.ts";
import { serveModel } from "./model.ts";
import { placeIn } from "./project.ts";

const PATIENCE_MS = 20_000;

/** A model, a place for a project, and home, temporary, state and scratch folders that nothing else uses. */
export async function openWorkbench() {
  const base = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "forerun-proof-")));
  // The sandbox overlays /tmp, so its layers cannot lie there.
  const scratch = fs.mkdtempSync(
    join(process.platform === "linux" ? "/var/tmp" : tmpdir(), "forerun-proof-"),
  );
  const folders = {
    HOME: join(base, "home"),
    TMPDIR: join(base, "tmp"),
    FORERUN_STATE_DIR: join(base, "state"),
  };
  for (const folder of Object.values(folders)) fs.mkdirSync(folder);
  // The sandbox programs stay where they were installed, under the real home folder.
  const env = { ...folders, FORERUN_SCRATCH_DIR: scratch, FORERUN_CACHE_DIR: dirname(sandboxFolder()) };
  const before = Object.keys(env).map((name) => [name, process.env[name]] as const);
  Object.assign(process.env, env);
  const model = await serveModel();
  const place = placeIn(base);

  const under = (folder: string, depth: number) =>
    fs
      .readdirSync(folder)
      .flatMap((name): string[] => (depth > 0 ? under(join(folder, name), depth - 1) : [join(folder, name)]));
  const isForUndo = (path: string) => dirname(path) === join(folders.FORERUN_STATE_DIR, "undo");
  const undoCopies = () => under(folders.FORERUN_STATE_DIR, 1).filter(isForUndo);
  /** Scratch folders, journals, locks and temporary files. */
  const files = () => [
    ...under(scratch, 1),
    ...under(folders.FORERUN_STATE_DIR, 1).filter((path) => !isForUndo(path)),
    ...under(folders.TMPDIR, 0),
    ...under(folders.HOME, 0),
  ];
  const processes = () => processesNaming([base, scratch]);
  return {
    base,
    processes,
    undoCopies,
    model,
    place,
    /** What is still left after waiting: a killed process takes a moment to go. */
    async leftovers(more: () => string[] = () => []) {
      for (const deadline = performance.now() + PATIENCE_MS; ; await setTimeout(5)) {
        const left = [...more(), ...files(), ...processes()];
        if (left.length === 0 || performance.now() > deadline) return left;
      }
    },
    /** Leaves the other folders alone: the sandbox's probe may outlast the case that started it. */
    clearProject() {
      for (const path of [place.root, place.spare, ...undoCopies()]) removeTreeSync(path);
    },
    /** So that one failure does not fail the cases after it. */
    clear() {
      for (const path of [place.root, place.spare, ...undoCopies(), ...files()]) removeTreeSync(path);
    },
    close() {
      model.close();
      for (const [name, value] of before) {
        if (value === undefined) delete process.env[name];
        else process.env[name] = value;
      }
      for (const folder of [base, scratch]) removeTreeSync(folder);
    },
  };
}

export type Workbench = Awaited<ReturnType<typeof openWorkbench>>;

/** Whatever is started from the workbench has one of its folders in its arguments or its environment. */
function processesNaming(folders: string[]): string[] {
  const pids = fs.existsSync("/proc/self")
    ? fs.readdirSync("/proc").filter((name) => /^\d+$/.test(name))
    : [];
  return pids.flatMap((pid) => {
    try {
      const command = fs.readFileSync(`/proc/${pid}/cmdline`, "utf8");
      const text = command && command + fs.readFileSync(`/proc/${pid}/environ`, "utf8");
      return folders.some((folder) => text.includes(folder))
        ? [`process ${pid}: ${command.slice(0, 200)}`]
        : [];
    } catch {
      return [];
    }
  });
}
