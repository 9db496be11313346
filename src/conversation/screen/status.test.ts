import { expect, test } from "vitest";
import { statusLine } from "./status.ts";

const bash = (command) => ({ name: "bash", args: { command } });
const done = (call, isError = false) => ({
  kind: "tool",
  call,
  progress: { state: "done", ms: 7700, value: { result: { isError } } },
});
const changes = [
  { added: 10, removed: 3 },
  { added: 4, removed: 0 },
];
const trace = [done({ name: "edit", args: {} }), done(bash("npm test")), done(bash("git status"))];
const line = (state, extra = {}, width = 60) =>
  statusLine({ state, trace, changes, tellOfSandbox: true, ...extra }, width);

test("says what Tab would do", () => {
  expect(line({ status: "completed" })).toBe("ready · 2 files +14 −3 · npm test passed · saves 23 s");
  expect(line({ status: "completed" }, { trace: [done(bash("make"), true)], changes: [] })).toBe(
    "ready · make failed · saves 7.7 s",
  );
  expect(line({ status: "boundary", call: bash("git push"), reason: "git push needs the network" })).toBe(
    "3 steps ready, then git push runs live · needs the network",
  );
  expect(line({ status: "boundary", reason: "the model call failed: 500" }, { trace: [] })).toBe(
    "stopped · the model call failed: 500",
  );
});

test.each([60, 120])("fits %i columns and holds no escape, whatever the model sent", (width) => {
  const nasty = `\x1b[2J\n${"long ".repeat(60)}`;
  const states = [
    { status: "running" },
    { status: "completed" },
    ...[nasty, "no sandbox, and so on"].map((reason) => ({ status: "boundary", call: bash(nasty), reason })),
  ];
  for (const state of states) {
    const text = line(state, { fastModel: `provider/${nasty}`, trace: [done(bash(nasty))] }, width);
    expect(text.length).toBeLessThanOrEqual(width);
    expect(text).not.toMatch(/\p{Cc}/u);
  }
});
