import { stat } from "node:fs/promises";
import { createReadToolDefinition } from "@earendil-works/pi-coding-agent";
import type { Definition, ToolSetup } from "./definition.ts";

/** A larger file is left to pi, which streams it and need not hold it whole. */
const MAX_CACHED_BYTES = 4 * 1024 * 1024;

/** The first bytes of the formats that pi attaches as images: JPEG, PNG, GIF, WebP and BMP. */
export function mayBeImage(bytes: Buffer): boolean {
  return /^(ÿØÿ|\u0089PNG|GIF8|RIFF|BM)/.test(bytes.toString("latin1", 0, 4));
}

/** pi's read tool, with ordinary text files coming through the cache. Anything else is left to the original. */
export function cachedRead(
  { cwd, autoResizeImages }: ToolSetup,
  read: (path: string) => Promise<Buffer>,
): Definition {
  const original = createReadToolDefinition(cwd, { autoResizeImages });
  const cached = createReadToolDefinition(cwd, {
    operations: {
      async access(path) {
        const stats = await stat(path);
        if (!stats.isFile() || stats.size > MAX_CACHED_BYTES) throw new Error("not for the cache");
      },
      async readFile(path) {
        const bytes = await read(path);
        if (mayBeImage(bytes)) throw new Error("not for the cache");
        return bytes;
      },
    },
  });
  const execute: typeof original.execute = (...args) =>
    cached.execute(...args).catch(() => original.execute(...args));
  return { ...original, execute } as Definition;
}
