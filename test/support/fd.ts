import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { executablesNamed } from "../../src/sandbox/setup/programs.ts";

/** fd from the cache folder, put there from conda-forge if micromamba exists, or else from PATH. */
export async function ensureFd(cache: string): Promise<string> {
  const folder = join(cache, "fd");
  const [micromamba] = executablesNamed("micromamba");
  if (micromamba && !existsSync(folder)) {
    console.error(`Installing fd from conda-forge into ${folder}`);
    await install(micromamba, folder).catch((error) => console.error(`The install failed: ${error}`));
  }
  const [fd = ""] = executablesNamed("fd", [join(folder, "bin")]);
  if (!fd) console.error("No fd: the tests of pi's find tool are skipped.");
  return fd;
}

/** Moved into place whole, so that a run beside this one never finds half of it. */
async function install(micromamba: string, folder: string) {
  await mkdir(join(folder, ".."), { recursive: true });
  const work = await mkdtemp(`${folder}-install-`);
  const prefix = join(work, "fd");
  try {
    const args = ["create", "-yq", "-p", prefix, "--override-channels", "-c", "conda-forge", "fd-find>=10"];
    // micromamba keeps its downloads and a list of installs in the home folder.
    const settings = join(process.env.HOME ?? "", ".condarc");
    const env = { CONDARC: existsSync(settings) ? settings : undefined, ...process.env, HOME: work };
    await promisify(execFile)(micromamba, args, { env });
    await rename(prefix, folder).catch((error) => existsSync(folder) || Promise.reject(error));
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
