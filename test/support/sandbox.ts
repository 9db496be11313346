import { execFileSync } from "node:child_process";
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { removeTree } from "../../src/base/files/remove-tree.ts";
import type { Command } from "../../src/base/host.ts";
import { Overlay } from "../../src/overlay/overlay.ts";
import { Recorder } from "../../src/overlay/recorder.ts";
import { type Cloning, cloneSandbox, systemCloning } from "../../src/sandbox/clone/open.ts";
import type { Limits } from "../../src/sandbox/limits.ts";
import { openSandbox, type RunOptions, type Sandbox } from "../../src/sandbox/sandbox.ts";
import { applyEffects } from "../../src/workspace/apply/apply.ts";
import { OverlayView } from "../../src/workspace/view/view.ts";

export interface WorkshopOptions {
  /** Where to make it. Defaults to the temporary folder. */
  under?: string;
  /** The project, relative to the workshop, whose `home` is the commands' HOME. */
  project?: string;
  limits?: Partial<Limits>;
  /** Defaults to the one that forerun would choose. */
  sandbox?: Sandbox;
}

/** macOS has only the second. */
export const WAYS_TO_CLONE = process.platform === "linux" ? ["traced", "untraced"] : ["untraced"];

/** A workshop whose commands run in a clone. */
export async function cloneWorkshop(way: string | Cloning, setUp = "") {
  const cloning = typeof way === "string" ? await systemCloning(`clone-${way}`) : way;
  return workshop(setUp, { sandbox: cloneSandbox(cloning) });
}

/** A project made by a live script, with a home folder of its own and a sandbox to run commands in. */
export async function workshop(setUp = "", options: WorkshopOptions = {}) {
  const { sandbox } = options;
  const status = sandbox ? ({ kind: "ready", sandbox } as const) : await openSandbox(options.limits);
  if (status.kind !== "ready") throw new Error(status.reason);
  const base = realpathSync(mkdtempSync(join(options.under ?? tmpdir(), "forerun-workshop-")));
  const root = join(base, options.project ?? "mon projet é");
  const home = join(base, "home");
  for (const folder of [root, home]) mkdirSync(folder, { recursive: true });
  const overlay = new Overlay(root);
  onTestFinished(async () => {
    await overlay.dispose();
    await removeTree(base);
  });
  const env: Record<string, string | undefined> = {
    PATH: process.env.PATH,
    HOME: home,
    BASE: base,
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_AUTHOR_NAME: "Test",
    GIT_AUTHOR_EMAIL: "test@example.com",
    GIT_COMMITTER_NAME: "Test",
    GIT_COMMITTER_EMAIL: "test@example.com",
  };
  const live = (script: string, cwd = root) =>
    execFileSync("bash", ["-c", script], { cwd, env, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] });
  live(`set -e\n${setUp}`);

  async function run(what: string | Command, runOptions: Partial<RunOptions> = {}) {
    const recorder = new Recorder(overlay);
    const result = await status.sandbox.run(
      { env, ...(typeof what === "string" ? { script: what } : what) },
      { recorder, denied: () => undefined, signal: new AbortController().signal, ...runOptions },
    );
    const effects = recorder.effects();
    return {
      ...result,
      ...effects,
      text: result.output.toString(),
      apply: () => applyEffects(effects, { root }),
    };
  }
  /** A step of the write tool. */
  async function write(path: string, content: string) {
    const recorder = new Recorder(overlay);
    const { signal } = new AbortController();
    await new OverlayView(recorder, { denied: () => undefined, writable: true, signal }).write(path, content);
    return { apply: () => applyEffects(recorder.effects(), { root }) };
  }
  return { base, root, home, env, overlay, live, run, write };
}

/** Every name under a folder, with its mode and its content or target. */
export function treeOf(folder: string): Record<string, unknown> {
  const describe = (path: string) => {
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) return `-> ${readlinkSync(path)}`;
    return [stats.mode.toString(8), stats.isDirectory() ? treeOf(path) : readFileSync(path, "latin1")];
  };
  return Object.fromEntries(readdirSync(folder).map((name) => [name, describe(join(folder, name))]));
}

/** The processes whose command line holds this text. */
export function processesWith(text: string): string[] {
  return readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(text);
    } catch {
      return false;
    }
  });
}
