import { expect, test } from "vitest";
import { previewOf } from "./preview.ts";

function previewAfter(command, value, summary = {}) {
  const step = {
    kind: "tool",
    call: { name: "bash", args: { command } },
    progress: { state: "done" },
    value: { isCommand: true, exitCode: 0, result: { text: "" }, ...value },
  };
  const speculation = {
    trace: { steps: [step] },
    state: { status: "completed" },
    summary: { files: [], losses: [], ...summary },
  };
  return previewOf(speculation, {}).map(({ text }) => text.trim());
}

test("a commit is named, and is not called no change", () => {
  const lines = previewAfter("git commit -am Tidy", {}, { commits: ["Tidy"], others: [".git"] });
  expect(lines).toEqual(["1.  bash: git commit -am Tidy", "Commits: Tidy"]);
});

test("a failure behind a pipe is told", () => {
  const programs = [{ argv: ["make"], exitCode: 2 }];
  expect(previewAfter("make | tail", { programs })).toContain("A part fails: make exits with 2");
});

test("a held step's output is shown, unless the step saw a secret", () => {
  const held = { held: "it reads ~/letter", result: { text: "Dear all" } };
  expect(previewAfter("sh show.sh", held)).toContain("│ Dear all");
  expect(previewAfter("sh show.sh", { ...held, secret: true }).join()).not.toContain("Dear");
});
