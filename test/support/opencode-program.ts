import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { TESTED_VERSION } from "../../src/hosts/opencode/version.ts";

/** The pinned OpenCode, fetched from npm into the cache folder once. Empty if that fails. */
export async function ensureOpenCode(cache: string): Promise<string> {
  const program = join(cache, `opencode-${TESTED_VERSION}`);
  if (existsSync(program)) return program;
  console.error(`Installing OpenCode ${TESTED_VERSION} from npm into ${cache}`);
  // `@opencode/cli` would fetch three builds of 240 MB, to pick one in its install script.
  const name = `@opencode/cli-${process.platform}-${process.arch}`;
  await mkdir(cache, { recursive: true });
  const work = await mkdtemp(`${program}-install-`);
  try {
    const args = ["install", "--prefix=.", "--ignore-scripts", "--no-audit", `${name}@${TESTED_VERSION}`];
    await promisify(execFile)("npm", args, { cwd: work });
    await rename(join(work, "node_modules", name, "bin/opencode"), program);
    return program;
  } catch (error) {
    console.error(`No OpenCode, so its tests are skipped: ${error}`);
    return "";
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
