import { expect, test } from "vitest";
import { Rewrites } from "./rewrites.ts";

const bash = (command: string, more = {}) => ({ name: "bash", args: { command, ...more } });

test.for([
  [{}, "git diff", "git diff"],
  [{ "git status": "rtk git status" }, "git diff -U0", "rtk git diff -U0"],
  [{ "git status": "rtk git status" }, "gitk", "gitk"],
  [
    { "git status": "rtk git status" },
    "ls && git add . ||  git log; pwd",
    "ls && rtk git add . ||  rtk git log; pwd",
  ],
  [{ "git status": "rtk git status" }, 'git commit -m "a; git b"', 'rtk git commit -m "a; git b"'],
  [{ "git status": "rtk git status", "git rebase x": "git rebase x" }, "git rebase y", "git rebase y"],
  [{ "git status": "rtk git status", "git rebase x": "git rebase x" }, "git log", "rtk git log"],
  [{ "cd a && npm test": "cd a && pnpm test" }, "npm run lint", "pnpm run lint"],
  [{ "cat a": "rtk read a" }, "cat b", "rtk read b"],
  [{ ls: "source env.sh && ls" }, "make; pwd", "source env.sh && make; pwd"],
  [{ ls: "source env.sh && ls", pwd: "pwd" }, "make", "make"],
  [{ "make it": "{ make -s it; } 2>&1" }, "make it", "{ make -s it; } 2>&1"],
] as const)("after %j, %j is expected as %j", ([seen, asked, expected]) => {
  const rewrites = new Rewrites();
  for (const [from, to] of Object.entries(seen)) expect(rewrites.learn(bash(from), bash(to))).toBe(true);
  const predicted = rewrites.predict(bash(asked));
  expect(predicted).toEqual(bash(expected));
  expect(rewrites.forms(predicted)).toEqual([...new Set([asked, expected])].map((each) => bash(each)));
});

test("a change to anything but a command's text cannot be predicted", () => {
  const read = (path: string) => ({ name: "read", args: { path } });
  expect(new Rewrites().learn(bash("ls"), bash("ls", { timeout: 5 }))).toBe(false);
  expect(new Rewrites().learn(read("a"), read("b"))).toBe(false);
  expect(new Rewrites().learn(read("a"), read("a"))).toBe(true);
});
