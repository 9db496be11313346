import { expect, test } from "vitest";
import whole from "../package.json" with { type: "json" };
import source from "../src/package.json" with { type: "json" };

test("the package that OpenCode installs from git agrees with the whole one", () => {
  expect(source.dependencies).toEqual(whole.dependencies);
  expect([source.version, source.optionalDependencies]).toEqual([whole.version, whole.optionalDependencies]);
  for (const [entry, file] of Object.entries(source.exports))
    expect(file.replace("./", "./src/")).toBe(whole.exports[entry].bun);
});
