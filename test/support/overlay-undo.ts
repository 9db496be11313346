import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import type { Change } from "../../src/base/files/change.ts";
import { removeTree } from "../../src/base/files/remove-tree.ts";
import { undo } from "../../src/conversation/undo.ts";
import { Prepared } from "../../src/workspace/apply/prepared.ts";
import { UndoLog } from "../../src/workspace/undo/log.ts";
import { type Files, project, snapshot } from "./overlay-project.ts";

const IDENTITY = {
  GIT_AUTHOR_NAME: "Test",
  GIT_AUTHOR_EMAIL: "test@example.com",
  GIT_COMMITTER_NAME: "Test",
  GIT_COMMITTER_EMAIL: "test@example.com",
};

export const textOf = (lines: { text: string }[]) => lines.map(({ text }) => text).join("\n");

/** A project with an undo log. */
export function undoable(files: Files = {}) {
  const made = project(files);
  const { base, root, overlay, file } = made;
  const log = new UndoLog(root);
  const sh = (script: string, cwd = root) =>
    execFileSync("sh", ["-ec", script], {
      cwd,
      env: { ...process.env, ...IDENTITY },
      encoding: "utf8",
      stdio: "pipe",
    });

  /** Runs a script in a copy of the project, and returns the difference. Files keep their identity by inode. */
  async function changesOf(script: string): Promise<Change[]> {
    const copy = join(base, "copy");
    execFileSync("cp", ["-a", root, copy]);
    const before = snapshot(copy);
    const identity = (name: string) => {
      const { ino, birthtimeNs } = fs.lstatSync(join(copy, name), { bigint: true });
      return `${ino} ${birthtimeNs}`;
    };
    const origins = new Map(Object.keys(before).map((name) => [identity(name), join(root, name)]));
    sh(script, copy);
    const after = snapshot(copy);
    const names = Object.keys({ ...before, ...after }).filter((name) => before[name] !== after[name]);
    const entryOf = (name: string): Change["entry"] => {
      if (!(name in after)) return { kind: "absent" };
      const stats = fs.lstatSync(join(copy, name));
      const mode = stats.mode & 0o7777;
      if (stats.isDirectory()) return { kind: "dir", mode };
      if (stats.isSymbolicLink()) return { kind: "symlink", target: fs.readlinkSync(join(copy, name)) };
      const path = origins.get(identity(name));
      return {
        ...file(fs.readFileSync(join(copy, name)), mode),
        origin: path ? { path, real: path } : undefined,
      };
    };
    const changes = names.map((name) => ({ path: join(root, name), entry: entryOf(name) }));
    await removeTree(copy);
    return changes;
  }

  async function apply(changes: Change[], command = "") {
    const prepared = new Prepared({ observations: [], changes }, 0, { root, scratch: overlay.scratch });
    expect(await prepared.apply(log.keeperFor({ id: "1", name: "bash", args: { command } }))).toEqual({
      kind: "applied",
    });
    await prepared.discard();
  }

  return {
    ...made,
    log,
    sh,
    apply,
    changesOf,
    /** One Tab, with a step for each script. */
    async tab(...scripts: string[]) {
      log.begin(scripts.join("; "));
      for (const script of scripts) await apply(await changesOf(script), script);
    },
    /** Undoes, and returns what was said beforehand. */
    async undone(from = log) {
      const { lines, confirm } = await undo(from);
      expect(confirm, textOf(lines)).toBeDefined();
      expect(textOf(await confirm())).toMatch(/^Undid/);
      return textOf(lines);
    },
    /** Expects an undo that offers nothing and changes nothing, and returns what it said. */
    async refused(from = log) {
      const before = snapshot(root);
      const { lines, confirm } = await undo(from);
      expect(confirm, textOf(lines)).toBeUndefined();
      expect(snapshot(root)).toEqual(before);
      return textOf(lines);
    },
  };
}
