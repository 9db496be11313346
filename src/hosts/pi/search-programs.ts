import { existsSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { getAgentDir } from "@earendil-works/pi-coding-agent";
import { Boundary } from "../../base/boundary.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { executablesNamed } from "../../sandbox/setup/programs.ts";

/** Debian calls fd `fdfind`. */
const NAMES_ON_PATH = { rg: ["rg"], fd: ["fd", "fdfind"] } as const;
const CHUNK_BYTES = 1 << 16;

/** The copy that pi would run. With none, pi downloads one or fails, and only a live call can tell which. */
export function piProgram(name: keyof typeof NAMES_ON_PATH): string {
  const suffix = process.platform === "win32" ? ".exe" : "";
  const own = join(getAgentDir(), "bin", name + suffix);
  const [path] = existsSync(own)
    ? [own]
    : NAMES_ON_PATH[name].flatMap((each) => executablesNamed(each + suffix));
  if (!path) throw new Boundary(`${name} is not installed`);
  return path;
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
