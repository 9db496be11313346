import { lstatSync, mkdtempSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeEach, expect, test, vi } from "vitest";
import { writeFiles } from "../../cli/demo/tree.ts";
import { writeSetting } from "../settings-file.ts";
import { settingsFiles, settingsFor } from "./settings.ts";

const saveSetting = (key, value) => writeSetting(settingsFiles(), key, value);

async function loadSettings(cwd: string, trusted: boolean) {
  const problems: string[] = [];
  const ui = { notify: (text) => problems.push(text) };
  return { settings: await settingsFor({ cwd, ui, isProjectTrusted: () => trusted }), problems };
}

let folder: string;
let file: string;
beforeEach(() => {
  folder = mkdtempSync(join(tmpdir(), "forerun-settings-"));
  file = join(folder, "settings.json");
  vi.stubEnv("PI_CODING_AGENT_DIR", folder);
  return () => rmSync(folder, { recursive: true });
});

test("with no file, pi's defaults hold", async () => {
  expect(await loadSettings(folder, true)).toMatchObject({
    settings: { approvalMode: "yolo", speculation: true },
    problems: [],
  });
});

test("saving keeps the BOM, line endings, tabs, mode and symlink", async () => {
  const real = join(folder, "dotfile.json");
  writeFileSync(
    real,
    '\ufeff{\r\n\t"theme": "é",\r\n\t"forerun": {\r\n\t\t"suggestions": true\r\n\t}\r\n}\r\n',
    { mode: 0o600 },
  );
  symlinkSync(real, file);
  const before = readFileSync(real, "utf8");
  await saveSetting("suggestions", false);
  expect(readFileSync(real, "utf8")).toBe(before.replace("true", "false"));
  expect([lstatSync(file).isSymbolicLink(), statSync(real).mode & 0o777]).toEqual([true, 0o600]);
  expect((await loadSettings(folder, false)).settings.suggestions).toBe(false);
});

test.each([
  ["has a syntax error", '{ "forerun": { "deniedPaths": ["a" } }'],
  ["is no object", "[]"],
  ["is not UTF-8", Buffer.from('{"forerun":{"deniedPaths":["données"]}}', "latin1")],
])("a file that %s is named, turns speculation off and is never overwritten", async (_, content) => {
  writeFileSync(file, content);
  const { settings, problems } = await loadSettings(folder, false);
  expect(settings.speculation).toBe(false);
  expect(problems[0]).toContain(file);
  await expect(saveSetting("suggestions", false)).rejects.toThrow(file);
  expect(readFileSync(file)).toEqual(Buffer.from(content));
});

test("a project's file counts only when the project is trusted", async () => {
  writeFiles(folder, { ".pi/settings.json": '{"forerun":{"deniedPaths":["x"]}}' });
  expect((await loadSettings(folder, false)).settings.deniedPaths).toEqual([]);
  expect((await loadSettings(folder, true)).settings.deniedPaths).toEqual(["x"]);
});
