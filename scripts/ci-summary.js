// `node scripts/ci-summary.js REPORT [FAILED_STEP...]` prints CI's last line. A skipped test counts as failed.
import { existsSync, readFileSync } from "node:fs";

const [report, ...failedSteps] = process.argv.slice(2);
const files = existsSync(report) ? JSON.parse(readFileSync(report, "utf8")).testResults : [];
const tests = files.flatMap((file) => file.assertionResults);
const passed = tests.filter((test) => test.status === "passed").length;
const anyTestFailed = tests.some((test) => test.status === "failed");

const failures = [
  ...tests.filter((test) => test.status !== "passed").map((test) => `${test.status}: ${test.fullName}`),
  // The test step also fails when a file does not load, which no single test shows.
  ...failedSteps.filter((step) => step !== "tests" || !anyTestFailed).map((step) => `failed step: ${step}`),
  ...(tests.length === 0 ? ["no test ran"] : []),
];
for (const failure of failures) console.log(failure);
console.log(`${passed} passed, ${failures.length} failed`);
process.exitCode = failures.length > 0 ? 1 : 0;
