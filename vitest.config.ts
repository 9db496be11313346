import { configDefaults, defineConfig } from "vitest/config";

/** What `npm run test:slow` runs and `npm test` leaves out: tests that start a host or take minutes. */
export const SLOW = [
  "{src,test}/**/*.slow.test.ts",
  "test/{pi-,opencode,cli}*.test.ts",
  "test/*-bench.test.ts",
  "test/{hosts,demo,examples,launcher,stress,wire-clients}.test.ts",
];

export const SHARED = {
  globalSetup: "test/support/global-setup.ts",
  // The default leaves one core free, which halves the speed on two; most tests wait on other processes.
  maxWorkers: "100%",
  taskTitleValueFormatTruncate: 200,
  testTimeout: 60_000,
  hookTimeout: 60_000,
};

export default defineConfig({
  test: {
    ...SHARED,
    include: ["{src,test}/**/*.test.ts"],
    exclude: [...configDefaults.exclude, ...SLOW],
  },
});
