import { accessSync, constants, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { Boundary } from "../../../../index.ts";

/** Debian calls fd `fdfind`. */
const NAMES_ON_PATH = { rg: ["rg"], fd: ["fd", "fdfind"] } as const;
const CHUNK_BYTES = 1 << 16;
const SLICE_MS = 4;

/** The rg or fd that pi would run. Lacking it, pi downloads it or fails, which only a live call can show. */
export function piProgram(name: keyof typeof NAMES_ON_PATH): string {
  const suffix = process.platform === "win32" ? ".exe" : "";
  const folders = (process.env.PATH ?? "").split(delimiter).filter(isAbsolute);
  const onPath = NAMES_ON_PATH[name].flatMap((each) => folders.map((folder) => join(folder, each + suffix)));
  const path = [join(getAgentDir(), "bin", name + suffix), ...onPath].find(isProgram);
  if (!path) throw new Boundary(`${name} is not installed`);
  return path;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Await its result between the items of a long loop, so that pi's screen stays responsive. */
export function timeSlicer(): () => Promise<void> {
  let since = performance.now();
  return async () => {
    if (performance.now() - since < SLICE_MS) return;
    await setImmediate();
    since = performance.now();
  };
}

/** Split by readline, as in pi, since it also breaks at a lone CR and at Unicode's line separators. */
export async function* linesOf(output: Buffer): AsyncGenerator<string> {
  const pause = timeSlicer();
  async function* chunks(): AsyncGenerator<Buffer> {
    for (let at = 0; at < output.length; at += CHUNK_BYTES) {
      yield output.subarray(at, at + CHUNK_BYTES);
      await pause();
    }
  }
  const input = Readable.from(chunks(), { highWaterMark: 1 });
  try {
    for await (const line of createInterface({ input })) {
      yield line;
      await pause();
    }
  } finally {
    input.destroy();
  }
}
