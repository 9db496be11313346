import { expect, it } from "vitest";
import { cloneWorkshop, treeOf, WAYS_TO_CLONE } from "../../../test/support/sandbox.ts";

const workshop = (setUp?: string) => cloneWorkshop(WAYS_TO_CLONE[0], setUp);

it("names npm's log in an error as a live run does", async () => {
  const { run, live } = await workshop("echo {} > package.json");
  const timeless = (text: string) => text.replace(/[\dT_.-]+Z-debug/, "");
  const script = "npm --no-update-notifier run missing 2>&1; true";
  expect(timeless((await run(script)).text)).toBe(timeless(live(script)));
});

it("gives pre-commit a copy of its database, and no result if it leaves anything else", async () => {
  const { run, home } = await workshop(
    "mkdir -p ~/.cache/pre-commit; echo hooks > ~/.cache/pre-commit/db.db",
  );
  const before = treeOf(home);
  const step = await run('cd "$PRE_COMMIT_HOME"; echo project >> db.db; cat db.db');
  expect(step).toMatchObject({ text: "hooks\nproject\n", changes: [] });
  await expect(run('touch "$PRE_COMMIT_HOME/patch1"')).rejects.toThrow(/writes outside.*patch1/);
  expect(treeOf(home)).toEqual(before);
});

it("gives no result that names a stand-in, or that goes by what a cache holds", async () => {
  const { run } = await workshop();
  await expect(run("printenv UV_CACHE_DIR")).rejects.toThrow("would show the clone's path");
  expect((await run("printenv UV_CACHE_DIR || echo --offline")).text).toBe("--offline\n");
  await expect(run("echo jest --clearCache")).rejects.toThrow("jest's cache");
});

it.runIf(process.platform === "linux")("stands in for the data folder only while there is none", async () => {
  const { run, live } = await workshop("mkdir -p node_modules/vitest");
  const script = 'mkdir -p "$(printenv XDG_DATA_HOME || echo ~/.local/share)/vitest"';
  expect(await run(script)).toMatchObject({ exitCode: 0, changes: [] });
  live("mkdir -p ~/.local/share");
  await expect(run(script)).rejects.toThrow("writes outside");
});
