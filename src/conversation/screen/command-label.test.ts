import { expect, test } from "vitest";
import { callLabel, commandOutcomes, verdictOf } from "./command-label.ts";

const bash = (command) => ({ name: "bash", args: { command } });
/** `programs` gives each program's exit code by its command line. */
const ended = (command, exitCode, programs) => ({
  call: bash(command),
  value: {
    result: { text: "" },
    exitCode,
    programs:
      programs &&
      Object.entries(programs).map(([words, code]) => ({ argv: words.split(" "), exitCode: code })),
  },
});

test.each([
  ['cd app && git add -A && git commit -m "a; b" && git status', "git commit"],
  ["git -C app commit -m fix", "git commit"],
  ["CI=1 timeout 60 npm run build 2>&1 | tail -5", "npm run build"],
  ["python -m pytest -q", "python -m pytest"],
  ["git commit -F - <<EOF\nrm everything\nEOF", "git commit"],
  ["npm run -s typecheck", "npm run typecheck"],
  ["ls -la", "ls"],
  ["git stash drop", "git stash drop"],
  ["for f in a b; do make $f; done; echo ok", "make"],
  ["rm -rf photos && mkdir photos && touch photos/.keep", "rm photos"],
  ["git reset --hard; npm test", "git reset and 1 more"],
  ["ls *.md | xargs rm", "rm"],
  ["echo $(rm notes)", "rm notes"],
  ["bash -c 'rm notes; echo ok'", "rm notes"],
  ["echo x > notes.md; ls", "echo > notes.md"],
  ["echo x >> notes.md", "echo >> notes.md"],
  ["find . -name '*.md' -delete; mkdir new", "find ."],
])("calls %j %j", (command, label) => {
  expect(callLabel(bash(command))).toBe(label);
});

test.each([
  ["npm test", 1, { "npm test": 1 }, { subject: "npm test", exitCode: 1, failures: [] }],
  ["cd app && npm test", 1, { "npm test": 1 }, { subject: "npm test", exitCode: 1, failures: [] }],
  ["cd app && npm test", 1, {}, { subject: "the script (npm test)", exitCode: 1 }],
  ["npm test | tail", 0, undefined, { exitCode: undefined, unknown: ["npm test"] }],
  ["npm test | tail", 0, { "npm test": 0, tail: 0 }, { subject: "npm test", exitCode: 0 }],
  [
    "npm test | tail",
    0,
    { "npm test": 1, tail: 0 },
    { exitCode: undefined, failures: ["npm test exits with 1"] },
  ],
  [
    "npm test | grep FAIL",
    1,
    { "npm test": 0, "grep FAIL": 1 },
    { subject: "the script (npm test)", failures: ["grep FAIL exits with 1"] },
  ],
  ["rm a; ls b; true", 0, { "rm a": 0, "ls b": 2 }, { exitCode: undefined, failures: ["ls b exits with 2"] }],
  ["rm -r a && mkdir a", 0, undefined, { subject: "the script (rm a, …)", exitCode: 0 }],
  [
    "npm test | head",
    0,
    { "npm test": 141, head: 0 },
    { exitCode: undefined, failures: [], unknown: ["npm test"] },
  ],
  ["! make", 0, undefined, { exitCode: undefined }],
  ["test -e a || exit 0; make", 0, undefined, { exitCode: undefined }],
  ["make &", 0, undefined, { exitCode: undefined }],
])("%j, ending with %i after %j", (command, exitCode, programs, verdict) => {
  expect(verdictOf(ended(command, exitCode, programs))).toMatchObject(verdict);
});

test.each([
  [["cd app && npm test 2>&1"], 0, ["npm test passed"]],
  [["npm test"], 1, ["npm test failed"]],
  [["npm test 2>&1 | tail -20"], 0, ["npm test ran"]],
  [["npm test; echo exit $?"], 0, ["npm test ran"]],
  [["npm test || true"], 0, ["npm test ran"]],
  [["make && npm test"], 1, ["the script (npm test) failed"]],
  [["git checkout main"], 0, ["git checkout done"]],
  [["node test.js"], 0, ["node test.js done"]],
  [["cat test.js"], 0, []],
  [["npm test", "git commit -am x", "cat test.js"], 0, ["npm test passed", "git commit done"]],
  [['git commit -m "$(cat <<\'EOF\'\nSay "why"\nEOF\n)" && make'], 0, ["git commit done", "make done"]],
])("of %j, ending with %i, says %j", (commands, exitCode, outcomes) => {
  const { failures, others } = commandOutcomes(commands.map((command) => ended(command, exitCode)));
  expect([...failures, ...others]).toEqual(outcomes);
});

test("a failure is told until the same command has passed", () => {
  const failing = ended("npm test | tail", 0, { "npm test": 1, tail: 0 });
  expect(commandOutcomes([failing, ended("make", 0)]).failures).toEqual(["npm test failed"]);
  expect(commandOutcomes([failing, ended("npm test", 0)])).toEqual({
    failures: [],
    others: ["npm test passed"],
  });
});
