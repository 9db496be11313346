import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Overlay } from "../../overlay/overlay.ts";
import type { Sandbox } from "../run.ts";
import { inTemporaryFolder, tryOut } from "./try-out.ts";

const SCRIPT = 'read -r word < real && test ! -e gone && echo "$word" > made && echo "$word"';
const COMMAND = { script: SCRIPT, shell: "/bin/sh", env: {}, timeoutMs: 20_000 };

/** Throws unless a command sees the overlay, is seen to read and write, and leaves the real folder alone. */
export function probe(sandbox: Pick<Sandbox, "run">): Promise<void> {
  return inTemporaryFolder(async (root) => {
    writeFileSync(join(root, "real"), "works\n");
    writeFileSync(join(root, "gone"), "");
    const overlay = new Overlay(root);
    overlay.commit([{ path: join(root, "gone"), entry: { kind: "absent" } }]);
    const { stdout, observations, changes } = await tryOut(sandbox, overlay, COMMAND);
    const sawRead = observations.some(({ path }) => path === join(root, "real"));
    const keptWrite = changes.some(({ path }) => path === join(root, "made") && !existsSync(path));
    if (stdout.toString() !== "works\n" || !sawRead || !keptWrite)
      throw new Error("a trial command gave a wrong result");
  });
}
