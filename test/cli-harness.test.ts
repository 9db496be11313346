import { expect, test } from "vitest";
import { scriptTurns, startPi } from "./support/pi.ts";

test("plain pi runs a scripted turn, and saves it with the provider's cache counted", async () => {
  const write = { calls: [{ name: "write", args: { path: "b.txt", content: "two" } }] };
  const pi = await startPi({
    bare: true,
    git: true,
    files: { "a.txt": "one", link: { symlink: "a.txt" } },
    script: scriptTurns({ "add b": { steps: [write, "Added it."] } }),
  });
  pi.submit("add b");
  await pi.terminal.waitFor("Added it.");
  await pi.terminal.waitUntil(() => pi.sessionMessages().at(-1).stopReason === "stop");

  expect(pi.snapshot([".git"])).toEqual({
    "a.txt": "file 644 one",
    "b.txt": "file 644 two",
    link: "symlink a.txt",
  });
  expect(pi.git("status", "--short")).toBe("?? b.txt\n");
  expect(pi.requestsFor("add b").map(({ step }) => step)).toEqual([0, 1]);
  const [first, second] = pi.sessionMessages().filter(({ role }) => role === "assistant");
  expect(second.usage.cacheRead).toBe(first.usage.input);
  expect(pi.terminal.isDim("Added it.")).toBe(false);
  expect(pi.terminal.isDim("scripted-model")).toBe(true);
});

test("a gate holds half of a reply, and Esc shows as an aborted request", async () => {
  const reply = { text: "alpha beta gamma omega", midGate: new Promise(() => {}) };
  const pi = await startPi({ bare: true, script: () => reply });
  pi.submit("talk");
  await pi.terminal.waitFor("alpha beta");
  expect(pi.terminal.screen()).not.toContain("omega");
  expect(pi.requests[0].aborted).toBe(false);
  pi.terminal.press("escape");
  await pi.terminal.waitUntil(() => pi.requests[0].aborted);
});

test.each([
  [{ status: 429 }, /scripted error 429/],
  [{ text: "one two three four", fault: "cut" as const }, /Error: /],
  [{ calls: [{ name: "read", args: "{bad" }] }, /Invalid arguments/],
])("pi sees the fault in %j", async (reply, shown) => {
  const pi = await startPi({
    bare: true,
    settings: { retry: { enabled: false } },
    script: scriptTurns({ go: { steps: [reply] } }),
  });
  pi.submit("go");
  await pi.terminal.waitFor(shown);
  expect(pi.requests[0].aborted).toBe(false);
});

test("a wait that fails shows the screen", async () => {
  const pi = await startPi({ bare: true, script: () => "" });
  await expect(pi.terminal.waitFor("never there", 100)).rejects.toThrow(/never there[\s\S]*scripted-model/);
});
