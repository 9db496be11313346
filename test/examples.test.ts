import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Terminal } from "../src/cli/demo/terminal.ts";

const checkout = resolve(import.meta.dirname, "..");
const built = mkdtempSync(join(tmpdir(), "forerun-examples-"));
const env = { ...process.env, EXAMPLE_URL: "", NO_COLOR: undefined, FORCE_COLOR: "1" };

// The examples import the package by name, and the checkout's own build may be out of date.
beforeAll(() => {
  for (const name of ["package.json", "examples"])
    cpSync(join(checkout, name), join(built, name), { recursive: true });
  symlinkSync(join(checkout, "node_modules"), join(built, "node_modules"));
  const tsc = join(checkout, "node_modules/typescript/bin/tsc");
  execFileSync(process.execPath, [tsc, "--noCheck", "--outDir", join(built, "dist")], { cwd: checkout });
});
afterAll(() => rmSync(built, { recursive: true }));

async function checkGreeting(example: string) {
  const terminal = new Terminal({ argv: [process.execPath, `examples/${example}`], cwd: built, env });
  onTestFinished(() => terminal.close());
  await terminal.waitFor(/scripted model[\s\S]*^>/m);
  const project = /Project: (.*) \(/.exec(terminal.screen())[1];
  terminal.type("check the greeting\r");
  return { terminal, project, greeting: () => readFileSync(join(project, "greeting.txt"), "utf8") };
}

test("the AI SDK example replays the whole turn on Tab", async () => {
  const { terminal, project, greeting } = await checkGreeting("ai-sdk-agent.ts");
  await terminal.waitFor(/> fix it +ready · 1 file/);
  expect([terminal.isDim("fix it   ready"), greeting()]).toEqual([true, "Helo, world!\n"]);
  terminal.press("tab");
  await terminal.waitFor(/Fixed: it now says Hello, world![\s\S]*^>/m);
  expect(greeting()).toBe("Hello, world!\n");
  terminal.type("\x04");
  expect(await terminal.exited).toMatchObject({ exitCode: 0 });
  expect(terminal.screen()).toMatch(/1 accepted[\s\S]*Used +[1-9][\s\S]*Suggestions .* in 2 calls/);
  expect(existsSync(project)).toBe(false);
});

test("the own-loop example injects the finished call and runs the pending one", async () => {
  const { terminal, greeting } = await checkGreeting("own-loop.ts");
  await terminal.waitFor("2 steps ready, then notify runs live");
  expect(greeting()).toBe("Helo, world!\n");
  terminal.press("tab");
  await terminal.waitFor(/write_file \(ran ahead\)\n +notify \(live\)\n +read_file \(live\)\nFixed/);
  expect(greeting()).toBe("Hello, world!\n");
});

test("typing something else drops the suggestion and its work", async () => {
  const { terminal, greeting } = await checkGreeting("own-loop.ts");
  await terminal.waitFor("steps ready");
  terminal.type("no");
  await terminal.waitFor(/^> no$/m);
  terminal.press("enter");
  await terminal.waitFor("I am scripted");
  expect(greeting()).toBe("Helo, world!\n");
});

test("an example takes its prompts from a pipe too", () => {
  const input = "check the greeting\nfix it\n";
  const output = execFileSync(process.execPath, ["examples/ai-sdk-agent.ts"], { cwd: built, env, input });
  expect(String(output)).toMatch(/Shall I fix it\?[\s\S]*Fixed/);
});

test.for([
  ["ai-sdk-approvals.ts", /Used +[1-9]/],
  ["own-loop-approvals.ts", /write_file \(ran ahead\)\n +notify \(live\)/],
] as const)("%s shows the diff beside its question, and applies it on a yes", async ([example, served]) => {
  const terminal = new Terminal({
    argv: [process.execPath, `examples/${example}`],
    cwd: built,
    env,
    rows: 60,
  });
  onTestFinished(() => terminal.close());
  await terminal.waitFor(/If you say yes[\s\S]*\+Hello, world![\s\S]*Allow write_file/);
  const project = /Project: (.*) \(/.exec(terminal.screen())[1];
  expect(readFileSync(join(project, "greeting.txt"), "utf8")).toBe("Helo, world!\n");
  terminal.type("y\r");
  expect(await terminal.exited).toMatchObject({ exitCode: 0 });
  expect(terminal.screen()).toMatch(served);
});
