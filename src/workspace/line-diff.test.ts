import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { lineDiff } from "./line-diff.ts";

const numbered = (count, word = "row") => Array.from({ length: count }, (_, at) => `${word} ${at}\n`);
const latin1 = (text) => Buffer.from(text, "latin1");

test.each([
  ["a long file is cut", numbered(20_000).join(""), numbered(7).join("")],
  ["every line changes", numbered(5000).join(""), numbered(4000, "item").join("")],
  ["an accent is garbled", "x\ncaf\xe9\n", "y\ncaf\xef\xbf\xbd\n"],
  ["line ends change", "a\r\nb\r\n", "a\nb\n"],
  ["the last newline goes", "a\nb\n", "a\nb"],
  ["lines look like a diff", "--a\n++b\n", "++b\n--c\n"],
  ["a block moves", "a\nb\nc\nd\ne\n", "d\ne\na\nb\nc\n"],
  ["a file is new", "", "a\n\n"],
])("counts as git does when %s", async (_, old, now) => {
  const cwd = mkdtempSync(join(tmpdir(), "forerun-diff-"));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(join(cwd, "old"), latin1(old));
  writeFileSync(join(cwd, "now"), latin1(now));
  const args = ["-c", "core.autocrlf=false", "diff", "--no-index", "--numstat", "old", "now"];
  const [added, removed] = spawnSync("git", args, { cwd, encoding: "utf8" }).stdout.split("\t").map(Number);
  expect(await lineDiff(latin1(old), latin1(now))).toMatchObject({ added, removed });
});

test("shows each change between two lines of context", async () => {
  const rows = numbered(12);
  const diff = await lineDiff(latin1(rows.join("")), latin1(rows.with(3, "new\n").slice(0, -1).join("")));
  expect(diff.lines.join("|")).toBe(
    "@@ line 2| row 1| row 2|-row 3|+new| row 4| row 5|@@ line 10| row 9| row 10|-row 11",
  );
});

test("gives no counts where too many lines have changed places", async () => {
  const rows = numbered(2000);
  expect(await lineDiff(latin1(rows.join("")), latin1(rows.toReversed().join("")))).toBeUndefined();
});
