import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { workshop } from "../../../test/support/sandbox.ts";

test.skipIf(!inject("sandbox"))(
  "a project reached through a symlink prints the folder that it would live",
  async () => {
    const { run, base, root, env, live } = await workshop('ln -s "$PWD" "$BASE/link"; echo old > a');
    const link = join(base, "link");
    const step = await run({ script: "pwd; pwd -P; cat a; echo new > b", env: { ...env, PWD: link } });
    expect(step.text).toBe(`${link}\n${root}\nold\n`);
    expect(step.changes.map(({ path }) => path)).toEqual([join(root, "b")]);
    live("echo changed > a");
    expect((await step.apply()).kind).toBe("conflict");
  },
);
