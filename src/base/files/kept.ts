import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stateFolder } from "./folders.ts";

/** As long as Claude Code keeps a conversation by default. */
const KEEP_MS = 30 * 24 * 3600_000;

/** A private folder of JSON files, one for each conversation, that are kept for a month. Nothing here throws. */
export class KeptFiles {
  readonly #name: string;

  constructor(name: string) {
    this.#name = name;
  }

  get #folder(): string {
    return join(stateFolder(), this.#name);
  }

  /** Undefined if the file is missing or is not JSON. It is small, and is wanted before the user's first command. */
  load(id: string): unknown {
    try {
      return JSON.parse(readFileSync(this.#fileOf(id), "utf8"));
    } catch {
      return undefined;
    }
  }

  async save(id: string, value: unknown): Promise<void> {
    const file = this.#fileOf(id);
    const draft = `${file}.${randomUUID()}`;
    await mkdir(this.#folder, { recursive: true, mode: 0o700 })
      .then(() => writeFile(draft, JSON.stringify(value), { mode: 0o600 }))
      .then(() => rename(draft, file))
      .catch(() => {});
  }

  /** Removes the files of conversations that are long over. */
  async sweep(): Promise<void> {
    const folder = this.#folder;
    for (const name of await readdir(folder).catch(() => [])) {
      const file = join(folder, name);
      await stat(file)
        .then(({ mtimeMs }) => (Date.now() - mtimeMs > KEEP_MS ? rm(file) : undefined))
        .catch(() => {});
    }
  }

  #fileOf(id: string): string {
    return join(this.#folder, `${encodeURIComponent(id)}.json`);
  }
}
