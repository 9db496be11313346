import { expect, test } from "vitest";
import { callLabel, commandOutcomes } from "./command-label.ts";

const bash = (command) => ({ name: "bash", args: { command } });

test.each([
  ['cd app && git add -A && git commit -m "a; b" && git status', "git commit"],
  ["CI=1 npm run build 2>&1 | tail -5", "npm run build"],
  ["python -m pytest -q", "python -m pytest"],
  ["git commit -F - <<EOF\nrm everything\nEOF", "git commit"],
  ["npm run -s typecheck", "npm run typecheck"],
  ["ls -la", "ls"],
  ["for f in a b; do make $f; done; echo ok", "make"],
])("calls %j %j", (command, label) => {
  expect(callLabel(bash(command))).toBe(label);
});

test.each([
  [["cd app && npm test 2>&1"], false, ["npm test passed"]],
  [["npm test"], true, ["npm test failed"]],
  [["npm test 2>&1 | tail -20"], false, ["npm test ran"]],
  [["npm test; echo exit $?"], false, ["npm test ran"]],
  [["npm test || true"], false, ["npm test ran"]],
  [["make && npm test"], true, ["npm test or a step near it failed"]],
  [["git checkout main"], false, ["git checkout done"]],
  [["node test.js"], false, ["node test.js done"]],
  [["cat test.js"], false, []],
  [["npm test", "git commit -am x", "cat test.js"], false, ["npm test passed", "git commit done"]],
  [['git commit -m "$(cat <<\'EOF\'\nSay "why"\nEOF\n)" && make'], false, ["git commit done", "make done"]],
])("of %j, failing: %s, says %j", (commands, failed, outcomes) => {
  expect(commandOutcomes(commands.map((command) => ({ call: bash(command), failed })))).toEqual(outcomes);
});
