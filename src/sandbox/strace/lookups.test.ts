import { describe, expect, inject, it } from "vitest";
import { cloneWorkshop, workshop } from "../../../test/support/sandbox.ts";

/** A program that goes by bun's name, and lists what it is told to. */
const PROJECT = 'mkdir bin; cp "$(command -v ls)" bin/bun; echo 1 > ../package.json';

describe.skipIf(!inject("sandbox"))("a module resolver's listing of the folders above the project", () => {
  it.for([
    ["bin/bun ..", "touch ../unrelated", "applied"],
    ["bin/bun ..", "touch ../tsconfig.json", "conflict"],
    ["bin/bun ..", "rm ../package.json", "conflict"],
    ["bin/bun .. ..", "touch ../unrelated", "conflict"],
    ["bin/bun .", "touch unrelated", "conflict"],
    ["ls ..", "touch ../unrelated", "conflict"],
  ])("`%s`, then `%s`: %s", async ([script, edit, kind]) => {
    const { run, live } = await workshop(PROJECT);
    const step = await run(script);
    live(edit);
    expect(await step.apply()).toMatchObject({ kind });
  });

  it("has its like in Maven's listing of /tmp, but not in that of other Java programs", async () => {
    const { run } = await workshop(
      `${PROJECT}; mv bin/bun java; echo '#!/bin/sh\nexec ./java /tmp' > mvn; chmod +x mvn`,
    );
    const listsTmp = ({ observations }) =>
      observations.some(({ kind, path }) => kind === "listing" && path === "/tmp");
    expect(listsTmp(await run("./mvn"))).toBe(false);
    await expect(run("./java /tmp")).rejects.toThrow("sandbox hides: /tmp");
  });

  it("has its like in cargo's look for its own folder above a clone, but not for another", async () => {
    const { run, env, base } = await cloneWorkshop("traced", `${PROJECT}; mv bin/bun cargo; mkdir ../.cargo`);
    const options = { wantsTrial: () => true };
    await expect(run("./cargo -d ../.cargo", options)).rejects.toThrow("looks outside the project");
    env.CARGO_HOME = `${base}/.cargo`;
    expect((await run("./cargo -d ../.cargo", options)).text).toContain("No such file");
  });

  it("may pass through folders that the sandbox partly hides", async () => {
    const { run } = await workshop(PROJECT, { under: "/var/tmp" });
    expect((await run("bin/bun / /var /var/tmp > /dev/null")).exitCode).toBe(0);
  });
});
