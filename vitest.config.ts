import { configDefaults, defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** What `npm run test:slow` runs and `npm test` leaves out: tests that start a host or take minutes. */
export const SLOW = [
  "{src,test}/**/*.slow.test.ts",
  "test/{pi-,opencode,cli}*.test.ts",
  "test/*-bench.test.ts",
  "test/{hosts,demo,examples,launcher,stress,wire-clients}.test.ts",
];

/** Small files that take a minute or more. */
const LONGEST = /\/test\/(differential(\.slow)?|hosts(-prompts\.slow)?|demo)\.test\.ts$/;

/** With no record of earlier runs Vitest starts small files last, and one worker would end alone on these. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => (LONGEST.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

export const SHARED = {
  sequence: { sequencer: LongestFirst },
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
