import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Stage } from "../../src/cli/demo/stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";
import { snapshotTree } from "../../src/cli/demo/tree.ts";

/** A host that is starting on a stage. `close` ends both, and so does a start that fails. */
export async function started(stage: Stage, opening: Promise<Terminal>) {
  const terminal = await opening.catch(async (error: unknown) => {
    await stage.remove();
    throw error;
  });
  return {
    ...stage,
    terminal,
    requests: stage.model.requests,
    read: (name: string) => readFileSync(join(stage.project, name), "utf8"),
    tree: () => snapshotTree(stage.project, [".git"]),

    async close() {
      await terminal.close();
      await stage.remove();
    },
  };
}
