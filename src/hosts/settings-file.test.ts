import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderWith } from "../../test/support/cache-folder.ts";
import { readSettings, writeSetting } from "./settings-file.ts";

const fileWith = (text: string) => join(folderWith({ "forerun.json": text }).root, "forerun.json");

test("comments and trailing commas are read, in the user's file and the project's", async () => {
  const user = fileWith('\ufeff// mine\r\n{ "deniedPaths": ["a//b", /* é */ "c/*d*/",], "maxTokens": 9, }');
  const project = fileWith('{\n  "deniedPaths": ["e"], // theirs\n}\n');
  expect(await readSettings({ user, project })).toMatchObject({
    settings: { deniedPaths: ["a//b", "c/*d*/", "e"], maxTokens: 9, speculation: true },
    problems: [],
  });
  expect((await readSettings({ user: fileWith("// nothing yet\n") })).problems).toEqual([]);
});

test.each([
  ['{\n  "sandbox": false\n  "history": false\n}', "comma expected in line 3"],
  ['{ "deniedPaths": ["a"] /* open', "unexpected end of comment in line 1"],
  ["{}\n{}", "end of file expected in line 2"],
])("%j is refused with its line, and turns speculation off", async (text, words) => {
  const { settings, problems } = await readSettings({ user: fileWith(text) });
  expect([settings.speculation, problems]).toEqual([false, [expect.stringContaining(words)]]);
});

test.each([
  ["changed", '{ "fastModel":"a", /* cheap */ }', "b", '{ "fastModel":"b", /* cheap */ }'],
  [
    "added after a comment",
    '{\r\n\t"sandbox": false // slow, here\r\n}\r\n',
    "b",
    '{\r\n\t"sandbox": false, // slow, here\r\n\t"fastModel": "b"\r\n}\r\n',
  ],
  [
    "added after a trailing comma",
    '{\n  "sandbox": false,\n  // "history": false,\n}',
    "b",
    '{\n  "sandbox": false,\n  // "history": false,\n  "fastModel": "b",\n}',
  ],
  ["added on one line", '{ "sandbox": false }', "b", '{ "sandbox": false, "fastModel": "b" }'],
  [
    "added after a line's comment",
    '{ "sandbox": false // x\n}',
    "b",
    '{ "sandbox": false, // x\n "fastModel": "b"\n}',
  ],
  [
    "removed from the top",
    '{\n  "fastModel": "a",\n  // why not\n  "sandbox": false\n}',
    undefined,
    '{\n  // why not\n  "sandbox": false\n}',
  ],
  [
    "removed from the end",
    '{\r\n  "sandbox": false /* a,\r\n b */, // why not\r\n  "fastModel": "a"\r\n}',
    undefined,
    '{\r\n  "sandbox": false /* a,\r\n b */ // why not\r\n}',
  ],
  ["removed with its trailing comma", '{\n  // all\n  "fastModel": "a",\n}', undefined, "{\n  // all\n}"],
])("a setting is %s, and every comment stays in its place", async (_, before, value, after) => {
  const user = fileWith(before);
  await writeSetting({ user }, "fastModel", value);
  expect(readFileSync(user, "utf8")).toBe(after);
});

test.each([
  "",
  "// mine\n",
  "{ /* mine */ }",
  '{\n  "theme": "dark", // mine\n}',
  '{ "forerun": {} } // mine',
])("a first setting is saved under its key in %j", async (before) => {
  const files = { user: fileWith(before), under: "forerun" };
  await writeSetting(files, "maxTokens", 7);
  expect(await readSettings(files)).toMatchObject({ settings: { maxTokens: 7 }, problems: [] });
  expect(readFileSync(files.user, "utf8").includes("mine")).toBe(before !== "");
});

test("a key that is there twice is left alone", async () => {
  const before = '{ "sandbox": true, "sandbox": true }';
  const user = fileWith(before);
  await expect(writeSetting({ user }, "sandbox", false)).rejects.toThrow("twice");
  expect(readFileSync(user, "utf8")).toBe(before);
});
