import { expect, test } from "vitest";
import whole from "../package.json" with { type: "json" };
import source from "../src/package.json" with { type: "json" };

test("the package that OpenCode installs from git agrees with the whole one", () => {
  // Only the demo drives a terminal.
  const { "@lydell/node-pty": pty, "@xterm/headless": xterm, ...dependencies } = whole.dependencies;
  expect(source.dependencies).toEqual(dependencies);
  expect([source.version, source.optionalDependencies]).toEqual([whole.version, whole.optionalDependencies]);
  for (const [entry, file] of Object.entries(source.exports))
    expect(file.replace("./", "./src/")).toBe(whole.exports[entry].bun);
});
