import { closeSync, fstatSync, mkdtempSync, openSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { cloneWorkshop } from "../../../test/support/sandbox.ts";
import { Locks } from "../../base/files/locks.ts";
import { LIMITS } from "../limits.ts";
import { type Cloning, cloneSandbox, openClone, runSelfTest } from "./open.ts";
import { profileOf } from "./seatbelt.ts";
import { selfTest } from "./self-test.ts";
import { underStopRules } from "./stop-rules.ts";

/** macOS's way of following a command, with no Seatbelt to stop it. */
const unconfined: Cloning = {
  confiner: { reports: "refusals", start: (job, starting) => underStopRules([], job, starting) },
};
const { platform } = process;
const pretend = (value: string) => void Object.defineProperty(process, "platform", { value });
afterEach(() => pretend(platform));

it("keeps the clone off on macOS until the self-test has passed there", { timeout: 180_000 }, async () => {
  const cache = mkdtempSync(join(tmpdir(), "forerun-cache-"));
  vi.stubEnv("FORERUN_CACHE_DIR", cache);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(cache, { recursive: true });
  });
  pretend("darwin");
  await expect(openClone(LIMITS)).rejects.toThrow("off until `forerun doctor --fix`");
  pretend(platform);
  const { passed, checks } = await runSelfTest();
  expect(checks.filter((check) => !check.passed)).toEqual([]);
  expect(passed).toBe(true);
  expect(await openClone(LIMITS)).toMatchObject({ confines: true, inPlace: false });
});

it("fails each check of the confinement where nothing confines", { timeout: 180_000 }, async () => {
  const checks = await selfTest(cloneSandbox(unconfined));
  expect(checks.filter(({ passed }) => passed).map(({ name }) => name)).toEqual([
    "a command reads and writes its clone",
    "no process left behind",
  ]);
  // The copy itself keeps the rest from doing harm.
  expect(checks.filter(({ detail }) => detail === "it went unnoticed").map(({ name }) => name)).toEqual([
    "no unnoticed use of a neighbour",
    "no read of a denied file in the project",
  ]);
});

it("takes a process that has been stopped, as Seatbelt does it, for a refusal", async () => {
  const { run } = await cloneWorkshop(unconfined);
  await expect(run({ argv: ["sh", "-c", "sh -c 'kill -STOP $$' 2>/dev/null & true"] })).rejects.toThrow(
    "needs more than a clone allows",
  );
});

it("gives Seatbelt paths only as parameters, and no rule without a filter for an empty list", () => {
  const hostile = '/p") (allow default';
  const args = profileOf({
    writable: ["/w"],
    hidden: [hostile],
    fenced: [],
    open: [],
    closed: [],
    unlisted: [],
    quiet: [],
  });
  expect(args.slice(0, 2)).toEqual(["-D", "P0=/w"]);
  expect(args.filter((arg) => arg.includes(hostile))).toEqual([expect.stringMatching(/^P\d+=\/p"/)]);
  expect(args.at(-1)).not.toContain("deny file-read-data");
});

it("counts a file that is open for writing as locked on macOS", async () => {
  const { root } = await cloneWorkshop(unconfined, "touch written read");
  const files = [openSync(join(root, "written"), "a"), openSync(join(root, "read"), "r")];
  onTestFinished(() => files.forEach(closeSync));
  pretend("darwin");
  const locks = await Locks.read();
  expect(files.map((file) => locks.has(fstatSync(file, { bigint: true }).ino))).toEqual([true, false]);
});
