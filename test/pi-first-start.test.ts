import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inject, onTestFinished, test } from "vitest";
import { scriptTurns, startPi } from "./support/pi.ts";

test.skipIf(!inject("sandbox"))("the first start says which sandbox is in use", async () => {
  const state = mkdtempSync(join(tmpdir(), "forerun-state-"));
  onTestFinished(() => rmSync(state, { recursive: true }));
  const pi = await startPi({ script: scriptTurns({}), env: { FORERUN_STATE_DIR: state } });
  await pi.terminal.waitFor("forerun: tests, builds and commits run ahead in bubblewrap.");
});
