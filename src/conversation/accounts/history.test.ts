import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { History } from "./history.ts";

const NOON = Date.parse("2030-01-01T12:00:00");

function stored() {
  const folder = mkdtempSync(join(tmpdir(), "forerun-history-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "history.json");
  const open = async () => {
    const history = new History();
    history.use(path);
    await history.save();
    return history;
  };
  return { path, open, text: () => readFileSync(path, "utf8") };
}

test("keeps recurring short prompts, and no text of one-off, long or code-like ones", async () => {
  const { open, text, path } = stored();
  for (const session of [1, 2]) {
    const history = await open();
    const prompts = [
      "ship it",
      "继续",
      "yes, do that",
      "fix src/app.ts",
      "const a = 1",
      "one two three four five six seven",
    ];
    for (const prompt of [...prompts, session === 1 ? "only once" : "ship it"]) history.addPrompt(prompt);
    await history.save();
  }
  expect((await open()).habits).toEqual(["ship it", "继续", "yes, do that"]);
  expect(text()).not.toMatch(/only once|app\.ts|const|seven/);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test("stays bounded, dropping the oldest days", async () => {
  const { open, text } = stored();
  const history = await open();
  const word = (n) => n.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz"[digit]);
  for (let n = 0; n < 1500; n++) {
    history.addTally({ offers: 1 }, NOON - n * 86_400_000);
    history.addBoundary(`reason ${word(n)}`);
    history.addPrompt(`say ${word(n)}`);
  }
  await history.save();
  expect(text().length).toBeLessThan(200_000);
  expect(Object.keys(JSON.parse(text()).days).sort().at(-1)).toBe("2030-01-01");
});

test("two processes at once lose no count", async () => {
  const { path, text } = stored();
  const program = `import { History } from ${JSON.stringify(new URL("history.ts", import.meta.url).href)};
    const history = new History();
    history.use(process.argv[1]);
    for (let n = 0; n < 25; n++) { history.addTally({ offers: 1 }, ${NOON}); await history.save(); }`;
  await Promise.all(
    [1, 2].map(() => promisify(execFile)(process.execPath, ["--input-type=module", "-e", program, path])),
  );
  expect(JSON.parse(text()).days["2030-01-01"].offers).toBe(50);
});

test("a file of a later version is left as it is", async () => {
  const { open, path, text } = stored();
  writeFileSync(path, '{"version":2}');
  const history = await open();
  history.addTally({ offers: 1 }, NOON);
  await history.save();
  expect(text()).toBe('{"version":2}');
});

test("version 1 opens whole", async () => {
  const { open, path, text } = stored();
  const file = {
    version: 1,
    salt: "s",
    days: { "2029-05-05": { offers: 3, savedMs: 9 } },
    boundaries: { x: 1 },
    prompts: { p1: { count: 2, text: "go on" } },
  };
  writeFileSync(path, JSON.stringify(file));
  const history = await open();
  history.addTally({ offers: 1 }, NOON);
  history.addRating(0.5, true);
  await history.save();
  expect(history.habits).toEqual(["go on"]);
  expect(JSON.parse(text())).toMatchObject(file);
});

test("learns how often this user takes guesses of each rating, and follows a change of habit", async () => {
  const { open } = stored();
  const first = await open();
  for (let n = 0; n < 10; n++) {
    expect(first.chanceOf(0.1)).toBeUndefined();
    first.addRating(0.1, n < 6);
    first.addRating(0.3, false);
  }
  await first.save();
  const history = await open();
  expect([0.1, 0.3, 0.5].map((rating) => history.chanceOf(rating))).toEqual([0.35, 0.15, undefined]);
  for (let n = 0; n < 1150; n++) history.addRating(0.3, n >= 1000);
  expect(history.chanceOf(0.3)).toBeGreaterThan(0.7);
});
