import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, it } from "vitest";
import { treeOf, workshop } from "../../test/support/sandbox.ts";
import { digestOfStaged } from "../overlay/git-index.ts";
import { refreshGitIndex } from "../workspace/apply/git-index.ts";

const REPOSITORY = `
  mkdir -p "$BASE/repo/pkg"; cd "$BASE/repo"; git init -q -b main
  echo 1 > pkg/a; echo 1 > pkg/b; git add -A; git commit -qm first
  printf '#!/bin/sh\\necho checked; echo hooked > pkg/h; git add pkg/h' > .git/hooks/pre-commit
  chmod +x .git/hooks/pre-commit`;

describe.skipIf(!inject("sandbox"))("git in the sandbox", () => {
  it("looks at each file itself, where a file monitor would miss an earlier step's edit", async () => {
    const monitor = `printf '#!/bin/sh\\nprintf "token\\\\0"' > .git/hooks/monitor; chmod +x .git/hooks/monitor
      git config core.fsmonitor .git/hooks/monitor; sleep 1; git status; git status`;
    const { run, write } = await workshop(`${REPOSITORY}\n${monitor}`, { project: "repo" });
    await write("pkg/a", "changed");
    expect((await run("git status --short")).text).toBe(" M pkg/a\n");
  });

  it.for([
    ["at the top", "repo", ""],
    ["from a subfolder", "repo/pkg", ""],
    ["in a linked worktree", "home/linked é", "git worktree add -qb side ~/'linked é'"],
  ])("commits earlier edits with a hook %s", async ([, project, more]) => {
    const { run, live, root, base } = await workshop(`${REPOSITORY}\n${more}`, { project });
    const untouched = treeOf(base);
    const steps = [
      await run('cd "$(git rev-parse --show-toplevel)/pkg"; echo 2 > a; rm b; echo 3 > c'),
      await run("git add -A && git commit -qm second"),
      await run("git status --short; git log --format=%s"),
    ];
    expect(steps.map(({ text }) => text)).toEqual(["", "checked\n", "second\nfirst\n"]);
    expect(steps[2].changes).toEqual([]);
    expect(treeOf(base)).toEqual(untouched);

    for (const step of steps) expect(await step.apply()).toEqual({ kind: "applied" });
    await refreshGitIndex(root);
    expect(live("git diff-index HEAD; git status --short; git fsck --strict --no-dangling 2>&1")).toBe("");
    expect(live("git show --format=%s --name-status --no-renames")).toBe(
      "second\n\nM\tpkg/a\nD\tpkg/b\nA\tpkg/c\nA\tpkg/h\n",
    );
  });

  it.for([
    ["an edit", "echo 9 > pkg/b"],
    ["a new file", "touch pkg/new"],
    ["a staged change", "git rm -q --cached pkg/b"],
    ["another commit", "git commit -q --no-verify --allow-empty -m mine"],
    ["a lock", "touch .git/index.lock"],
  ])("drops a commit after %s by the user", async ([, edit]) => {
    const cached = "git config core.untrackedCache true; touch -d @1000000000 . pkg; git status; git status";
    const { run, live } = await workshop(`${REPOSITORY}; echo 2 > pkg/a; ${cached}`, { project: "repo" });
    const step = await run("git add -A && git commit -qm second");
    live(edit);
    expect(await step.apply()).toMatchObject({ kind: "conflict" });
  });

  const FORKED = `git switch -qc side; echo theirs > pkg/a; echo more > pkg/c; git add -A; git commit -qnm side
    git switch -q main; echo ours > pkg/a; git commit -qnam ours; git config core.hooksPath none`;
  const PATCH = "printf -- '--- a/pkg/z\\n+++ b/pkg/z\\n@@ -1 +1 @@\\n-1\\n+2\\n' | git apply --index";

  it.for([
    ["merge --abort", "git merge side", "git merge --abort", ""],
    ["reset --merge", "git merge side", "git reset --merge", ""],
    ["cherry-pick --abort", "git cherry-pick side", "git cherry-pick --abort", ""],
    ["apply --index", "echo 1 > pkg/z; git add -A", PATCH, "A  pkg/z\n"],
    ["apply --index on a moved file", "git mv pkg/b pkg/z", PATCH, "D  pkg/b\nA  pkg/z\n"],
    ["diff-files", "echo 1 > pkg/z; git add -A", "git diff-files --exit-code", "A  pkg/z\n"],
    ["a version 4 index", "git update-index --index-version 4; git merge side", "git merge --abort", ""],
    ["SHA-256 names", "git merge side", "git merge --abort", "", "sha256"],
  ])("does not find the index stale: %s", async ([, first, second, status, hash = "sha1"]) => {
    const setUp = `export GIT_DEFAULT_HASH=${hash}; ${REPOSITORY}; ${FORKED}`;
    for (const secondRunsLive of [false, true]) {
      const { run, live, root } = await workshop(setUp, { project: "repo" });
      const steps = [await run(first), await run("true")];
      if (!secondRunsLive) steps.push(await run(second));
      if (!secondRunsLive) expect(steps[2]).toMatchObject({ exitCode: 0, text: "" });
      for (const step of steps) expect(await step.apply()).toEqual({ kind: "applied" });
      await refreshGitIndex(root);
      if (secondRunsLive) live(second);
      expect(live("git status --short; ls .git | grep -E 'MERGE_HEAD|PICK_HEAD'; cat pkg/a")).toBe(
        `${status}ours\n`,
      );
    }
  });

  it.for([
    ["a repository", "git clone -q . inner"],
    ["a submodule", "git -c protocol.file.allow=always submodule add -q ./ inner"],
    ["a worktree", "git worktree add -q inner"],
  ])("does not leave the index of %s inside the project stale", async ([, setUp]) => {
    const { run, live } = await workshop(`${REPOSITORY}; ${setUp}`, { project: "repo" });
    const steps = [await run("cd inner; echo new > new; git add new"), await run("git -C inner diff-files")];
    expect(steps[1].text).toBe("");
    for (const step of steps) expect(await step.apply()).toEqual({ kind: "applied" });
    expect(live("git -C inner diff-files")).toBe("");
  });

  it("still finds a file modified that was written after it was staged", async () => {
    const { run } = await workshop(REPOSITORY, { project: "repo" });
    await run("echo 2 | tee pkg/a pkg/b; sleep 1; git add -A");
    await run("echo 3 > pkg/a; cp -p pkg/b old; echo 3 > pkg/b; touch -r old pkg/b");
    expect((await run("git diff --name-only")).text).toBe("pkg/a\npkg/b\n");
  });

  it("stops after a step has written a split index", async () => {
    const { run } = await workshop(REPOSITORY, { project: "repo" });
    await run("git update-index --split-index");
    await expect(run("git merge --abort")).rejects.toThrow("needs git's index refreshed");
  });

  it("keeps a step after a refresh of the index, but not after anything is staged", async () => {
    const { run, live, root } = await workshop(REPOSITORY, { project: "repo" });
    const index = join(root, ".git/index");
    const step = await run("git diff --cached");
    const before = readFileSync(index);
    live("touch -d @1000000000 pkg/a; git status");
    expect(readFileSync(index).equals(before)).toBe(false);
    expect(await step.apply()).toEqual({ kind: "applied" });

    for (const change of [
      "update-index --chmod=+x pkg/a",
      "update-index --skip-worktree pkg/a",
      "rm --cached pkg/a",
    ]) {
      live(`git read-tree HEAD; git ${change}`);
      expect(await step.apply(), change).toMatchObject({ kind: "conflict", path: index });
    }
    expect(await digestOfStaged(before.subarray(0, 90))).toBeUndefined();
  });
});
