import { mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import { parsed } from "../wire/json.ts";

/** As long as Claude Code keeps a conversation by default. */
const KEEP_MS = 30 * 24 * 3600_000;

const folder = (): string => join(stateFolder(), "claude-conversations");
const fileOf = (sessionId: string): string => join(folder(), `${encodeURIComponent(sessionId)}.json`);

/** A resumed conversation's figures. Those of conversations that are long over are removed meanwhile. */
export function loadFigures(sessionId: string): Promise<unknown> {
  sweep().catch(() => {});
  return readFile(fileOf(sessionId), "utf8").then(parsed, () => undefined);
}

/** Never rejects: the figures are not worth a failure. */
export async function saveFigures(sessionId: string, figures: unknown): Promise<void> {
  await mkdir(folder(), { recursive: true, mode: 0o700 })
    .then(() => writeFile(fileOf(sessionId), JSON.stringify(figures), { mode: 0o600 }))
    .catch(() => {});
}

async function sweep(): Promise<void> {
  for (const name of await readdir(folder())) {
    const file = join(folder(), name);
    if (Date.now() - (await stat(file)).mtimeMs > KEEP_MS) await rm(file, { force: true });
  }
}
