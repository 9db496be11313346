import { expect, test } from "vitest";
import { statusLine } from "./status.ts";

const bash = (command) => ({ name: "bash", args: { command } });
const done = (call, isError = false, extra = {}) => ({
  kind: "tool",
  call,
  progress: { state: "done" },
  value: { liveMs: 7700, result: { isError }, ...extra },
});
const answer = { kind: "model", value: { liveMs: 1000, answer: {} } };
const files = [{ counts: { added: 10, removed: 3 } }, { counts: { added: 4, removed: 0 } }];
const steps = [done({ name: "edit", args: {} }), answer, done(bash("npm test")), done(bash("git status"))];
const line = (state, extra = {}, width = 60) =>
  statusLine({ state, steps, summary: { files, losses: [] }, tellOfSandbox: true, ...extra }, width);

test("says what Tab would do", () => {
  expect(line({ status: "completed" })).toBe("ready · 2 files +14 −3 · npm test passed · saves 16 s");
  expect(
    line({ status: "completed" }, { steps: [done(bash("make"), true)], summary: { files: [], losses: [] } }),
  ).toBe("ready · make failed · saves 7.7 s");
  expect(line({ status: "boundary", call: bash("git push"), reason: "git push needs the network" })).toBe(
    "4 steps ready, then git push runs live · needs the network",
  );
  expect(line({ status: "boundary", reason: "the model call failed: 500" }, { steps: [] })).toBe(
    "stopped · the model call failed: 500",
  );
});

test("gives no sums of lines where a file's were not counted", () => {
  const summary = { files: [...files, { counts: undefined }], losses: [] };
  expect(line({ status: "completed" }, { summary })).toMatch(/^ready · 3 files · /);
});

test("keeps a failure behind a pipe in view, also on a narrow screen", () => {
  const programs = [{ argv: ["npm", "test"], exitCode: 1 }];
  const steps = [done(bash("npm test | tail"), false, { exitCode: 0, programs }), done(bash("make"))];
  expect(line({ status: "completed" }, { steps }, 30)).toBe("ready · npm test failed");
  expect(line({ status: "boundary", call: bash("git push"), reason: "needs the network" }, { steps })).toBe(
    "2 steps ready · npm test failed · then git push runs live",
  );
});

test("says beside a warning that undo cannot help", () => {
  const summary = { files, losses: ["the untracked folder films/"], tooLargeToUndo: true };
  expect(line({ status: "completed" }, { summary })).toMatch(/^Tab twice.*\(too large to undo\)$/);
});

test("a command that runs again on accept saves nothing", () => {
  const again = done(bash("git status"), false, { runsAgain: true });
  expect(line({ status: "completed" }, { steps: [answer, again] })).toMatch(/saves 1 s$/);
});

test("names what would be lost, and keeps the key and the count in view", () => {
  const summary = { files, losses: [`the file \x1b[2J${"long/".repeat(30)}`, "a stash"] };
  expect(line({ status: "running" }, { summary })).toMatch(/^running · Tab twice/);
  expect(line({ status: "completed" }, { summary })).toMatch(
    "Tab twice: it destroys the file long/long/long/lo… (+1 more)",
  );
  expect(line({ status: "completed" }, { summary, confirming: true })).toMatch(
    /^Tab again to destroy the file/,
  );
});

test.each([60, 120])("fits %i columns and holds no escape, whatever the model sent", (width) => {
  const nasty = `\x1b[2J\n${"long ".repeat(60)}`;
  const states = [
    { status: "running" },
    { status: "completed" },
    ...["failed", "no-sandbox"].map((code) => ({
      status: "boundary",
      call: bash(nasty),
      code,
      reason: nasty,
    })),
  ];
  for (const state of states) {
    const text = line(state, { fastModel: `provider/${nasty}`, steps: [done(bash(nasty))] }, width);
    expect(text.length).toBeLessThanOrEqual(width);
    expect(text).not.toMatch(/\p{Cc}/u);
  }
});
