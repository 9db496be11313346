import { mkdirSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";

/** One speculation's private folder, made on first use. */
export class Scratch {
  #folder: string | undefined;
  #count = 0;

  /** A path in the folder that nothing has used yet. */
  newPath(): string {
    if (!this.#folder) {
      const parent = join("/var/tmp", `forerun-${process.getuid?.()}`, String(process.pid));
      mkdirSync(parent, { recursive: true, mode: 0o700 });
      this.#folder = mkdtempSync(join(parent, "s"));
    }
    return join(this.#folder, String(this.#count++));
  }

  async remove(): Promise<void> {
    if (this.#folder) await rm(this.#folder, { recursive: true, force: true });
  }
}
