import { describe, expect, inject, onTestFinished, test } from "vitest";
import type { Reply } from "../src/cli/demo/scripted-model.ts";
import type { Files } from "../src/cli/demo/tree.ts";
import { call, type OpenCode, SETTINGS, shareOpenCode, shell, startOpenCode } from "./support/opencode.ts";
import { scriptTurns } from "./support/turns.ts";

const together = (name: string, ...each: Record<string, unknown>[]): Reply => ({
  calls: each.map((args) => ({ name, args })),
});
const lines = (count: number, width = 1) =>
  Array.from({ length: count }, (_, n) => `${n}`.padEnd(width, "é")).join("\n");
const patch = (...rows: string[]) =>
  call("patch", { patchText: ["*** Begin Patch", ...rows, "*** End Patch"].join("\n") });

const FILES: Files = {
  "a.txt": "helo\nhelo again\n",
  "crlf.txt": "one\r\ntwo\r\n",
  "bom.txt": "\ufeffmarked helo",
  "empty.txt": "",
  "blank.txt": "\n",
  "long.txt": lines(2500),
  "wide.txt": `${"x".repeat(2100)} helo\n${lines(400, 100)}`,
  "run.sh": { content: "#!/bin/sh\necho $1\n", mode: 0o755 },
  "Mon dossier/é.ts": "export const a = 1;\n",
  "Mon dossier/.hidden/b.ts": "export const b = 2;\n",
  "Mon dossier/link": { symlink: "../a.txt" },
  ".gitignore": "built.ts\nout/\n",
  "built.ts": "export const c = 3;\n",
  "out/d.ts": "export const d = 4;\n",
};

describe.skipIf(!inject("opencode"))("OpenCode's tools, run ahead", () => {
  let oc: OpenCode;
  shareOpenCode({ settings: SETTINGS }, (shared) => {
    oc = shared;
  });

  /** Plays the turn by Tab and then live, and expects the same conversation and tree. */
  async function expectSame(steps: Reply[], status: RegExp, files = FILES) {
    const play = async (next?: string) => {
      await oc.fresh(
        scriptTurns({ hi: { steps: ["Hello."], next }, "go on": { steps: [...steps, "Turn over."] } }),
        files,
      );
      const before = oc.tree();
      await oc.say("hi", "Hello.");
      if (next) {
        expect(await oc.settled(next)).toMatch(status);
        expect(oc.tree()).toEqual(before);
        oc.terminal.press("tab");
        await oc.ended("Turn over.");
      } else await oc.say("go on", "Turn over.");
      expect(oc.requestsFor("go on")).toHaveLength(steps.length + 1);
      // The order of a search's files, and the name of the file for long output, differ between live runs too.
      const history = (await oc.history()).map(({ content, ...rest }) => ({
        ...rest,
        content: String(content)
          .replace(/saved to \S+\]/, "")
          .replace(/^(Found|\/).*/s, (found) => found.split("\n").sort().join("\n")),
      }));
      return { history, tree: oc.tree() };
    };
    expect(await play("go on")).toEqual(await play());
  }

  test("reads and searches give OpenCode's own words", async () => {
    const whole = Object.keys(FILES)
      .filter((name) => name.endsWith(".txt"))
      .map((path) => ({ path }));
    const pages = [
      { path: "long.txt", offset: 2 },
      { path: "long.txt", offset: 2499, limit: 5 },
      { path: "crlf.txt", limit: 1 },
      { path: "blank.txt", limit: 1 },
      { path: "." },
      { path: "Mon dossier", offset: 2, limit: 1 },
      { path: "./Mon dossier/link" },
    ];
    const globs = [
      { pattern: "*.ts" },
      { pattern: "**/*.ts", hidden: true },
      { pattern: "**/*" },
      { pattern: "*", path: "Mon dossier" },
      { pattern: "*.rs" },
    ];
    const greps = [
      { pattern: "helo" },
      { pattern: "TWO", caseSensitive: false },
      { pattern: "const", include: "*.ts" },
      { pattern: "$1", literal: true },
      { pattern: "^123", path: "long.txt", limit: 30 },
      { pattern: "nowhere" },
    ];
    await expectSame(
      [together("read", ...whole, ...pages), together("glob", ...globs), together("grep", ...greps)],
      /^ready/,
    );
  });

  test("searches of many files are served in whatever order ripgrep finds them", async () => {
    const files = Object.fromEntries(
      Array.from({ length: 40 }, (_, n) => [`d${n % 7}/f${n}.md`, `hit ${n}\n`]),
    );
    await expectSame([call("grep", { pattern: "hit" }), call("glob", { pattern: "*.md" })], /^ready/, files);
  });

  test.skipIf(!inject("sandbox"))("the calls of one answer take effect in their order", async () => {
    const calls = [
      shell("echo one >log.txt"),
      call("edit", { path: "log.txt", oldString: "one", newString: "two" }),
      call("read", { path: "log.txt" }),
      shell("cat log.txt log.txt >both.txt"),
    ].flatMap((each) => each.calls);
    await oc.fresh(
      scriptTurns({
        hi: { steps: ["Hello."], next: "go on" },
        "go on": { steps: [{ calls }, "Turn over."] },
      }),
    );
    await oc.say("hi", "Hello.");
    expect(await oc.settled("go on")).toMatch(/^ready/);
    oc.terminal.press("tab");
    await oc.ended("Turn over.");
    expect(oc.read("both.txt")).toBe("two\ntwo\n");
    expect(oc.requestsFor("go on")).toHaveLength(2);
  });

  test("edits and writes leave the same bytes, and later calls see them", async () => {
    const edits = together(
      "edit",
      { path: "a.txt", oldString: "helo", newString: "hello $&", replaceAll: true },
      { path: "a.txt", oldString: " again", newString: "" },
      { path: "crlf.txt", oldString: "one\ntwo", newString: "1\n1.5\n2" },
      { path: "bom.txt", oldString: "marked", newString: "still marked" },
    );
    const writes = together(
      "write",
      { path: "new/deep/n.txt", content: "hello\n" },
      { path: "run.sh", content: "#!/bin/sh\n" },
      { path: "bom.txt", content: "other" },
    );
    await expectSame(
      [edits, writes, call("grep", { pattern: "hello" }), call("read", { path: "new/deep" })],
      /^ready/,
    );
  });

  test.skipIf(!inject("sandbox"))("commands give the same output, exit code and environment", async () => {
    const commands = together(
      "shell",
      { command: "true" },
      { command: "echo failed; exit 3" },
      { command: "pwd; echo $OPENCODE $AGENT $TERM $0", workdir: "Mon dossier", timeout: 5000 },
      { command: "seq 3000" },
      { command: "cat wide.txt" },
    );
    await expectSame(
      [commands, shell("./run.sh made >made.txt && git add made.txt"), shell("git status --short made.txt")],
      /^ready/,
    );
  });

  test("what forerun cannot predict is left to OpenCode", async () => {
    const loose = call("edit", { path: "a.txt", oldString: "helo  \nhelo again", newString: "hello" });
    await expectSame(
      [call("read", { path: "a.txt" }), loose, call("read", { path: "missing" })],
      /steps ready.*does not fit a.txt/,
    );
  });

  test("a folder's AGENTS.md still reaches the model", async () => {
    const files = { "lib/AGENTS.md": "Use tabs.", "lib/a.ts": "a" };
    const read = call("read", { path: "lib/a.ts" });
    await oc.fresh(
      scriptTurns(
        { hi: { steps: ["Hello."], next: "go on" }, "go on": { steps: [read] } },
        () => "Turn over.",
      ),
      files,
    );
    await oc.say("hi", "Hello.");
    await oc.settled("go on");
    oc.terminal.press("tab");
    await oc.ended("Turn over.");
    expect(oc.requests.findLast(({ isSuggestion }) => !isSuggestion)?.raw).toContain("Use tabs.");
  });

  test("a GPT model's patches leave the same bytes", async () => {
    oc = await startOpenCode({ settings: SETTINGS, config: { model: "scripted/gpt-scripted" } });
    onTestFinished(oc.close);
    const files = { "a.txt": "a\nx\nb\nx\n\nc", "bom.txt": "\ufeffone\ntwo\n" };
    const first = patch(
      "*** Update File: a.txt",
      "@@ b",
      "-x",
      "+y",
      "",
      "@@",
      " c",
      "+d",
      "*** Add File: n/ew.txt",
      "+new",
      "+",
    );
    await expectSame([first, patch("*** Update File: bom.txt", "-one", "+1", " two")], /^ready/, files);
  }, 120_000);
});
