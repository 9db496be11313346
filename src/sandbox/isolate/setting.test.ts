import { join } from "node:path";
import { expect, inject, test } from "vitest";
import { lacks } from "../../../test/support/programs.ts";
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

test.skipIf(!inject("sandbox"))("npm is told that it has just looked for a newer npm", async () => {
  const { run } = await workshop("mkdir ~/.npm; touch -d 2020-01-01 ~/.npm/_update-notifier-last-checked");
  const step = await run("find ~/.npm/_update-notifier-last-checked -mtime -1 -printf fresh");
  expect([step.text, step.changes]).toEqual(["fresh", []]);
});

test.skipIf(!inject("sandbox"))(
  "the folder that the user's shell was in before is never hidden",
  async () => {
    const [{ run, env }, before] = [await workshop(), await workshop("", { under: "/var/tmp" })];
    const step = await run({ script: "cd -", env: { ...env, OLDPWD: before.root, PWD: before.home } });
    expect(step.text).toBe(`${before.root}\n`);
  },
);

test.skipIf(!inject("sandbox") || lacks("ip"))(
  "a command has the machine's families of address",
  async () => {
    const { run, live } = await workshop();
    const script = `node -p 'Object.values(os.networkInterfaces()).flat()
    .filter(({ address }) => !["127.0.0.1", "::1"].includes(address))
    .reduce((has, { family }) => ({ ...has, [family]: true }), { IPv4: false, IPv6: false })'`;
    expect((await run(script)).text).toBe(live(script));
  },
);
