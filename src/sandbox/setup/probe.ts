import { existsSync, rmSync } from "node:fs";
import { mkdtemp, realpath, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Overlay } from "../../overlay/overlay.ts";
import { Recorder } from "../../overlay/recorder.ts";
import type { Sandbox } from "../run.ts";

const SCRIPT = 'read -r word < real && test ! -e gone && echo "$word" > made && echo "$word"';
const TIME_MS = 20_000;

/** Throws unless a command sees the overlay, is seen to read and write, and leaves the real folder alone. */
export async function probe(sandbox: Pick<Sandbox, "run">): Promise<void> {
  const root = await realpath(await mkdtemp(join(tmpdir(), "forerun-probe-")));
  const overlay = new Overlay(root);
  // The user may quit before the trial has ended.
  const remove = (): void => rmSync(root, { recursive: true, force: true });
  process.once("exit", remove);
  try {
    await writeFile(join(root, "real"), "works\n");
    await writeFile(join(root, "gone"), "");
    overlay.commit([{ path: join(root, "gone"), entry: { kind: "absent" } }]);
    const recorder = new Recorder(overlay);
    const { stdout } = await sandbox.run(
      { script: SCRIPT, shell: "/bin/sh", env: {}, timeoutMs: TIME_MS },
      { recorder, denied: () => undefined, signal: new AbortController().signal },
    );
    const sawRead = recorder.effects().observations.some(({ path }) => path === join(root, "real"));
    const keptWrite = overlay.entries.has(join(root, "made")) && !existsSync(join(root, "made"));
    if (stdout.toString() !== "works\n" || !sawRead || !keptWrite)
      throw new Error("a trial command gave a wrong result");
  } finally {
    await overlay.dispose();
    process.off("exit", remove);
    remove();
  }
}
