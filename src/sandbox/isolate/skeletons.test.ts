import { join } from "node:path";
import { describe, expect, inject, it } from "vitest";
import { treeOf, workshop } from "../../../test/support/sandbox.ts";

const RUNS = `mkdir -p ~/tmp/jest/run-{1,2,3}/deep ~/tmp/other; cd ~/tmp
  for folder in jest/run-*/deep other; do echo old > $folder/file; done
  touch jest/run-1/closed; chmod 0 jest/run-1/closed; ln -s deep jest/run-1/link`;

async function setting() {
  const shop = await workshop(RUNS);
  const temporary = join(shop.home, "tmp");
  shop.env.TMPDIR = temporary;
  let starts = 0;
  const renaming = (from: string, then: string) =>
    shop.run(`node -e 'process.chdir(os.tmpdir()); fs.renameSync("${from}", "junk"); ${then}'`, {
      onStart: () => void starts++,
    });
  return { ...shop, temporary, renaming, starts: () => starts };
}
const REMOVE = 'fs.rmSync("junk", { recursive: true })';

describe.skipIf(!inject("sandbox"))("an old temporary folder that a command renames", () => {
  it("is removed on accept, and the next of its kind needs no second start", async () => {
    const { renaming, temporary, starts } = await setting();
    const before = treeOf(join(temporary, "jest/run-3"));
    const first = await renaming("jest/run-1", `console.log(fs.readdirSync("junk").join()); ${REMOVE}`);
    const second = await renaming("jest/run-2", REMOVE);
    expect([first.text, first.held, starts()]).toEqual(["closed,deep,link\n", undefined, 3]);
    for (const step of [first, second]) expect(await step.apply()).toEqual({ kind: "applied" });
    expect(treeOf(join(temporary, "jest"))).toEqual({ "run-3": ["40755", before] });
  });

  it("holds the result if it is no tool's, since its names were shown", async () => {
    const { renaming, temporary } = await setting();
    const { held, changes } = await renaming("other", REMOVE);
    expect(held).toContain("outside the project");
    expect(changes.map(({ path }) => path)).toEqual(
      ["other/file", "other"].map((name) => join(temporary, name)),
    );
  });

  it.for([
    "",
    `fs.readFileSync("junk/deep/file"); ${REMOVE}`,
    `fs.renameSync("junk/deep", "kept"); ${REMOVE}`,
    `fs.renameSync("junk/deep/file", "kept"); ${REMOVE}`,
  ])("is a boundary if anything of it is kept or read: %s", async (then) => {
    const { renaming } = await setting();
    await expect(renaming("jest/run-2", then)).rejects.toMatchObject({ details: { cause: "moves-folder" } });
  });
});
