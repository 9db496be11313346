// Projects on a file system that ignores case and Unicode forms, as macOS's do. Linux has none to hand, so
// the two calls by which forerun finds what is at a path are made to fall back on the stored spelling.
import { basename, dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { applyEffects } from "../src/workspace/apply/apply.ts";
import { project, snapshot } from "./support/overlay-project.ts";

vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  const same = (a: string, b: string) => a.localeCompare(b, "en", { sensitivity: "accent" }) === 0;
  const stored = (path: string): string => {
    if (fs.existsSync(path)) return path;
    const folder = stored(dirname(path));
    const names = fs.existsSync(`${folder}/.`) ? fs.readdirSync(folder) : [];
    return join(folder, names.find((name) => same(name, basename(path))) ?? basename(path));
  };
  return {
    ...fs,
    lstatSync: (path, options) => fs.lstatSync(stored(path), options),
    readdirSync: (path, options) => fs.readdirSync(stored(path), options),
  };
});

const FILES = { "Private/pay.csv": "1", "cafe\u0301.txt": "2", "a.txt": "3" };

test.each(["private/pay.csv", "Private/PAY.csv", "caf\u00e9.txt", "A.txt"])(
  "%s, another spelling of a file that exists, is neither read nor written ahead",
  async (path) => {
    const { step } = project(FILES);
    await expect(step().view.read(path)).rejects.toMatchObject({ code: "not-the-same" });
    await expect(step().view.write(path, "new")).rejects.toMatchObject({ code: "not-the-same" });
  },
);

test("files are read and made under their own spelling", async () => {
  const { view } = project(FILES).step();
  for (const [path, content] of Object.entries(FILES)) expect(String(await view.read(path))).toBe(content);
  await view.write("Private/New.txt", "4");
  expect(String(await view.read("Private/New.txt"))).toBe("4");
});

test("a rename that changes only a name's case is left to run live, and loses no file", async () => {
  const { root, changes, file } = project(FILES);
  const before = snapshot(root);
  const renamed = changes({ "A.txt": file("3"), "a.txt": { kind: "absent" } });
  expect(await applyEffects({ observations: [], changes: renamed }, { root })).toMatchObject({
    kind: "conflict",
    reason: "A.txt is stored under another spelling",
  });
  expect(snapshot(root)).toEqual(before);
});
