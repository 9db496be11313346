// `node scripts/ci-summary.js FOLDER [FAILED_STEP...]` prints CI's last line, from the report that each test step
// left in FOLDER as STEP.json. A skipped test counts as failed.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const TEST_STEPS = ["test", "test:slow"];
const [folder, ...failedSteps] = process.argv.slice(2);

function testsOf(step) {
  const report = join(folder, `${step}.json`);
  const files = existsSync(report) ? JSON.parse(readFileSync(report, "utf8")).testResults : [];
  return files.flatMap((file) => file.assertionResults);
}

const tests = TEST_STEPS.flatMap(testsOf);
const passed = tests.filter((test) => test.status === "passed").length;
const hasFailedTest = (step) => testsOf(step).some((test) => test.status === "failed");

const failures = [
  ...tests.filter((test) => test.status !== "passed").map((test) => `${test.status}: ${test.fullName}`),
  // A test step also fails when a file does not load, which no single test shows.
  ...failedSteps.filter((step) => !hasFailedTest(step)).map((step) => `failed step: ${step}`),
  ...TEST_STEPS.filter((step) => testsOf(step).length === 0).map((step) => `no test ran: ${step}`),
];
for (const failure of failures) console.log(failure);
console.log(`${passed} passed, ${failures.length} failed`);
process.exitCode = failures.length > 0 ? 1 : 0;
