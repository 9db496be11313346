import { existsSync } from "node:fs";
import { mkdir, mkdtemp, rm } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { outputOf } from "../../base/process.ts";
import { openSandbox, ruledOut } from "../sandbox.ts";
import { executablesNamed, findProgram, PACKAGES, sandboxFolder } from "./programs.ts";

const INSTALL_MS = 10 * 60_000;
const LOCK_RETRY_MS = 250;

/**
 * Installs bubblewrap and strace from conda-forge into forerun's cache folder, if they are lacking and
 * micromamba is there. Returns whether bubblewrap works afterwards. Never throws.
 */
export async function ensureSandboxPrograms(say: (line: string) => void): Promise<boolean> {
  await installPrograms(say);
  const status = await openSandbox();
  const lack = status.kind === "ready" ? status.missed : status.reason;
  if (lack) say(`No bubblewrap: ${lack}. \`forerun doctor\` says more.`);
  return !lack;
}

/** The install alone, with no probe. Never throws. */
export async function installPrograms(say: (line: string) => void): Promise<void> {
  const [micromamba] = executablesNamed("micromamba");
  if (ruledOut() || process.platform !== "linux" || !micromamba) return;
  try {
    if (await hasPrograms()) return;
    await installOnce(micromamba, say);
  } catch (error) {
    say(`The install failed: ${(error as Error).message.split("\n").slice(-3).join(" ")}`);
  }
}

async function installOnce(micromamba: string, say: (line: string) => void): Promise<void> {
  const folder = sandboxFolder();
  await mkdir(dirname(folder), { recursive: true });
  const { lock } = await import("proper-lockfile");
  const release = await lock(folder, {
    realpath: false,
    retries: { retries: INSTALL_MS / LOCK_RETRY_MS, factor: 1, minTimeout: LOCK_RETRY_MS },
    // The default throws from a timer. The probe that follows is the judge of the install.
    onCompromised: () => {},
  });
  const downloads = await mkdtemp(`${folder}-downloads-`);
  try {
    // Another process may have installed them while this one waited for the lock.
    if (await hasPrograms()) return;
    say(`Installing bubblewrap and strace from conda-forge into ${folder}`);
    await rm(folder, { recursive: true, force: true });
    const args = [
      "create",
      "--yes",
      "--quiet",
      "--prefix",
      folder,
      "--override-channels",
      "-c",
      "conda-forge",
    ];
    await outputOf([micromamba, ...args, ...PACKAGES], {
      // micromamba keeps its downloads and a list of installs in the home folder, so it gets one of its own,
      // and is told where the user's proxy and mirror settings are.
      env: { CONDARC: inHome(".condarc"), MAMBARC: inHome(".mambarc"), ...process.env, HOME: downloads },
      timeoutMs: INSTALL_MS,
    });
  } finally {
    await rm(downloads, { recursive: true, force: true });
    await release();
  }
}

async function hasPrograms(): Promise<boolean> {
  const found = await Promise.all([findProgram("bwrap"), findProgram("strace")]);
  return found.every(({ kind }) => kind === "found");
}

function inHome(name: string): string | undefined {
  const path = join(homedir(), name);
  return existsSync(path) ? path : undefined;
}
