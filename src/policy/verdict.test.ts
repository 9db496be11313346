import { expect, test } from "vitest";
import { APPROVAL_MODES, judgeCommand, judgeTool } from "./verdict.ts";

const STOP = "boundary";

test.each([
  ["read_file", ["read", "read", "read", "read"]],
  ["grep_search", ["search", "search", "search", "search"]],
  ["list_directory", ["search", "search", "search", "search"]],
  ["lsp", ["lsp", "lsp", "lsp", "lsp"]],
  ["edit", [STOP, STOP, "write", "write"]],
  ["write_file", [STOP, STOP, "write", "write"]],
  ...[
    "web_fetch",
    "web_search",
    "agent",
    "skill",
    "memory",
    "ask_user",
    "todo_write",
    "exit_plan_mode",
    "mcp__db__query",
    "constructor",
  ].map((name) => [name, [STOP, STOP, STOP, STOP]]),
])("%s in plan, default, auto-edit and yolo", (name, kinds) => {
  expect(APPROVAL_MODES.map((mode) => judgeTool(name, {}, mode).kind)).toEqual(kinds);
});

test("a host can declare a tool safe or unsafe, and one that it lacks is a boundary", () => {
  expect(judgeTool("add", { kind: "pure" }, "plan")).toEqual({ kind: "pure" });
  expect(judgeTool("read_file", { kind: STOP, reason: "audited" }, "yolo")).toMatchObject({
    kind: STOP,
    boundary: { message: "audited" },
  });
  expect(judgeTool("read_file", undefined, "yolo").kind).toBe(STOP);
});

test.each([
  ["ls", true, true, ["sandbox", "sandbox", "sandbox", "sandbox"]],
  ["ls", false, false, ["direct", "direct", "direct", "direct"]],
  ["ls", false, true, [STOP, STOP, STOP, STOP]],
  ["npm test", true, false, [STOP, STOP, STOP, "sandbox"]],
  ["npm test", false, false, [STOP, STOP, STOP, STOP]],
  ["git push", true, false, [STOP, STOP, STOP, STOP]],
])("%s, with sandbox %s and earlier writes %s, in each mode", (script, sandboxed, written, kinds) => {
  expect(APPROVAL_MODES.map((mode) => judgeCommand(script, { mode, sandboxed, written }).kind)).toEqual(
    kinds,
  );
});
