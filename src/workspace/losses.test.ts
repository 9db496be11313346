import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { treeOf, workshop } from "../../test/support/sandbox.ts";
import type { Change } from "../base/files/change.ts";
import { REBUILT } from "./losses/rebuilt.ts";
import { lossesOf } from "./losses.ts";

const FILES = `mkdir src; seq 1 40 > src/a.txt; seq 101 140 > b.txt; printf 'dist/\\n.env\\ndata/\\nsite/\\napp\\n' > .gitignore`;
const REPOSITORY = `git init -qb main; ${FILES}; git add .; git commit -qm start`;
const EDIT = "echo my own line >> src/a.txt";
const NOTES = "echo what I found out on Monday > notes.md";
const UPLOADS = "mkdir -p uploads/old; echo one > uploads/1.png; echo two > uploads/old/2.png";
const BRANCH = `git switch -qc idea; ${EDIT}; git commit -qam idea; git switch -q main`;

/** Runs the steps in the sandbox, and checks that judging them leaves the project alone. */
async function lossesAfter(setUp: string, steps: string | string[], project?: string): Promise<string[]> {
  const { root, base, run } = await workshop(setUp, { project });
  const changes: Change[] = [];
  for (const step of [steps].flat()) {
    const result = await run(`set -e; ${step}`);
    expect(result.exitCode, result.text).toBe(0);
    changes.push(...result.changes);
  }
  expect(changes).not.toEqual([]);
  const before = treeOf(base);
  const losses = await lossesOf(changes, root);
  expect(treeOf(base)).toEqual(before);
  return losses;
}

test.each([
  [UPLOADS, "rm -r uploads", "the untracked folder uploads/"],
  [UPLOADS, "rm uploads/*.png uploads/old/*", "the untracked file uploads/1.png and 1 more"],
  [NOTES, "git clean -fd", "the untracked file notes.md"],
  [NOTES, "echo TODO > notes.md", "what was in notes.md"],
  [NOTES, "mv b.txt notes.md", "what was in notes.md"],
  ["echo new idea > src/new.txt", "rm -r src", "the untracked file src/new.txt"],
  ["mkdir src/build; echo mine > src/build/x.ts", "git clean -fd", "the untracked folder src/build/"],
  ["mkdir data; echo rows > data/users.csv", "git clean -fdx", "the untracked folder data/"],
  ["echo KEY=my-own-one > .env", "echo PORT=80 > .env", "what was in .env"],
  [EDIT, "git checkout .", "uncommitted edits to src/a.txt"],
  [`${EDIT}; git add .`, "git reset --hard", "uncommitted edits to src/a.txt"],
  [`${EDIT}; git stash -q; git stash pop`, "git restore .", "uncommitted edits to src/a.txt"],
  [`${EDIT}; echo a.txt >> .git/info/exclude`, "git checkout .", "uncommitted edits to src/a.txt"],
  [EDIT, "rm src/a.txt", "uncommitted edits to src/a.txt"],
  [EDIT, "git stash; git stash drop", "uncommitted edits to src/a.txt"],
  [`${BRANCH}; echo other >> src/a.txt`, "git checkout -f idea", "uncommitted edits to src/a.txt"],
  [`${EDIT}; git stash`, "git stash drop", "stashed changes to src/a.txt"],
  [`${NOTES}; git stash -u; ${EDIT}; git stash`, "git stash drop 'stash@{1}'", "stashed changes to notes.md"],
  [BRANCH, "git branch -D idea", "the unmerged branch idea"],
  [`${BRANCH}; git pack-refs --all`, "git branch -D idea", "the unmerged branch idea"],
  [BRANCH, "git branch -f idea main; git reflog expire --expire=now --all", "commits of idea"],
  ["git init -q lib", "rm -rf lib", "the git history in lib/.git/"],
  [`printf x > $'a\\e[2J\\nb'`, "rm a*b", "the untracked file a b"],
])("after `%s`, `%s` destroys %s", async (setUp, step, loss) => {
  expect(await lossesAfter(`${REPOSITORY}\n${setUp}`, step)).toEqual([loss]);
});

test.each([
  [EDIT, "sed -i 's/my own line/something else/' src/a.txt"],
  [NOTES, "sed -i s/Monday/Tuesday/ notes.md"],
  ["echo helo > word", "echo hello > word"],
  ["", "rm -r src; echo new > b.txt"],
  [`${EDIT}; ${NOTES}`, "git add .; git commit -m work"],
  [EDIT, "git switch -c work; git commit -am work; git switch main"],
  [EDIT, "git commit -a --amend -m again"],
  [`${EDIT}; git commit -qam work`, "git reset --hard HEAD~"],
  [`${EDIT}; ${NOTES}`, "git stash -u"],
  [`${EDIT}; ${NOTES}; git stash -u`, "git stash pop"],
  [`${EDIT}; git stash; sed -i 1d src/a.txt; git commit -qam other`, "git stash pop"],
  [`${EDIT}; git stash; git stash apply`, "git checkout ."],
  [UPLOADS, "cp -r uploads media; rm -r uploads"],
  [NOTES, ["mv notes.md notes.txt", "echo and more >> notes.txt"]],
  [EDIT, "git mv src/a.txt c.txt; sed -i 1d c.txt"],
  [BRANCH, "git merge idea; git branch -d idea"],
  [BRANCH, "git branch -m idea plan"],
  [BRANCH, "git commit --allow-empty -m other; git cherry-pick idea; git branch -D idea"],
  [BRANCH, "git pack-refs --all"],
  ["mkdir dist; echo old > dist/a.js", "rm -r dist"],
  [
    "mkdir site; echo old > site/a-1f.js; echo x > site/i.html",
    "rm site/*; echo new > site/a-2e.js; echo y > site/i.html",
  ],
  ["cp /bin/true app; mkdir __pycache__; echo x > __pycache__/a.pyc", "rm -r app __pycache__"],
  ["", ["echo scratch > t.txt", "rm t.txt"]],
  ["echo '* eol=crlf' > .gitattributes; rm b.txt; git checkout b.txt; touch -d 2001-01-01 b.txt", "rm b.txt"],
  ["git init -q lib; cd lib; echo x > x; git add x; git commit -qm x", "rm lib/x"],
])("after `%s`, `%s` destroys nothing", async (setUp, steps) => {
  expect(await lossesAfter(`${REPOSITORY}\n${setUp}`, steps)).toEqual([]);
});

test("the worst loss comes first", async () => {
  const setUp = [REPOSITORY, BRANCH, UPLOADS, EDIT].join(";");
  expect(await lossesAfter(setUp, "git branch -D idea; git reset --hard; git clean -fd")).toEqual([
    "the untracked folder uploads/",
    "uncommitted edits to src/a.txt",
    "the unmerged branch idea",
  ]);
});

test("without git, every deleted file is lost but for build output", async () => {
  const setUp = `${FILES}; mkdir dist; echo old > dist/a.js`;
  expect(await lossesAfter(setUp, "rm -r src dist; sed -i 1d b.txt")).toEqual(["the untracked folder src/"]);
});

test("a linked work tree is judged by the repository that it shares", async () => {
  const setUp = `mkdir ../first; cd ../first; ${REPOSITORY}; ${BRANCH}; git worktree add -q ../second; cd ../second; ${EDIT}`;
  expect(await lossesAfter(setUp, "git stash; git branch -D idea", "second")).toEqual([
    "the unmerged branch idea",
  ]);
});

test("no hook or filter of the repository runs, and files outside the project do not count", async () => {
  const { root, base } =
    await workshop(`${REPOSITORY}; ${EDIT}; echo old > ../out.log; touch -d tomorrow b.txt; git add b.txt
    echo '* filter=spy' > .gitattributes
    git config filter.spy.clean "touch $BASE/ran; cat"; git config core.fsmonitor "touch $BASE/ran"`);
  const paths = [join(root, "src/a.txt"), join(root, "b.txt"), join(base, "out.log")];
  const changes = paths.map((path): Change => ({ path, entry: { kind: "absent" } }));
  expect(await lossesOf(changes, root)).toEqual(["uncommitted edits to src/a.txt"]);
  expect(existsSync(join(base, "ran"))).toBe(false);
  await expect(lossesOf(changes, root, AbortSignal.abort())).rejects.toThrow();
});

test.each(REBUILT)("$example is made by a tool", ({ pattern, example }) => {
  expect(example).toMatch(pattern);
});
