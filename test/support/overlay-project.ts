import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";
import type { Entry } from "../../src/base/files/change.ts";
import { removeTree } from "../../src/base/files/remove-tree.ts";
import { Overlay } from "../../src/overlay/overlay.ts";
import { Recorder } from "../../src/overlay/recorder.ts";
import { applyEffects } from "../../src/workspace/apply/apply.ts";
import { OverlayView, type OverlayViewOptions } from "../../src/workspace/view/view.ts";

/** A name that ends in a slash is a folder, and content that starts with `-> ` is a symlink. */
export type Files = Record<string, string | Uint8Array>;

export const isRoot = process.getuid?.() === 0;

export const denied = (path: string) => (basename(path) === ".env" ? ".env may hold secrets" : undefined);

export function put(root: string, files: Files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    fs.mkdirSync(name.endsWith("/") ? path : dirname(path), { recursive: true });
    if (typeof content === "string" && content.startsWith("-> ")) fs.symlinkSync(content.slice(3), path);
    else if (!name.endsWith("/")) fs.writeFileSync(path, content);
  }
}

/** Every name under `root`, with its mode and content. */
export function snapshot(root: string, folder = ""): Record<string, string> {
  const tree: Record<string, string> = {};
  for (const name of fs.readdirSync(join(root, folder)).map((each) => join(folder, each))) {
    const path = join(root, name);
    const stats = fs.lstatSync(path);
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) tree[name] = `-> ${fs.readlinkSync(path)}`;
    else if (stats.isDirectory()) Object.assign(tree, { [name]: `${mode} folder` }, snapshot(root, name));
    else tree[name] = `${mode} ${fs.readFileSync(path, "latin1")}`;
  }
  return tree;
}

export function git(cwd: string, ...args: string[]) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
  return execFileSync("git", [...identity, ...args], { cwd, encoding: "utf8", stdio: "pipe" });
}

/** A project, an overlay on it, and home, state and scratch folders of its own, for the length of one test. */
export function project(files: Files = {}) {
  const base = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "forerun-overlay-")));
  const root = join(base, "mon projet é");
  put(base, { "mon projet é/": "", "home/": "", "scratch/": "" });
  put(root, files);
  vi.stubEnv("HOME", join(base, "home"));
  vi.stubEnv("XDG_CONFIG_HOME", undefined);
  vi.stubEnv("FORERUN_STATE_DIR", join(base, "state"));
  vi.stubEnv("FORERUN_SCRATCH_DIR", join(base, "scratch"));
  const overlay = new Overlay(root);
  onTestFinished(async () => {
    await overlay.dispose();
    await removeTree(base);
    vi.unstubAllEnvs();
  });
  const at = (name: string) => join(root, name);
  return {
    base,
    root,
    overlay,
    at,
    read: (name: string) => fs.readFileSync(at(name), "utf8"),
    step(options: Partial<OverlayViewOptions> = {}) {
      const recorder = new Recorder(overlay);
      const signal = new AbortController().signal;
      const view = new OverlayView(recorder, { denied, writable: true, signal, ...options });
      return { recorder, view, apply: () => applyEffects(recorder.effects(), { root }) };
    },
    file(content: string | Uint8Array, mode = 0o644, keepMtime = false) {
      const blob = overlay.scratch.newPath();
      fs.writeFileSync(blob, content);
      return { kind: "file", blob, mode, keepMtime } as const;
    },
    changes: (entries: Record<string, Entry>) =>
      Object.entries(entries).map(([name, entry]) => ({ path: at(name), entry })),
  };
}
