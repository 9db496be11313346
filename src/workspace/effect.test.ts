import { expect, onTestFinished, test, vi } from "vitest";
import { workshop } from "../../test/support/sandbox.ts";
import { effectOf } from "./effect.ts";
import { createGuard } from "./guard.ts";

const REPOSITORY = "git init -qb main; seq 30 > a.txt; git add .; git commit -qm start";

/** The effect of the last of some commands. */
async function effectAfter(setUp: string, commands: string[], secret = false) {
  const { root, run } = await workshop(`${REPOSITORY}\n${setUp}`);
  const steps = [];
  for (const command of commands)
    steps.push({ call: { name: "bash", args: { command } }, effects: await run(command), secret });
  return effectOf(steps.at(-1), steps.slice(0, -1), createGuard(root, {}), new AbortController().signal);
}

/** A file tool's edit of a file that has a hundred uncommitted lines. */
async function lossesOfEdit(script: string, args: object) {
  const { root, run } = await workshop(`${REPOSITORY}; seq -f 'step%g of my plan' 100 >> a.txt`);
  const step = { call: { name: "edit", args }, effects: await run(script), secret: false };
  return (await effectOf(step, [], createGuard(root, {}), new AbortController().signal)).losses;
}

test("people's files come first, then what is built, and caches are only named", async () => {
  const script = "mkdir -p dist lib/__pycache__; echo x | tee dist/a.js lib/__pycache__/a.pyc z.py";
  const { files, others } = await effectAfter("", [script]);
  expect(files.map(({ path }) => path)).toEqual(["z.py", "dist/a.js"]);
  expect(others).toEqual(["lib/__pycache__"]);
});

test("a folder that is marked as a cache is named as one, whatever it is called", async () => {
  const setUp = "mkdir -p tools/py/lib; touch tools/py/pyvenv.cfg";
  expect(await effectAfter(setUp, ["echo x > tools/py/lib/a.py"])).toMatchObject({
    files: [],
    others: ["tools/py"],
  });
});

test("a binary file has sizes, and no counts", async () => {
  const { files } = await effectAfter("head -c 70 /dev/zero > b", ["truncate -s 9 b"]);
  expect(files).toMatchObject([{ counts: undefined, bytes: { before: 70, after: 9 } }]);
});

test.each(["echo KEY=other > .env", "rm .env", "mv .env settings.txt"])(
  "`%s` shows its files, and no line of a denied one",
  async (command) => {
    const { files } = await effectAfter("echo KEY=sesame > .env", [command]);
    expect(files.map(({ path }) => path)).toContain(".env");
    expect(JSON.stringify(files)).not.toMatch(/sesame|other/);
  },
);

test("what a step wrote that saw a secret is counted and not shown", async () => {
  const { files } = await effectAfter("", ["echo sesame > out.txt"], true);
  expect(files).toMatchObject([{ path: "out.txt", counts: { added: 1, removed: 0 } }]);
  expect(JSON.stringify(files)).not.toContain("sesame");
});

test("a secret near a change in an ordinary file is not shown", async () => {
  vi.stubEnv("SHOP_TOKEN", "k29dk3-0q81mzz7");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { files } = await effectAfter("echo k29dk3-0q81mzz7 > conf", ["echo more >> conf"]);
  expect(files).toMatchObject([{ path: "conf", lines: [expect.stringContaining("not shown")] }]);
});

test("a step is told its own commits and losses, not those of earlier steps", async () => {
  const steps = [
    "rm one; git commit -q --allow-empty -m first",
    "rm two; git commit -q --allow-empty -m second",
  ];
  expect(await effectAfter("echo 1 > one; echo 2 > two", steps)).toMatchObject({
    commits: ["second"],
    losses: ["the untracked file two"],
    tooLargeToUndo: false,
  });
});

test("where git cannot be asked, an edit passes and a removal is not called a known loss", async () => {
  const setUp = "git config 'filter.a=b.clean' cat";
  expect((await effectAfter(setUp, ["sed -i 3d a.txt"])).losses).toEqual([]);
  expect((await effectAfter(setUp, ["rm a.txt"])).losses).toEqual(["files that could not be checked"]);
});

test("a loss that undo would not keep says so", async () => {
  const { root } = await workshop("truncate -s 600M film.mov");
  const effects = { observations: [], changes: [{ path: `${root}/film.mov`, entry: { kind: "absent" } }] };
  const step = { call: { name: "bash", args: { command: "rm film.mov" } }, effects, secret: false };
  expect(await effectOf(step, [], createGuard(root, {}), new AbortController().signal)).toMatchObject({
    losses: ["the untracked file film.mov"],
    tooLargeToUndo: true,
  });
});

test("a file tool may replace uncommitted lines that its call quotes, but not write over them unseen", async () => {
  const oldText = Array.from({ length: 15 }, (_, at) => `step${at + 1} of my plan`).join("\n");
  expect(await lossesOfEdit("sed -i 31,45cdone a.txt", { oldText, newText: "done" })).toEqual([]);
  expect(await lossesOfEdit("echo done > a.txt", { content: "done" })).toEqual([
    "uncommitted edits to a.txt",
  ]);
});
