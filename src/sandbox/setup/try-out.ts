import { mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree, removeTreeSync } from "../../base/files/remove-tree.ts";
import type { Command } from "../../base/host.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { type Effects, Recorder } from "../../overlay/recorder.ts";
import type { Report, RunOptions, Sandbox } from "../run.ts";

/** Lends a temporary folder, which is removed even if the user quits first. */
export async function inTemporaryFolder<T>(use: (folder: string) => Promise<T>): Promise<T> {
  const folder = realpathSync.native(mkdtempSync(join(tmpdir(), "forerun-trial-")));
  const remove = (): void => removeTreeSync(folder);
  process.once("exit", remove);
  try {
    return await use(folder);
  } finally {
    await removeTree(folder);
    process.off("exit", remove);
  }
}

/** Runs one command outside any speculation, and disposes of the overlay. */
export async function tryOut(
  sandbox: Pick<Sandbox, "run">,
  overlay: Overlay,
  command: Command,
  options: Partial<RunOptions> = {},
): Promise<Report & Effects> {
  const recorder = new Recorder(overlay);
  const usual = { recorder, denied: () => undefined, signal: new AbortController().signal };
  const report = await sandbox.run(command, { ...usual, ...options }).finally(() => overlay.dispose());
  return { ...report, ...recorder.effects() };
}
