import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, inject, onTestFinished, type TestContext, test } from "vitest";
import { settledInOpenCode, suggestsInOpenCode } from "../src/cli/demo/opencode-stage.ts";
import { verdict } from "../src/cli/demo/report.ts";
import { FORERUN_BIN, showsSuggestion, submit } from "../src/cli/demo/stage.ts";
import { Terminal } from "../src/cli/demo/terminal.ts";

const SLOW = { timeout: 240_000 };

function ownTempFolder(onFinished = onTestFinished) {
  const folder = mkdtempSync(join(tmpdir(), "forerun-demo-"));
  onFinished(() => rmSync(folder, { recursive: true }));
  return {
    env: { ...process.env, TMPDIR: folder },
    leftovers: () => readdirSync(folder).filter((name) => name.startsWith("forerun")),
  };
}

/** Most of its time is the scripted model's delay, so the tests that call it run side by side. */
async function headless({ expect, onTestFinished }: TestContext, args: string[], extra = {}) {
  const { env, leftovers } = ownTempFolder(onTestFinished);
  const { stdout } = await promisify(execFile)(process.execPath, [FORERUN_BIN, "demo", ...args], {
    env: { ...env, ...extra },
  });
  expect(stdout).toContain("scripted model");
  expect(stdout).toContain("The two trees are equal");
  expect(leftovers()).toEqual([]);
  const [off, on] = stdout.split("Speculation on");
  return { off, on };
}

async function interactive() {
  const { env, leftovers } = ownTempFolder();
  const terminal = new Terminal({
    argv: [process.execPath, FORERUN_BIN, "demo"],
    cwd: env.TMPDIR,
    env,
    columns: 160,
  });
  onTestFinished(() => terminal.close());
  await terminal.waitUntil(() => showsSuggestion(terminal, "fix the bug"));
  expect(leftovers()).toHaveLength(1);
  return { terminal, leftovers };
}

test.concurrent.skipIf(!inject("sandbox"))(
  "with a sandbox, everything but the push is done before Tab",
  SLOW,
  async (context) => {
    const { off, on } = await headless(context, ["--headless"]);
    expect(off).toMatch(/fix the bug .* 3 +-/);
    for (const prompt of ["fix the bug", "run the tests", "commit this"]) {
      expect(on).toMatch(new RegExp(`${prompt} .* 0 +ready`));
    }
    expect(on).toMatch(/push it .* 1 +\d+ steps ready, then /);
    expect(on).toMatch(/count a missing quantity as one .* 3 +asks 2 questions/);
  },
);

test.concurrent(
  "with no terminal and no sandbox it plays by itself, and commands wait for Tab",
  SLOW,
  async (context) => {
    const { on } = await headless(context, [], { FORERUN_SANDBOX: "off" });
    expect(on).toMatch(/fix the bug .* 0 +ready/);
    expect(on).toMatch(/run the tests .* 1 +\d+ steps? ready, then /);
  },
);

test("in a terminal it says what to press, answers anything kindly, and goes on with the story", async () => {
  const { terminal, leftovers } = await interactive();
  expect(terminal.screen()).toMatch(/scripted model.*press Tab/);
  submit(terminal, "write me a compiler");
  await terminal.waitFor("know only one story");
  await terminal.waitUntil(() => showsSuggestion(terminal, "fix the bug"));
  submit(terminal, "Fix the bug");
  await terminal.waitUntil(() => showsSuggestion(terminal, "run the tests"));
  if (inject("sandbox")) await terminal.waitFor(/ready · npm test passed/);
  terminal.press("ctrl+d");
  expect(await terminal.exited).toMatchObject({ exitCode: 0 });
  expect(leftovers()).toEqual([]);
});

test("closing its terminal removes the sample repository", async () => {
  const { terminal, leftovers } = await interactive();
  await terminal.close("SIGHUP");
  expect(leftovers()).toEqual([]);
});

test("trees that differ, or a change before Tab, fail the comparison", () => {
  const play = (outcome, traceless = true) => ({
    outcome,
    turns: [{ prompt: "push it", atMs: 0, waitMs: 1, callsAfterTab: 0, traceless }],
  });
  expect(verdict(play({ a: "1" }), play({ a: "1" })).passed).toBe(true);
  expect(verdict(play({ a: "1" }), play({ a: "2" })).passed).toBe(false);
  expect(verdict(play({}), play({ b: "1" }))).toEqual({
    passed: false,
    text: expect.stringContaining("differ: b"),
  });
  expect(verdict(play({}), play({}, false)).passed).toBe(false);
});

test.skipIf(!inject("opencode"))(
  "in OpenCode it says what to press, serves Tab, and leaves nothing",
  SLOW,
  async () => {
    const { env, leftovers } = ownTempFolder();
    const argv = [process.execPath, FORERUN_BIN, "demo", "--host", "opencode"] as const;
    const terminal = new Terminal({ argv, cwd: env.TMPDIR, env, columns: 110 });
    onTestFinished(() => terminal.close());
    await terminal.waitUntil(() => settledInOpenCode(terminal), "the first speculation", 180_000);
    expect(terminal.screen()).toMatch(/scripted model.*press Tab/);
    expect(settledInOpenCode(terminal)).toMatch(/^ready · 1 file/);
    terminal.press("tab");
    await terminal.waitUntil(() => suggestsInOpenCode(terminal, "run the tests"));
    terminal.press("ctrl+d");
    expect(await terminal.exited).toMatchObject({ exitCode: 0 });
    expect([terminal.shows("That was a scripted model"), leftovers()]).toEqual([true, []]);
  },
);
