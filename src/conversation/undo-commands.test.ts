import { join } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { textOf } from "../../test/support/overlay-undo.ts";
import { treeOf, workshop } from "../../test/support/sandbox.ts";
import { applyEffects } from "../workspace/apply/apply.ts";
import { refreshGitIndex } from "../workspace/apply/git-index.ts";
import { UndoLog } from "../workspace/undo/log.ts";
import { undo } from "./undo.ts";

const SET_UP = `git init -qb main; mkdir -p src notes/empty; echo 1 > src/a; echo 1 > src/b; git add .; git commit -qm first
echo mine > notes/idea; echo 2 > src/a`;
const STATE = "git for-each-ref; git reflog --all; git status --porcelain -b; git ls-files -s";

it
  .runIf(process.platform === "linux")
  .each([
    "git add -A && git commit -qm second",
    "git checkout -q . && git clean -qfd",
    "git mv src/a c && git commit -qm moved",
    "git stash -qu",
    "sed -i s/1/3/ src/b; mv notes/idea idea; echo more >> idea",
  ])("undoes `%s`, as the sandbox ran it", async (script) => {
  const { base, root, live, run } = await workshop(SET_UP);
  vi.stubEnv("FORERUN_STATE_DIR", join(base, "state"));
  onTestFinished(() => void vi.unstubAllEnvs());
  const state = () => [{ ...treeOf(root), ".git": undefined }, live(STATE)];
  const before = state();
  const log = new UndoLog(root);
  log.begin(script);
  expect(await applyEffects(await run(script), { root, keeper: log })).toEqual({ kind: "applied" });
  await refreshGitIndex(root);
  expect(state()).not.toEqual(before);
  const { lines, confirm } = await undo(log);
  expect(confirm, textOf(lines)).toBeDefined();
  await confirm();
  expect(state()).toEqual(before);
  expect(live("git fsck --strict --no-dangling")).toBe("");
});
