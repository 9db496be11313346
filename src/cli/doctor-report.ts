import { statSync } from "node:fs";
import { homedir, hostname, release } from "node:os";
import { basename, dirname } from "node:path";
import { scratchParent } from "../base/files/folders.ts";
import { isInside } from "../base/files/inside.ts";
import { realPath } from "../base/files/real-path.ts";
import { outputOf } from "../base/process.ts";
import { denialsWithin } from "../sandbox/clone/mac/denials.ts";
import { cloneSandbox, systemCloning } from "../sandbox/clone/open.ts";
import { selfTest } from "../sandbox/clone/self-test.ts";
import { isInstalled, tryEveryday } from "../sandbox/setup/everyday.ts";
import { executablesNamed } from "../sandbox/setup/programs.ts";
import { userName } from "../sandbox/visible/places.ts";
import { report, reportChecks } from "./doctor-line.ts";
import { ownManifest } from "./pi-package.ts";

const PROGRAMS = ["bash", "zsh", "git", "node", "npm", "python3"];
const MOST_DENIALS = 100;
/** Folders in which only the system names things. */
const SYSTEMS =
  /^\/(System\/(?!Volumes\/Data)|Library\/(Apple|Developer|Frameworks)\/|usr\/(?!local|home)|s?bin\/|dev\/|(private\/)?var\/(db|select)\/)/;
/** Folders that say how a tool was installed, or what kind of place was sought. */
const KINDS =
  /^\/(opt\/homebrew|usr\/local|nix\/store|Applications|Library\/\w+|Volumes|(private\/)?(etc|tmp|var\/\w+))(?=\/|$)/;
const KINDS_AT_HOME =
  /^\/(\.[\w-]+|Library(\/(Caches|Preferences|Application Support|Python|pnpm))?)(?=\/|$)/;

/** Tests the clone without turning it on, and prints what a maintainer needs to mend it. False if it fails. */
export async function printReport(): Promise<boolean> {
  const began = Date.now();
  const note = (subject: string, detail: string): void => report(undefined, subject, detail);
  note("forerun", `${ownManifest().version} on Node ${process.versions.node}`);
  note("system", `${await systemName()} ${process.arch}`);
  note("shell", impersonal(basename(process.env.SHELL ?? "none")));
  for (const name of PROGRAMS) note(name, await describe(name));
  note("scratch", `on ${sharesVolume() ? "the same volume as" : "another volume than"} the current folder`);

  const cloning = await systemCloning().catch(({ message }: Error) =>
    report(false, "clone", impersonal(message)),
  );
  if (!cloning) return false;
  const sandbox = cloneSandbox(cloning);
  const checks = await selfTest(sandbox).catch(({ message }: Error) => [
    { name: "it starts", passed: false, detail: message },
  ]);
  reportChecks("self-test", checks, impersonal);
  // The user's own programs and settings are not run under a confinement that has failed.
  const isConfined = checks.every(({ passed }) => passed);
  if (isConfined) reportChecks("command", await tryEveryday(sandbox), impersonal);
  if (process.platform === "darwin")
    for (const line of await denials(Date.now() - began)) note("denied", line);
  return isConfined;
}

/** Text with no name of the user's. From its first path on, only the kind of place is left. */
export function impersonal(text: string, home = homedir()): string {
  const own = [basename(home), userName(), hostname().split(".")[0]].filter(
    (name) => name && name.length > 2,
  );
  const names = new RegExp(own.map((name = "") => name.replace(/\W/g, ".")).join("|") || "$^", "gi");
  return text
    .replace(/\S*[/…].*/s, (path) => placeOf(path.replace(/^["'`]/, ""), home))
    .replace(/\S+@\S+|\b\d+(\.\d+){3}\b|\b[\da-f]*:[\da-f]*:[\da-f:]+/gi, "(an address)")
    .replace(names, "(a name)");
}

function placeOf(path: string, home: string): string {
  const cut = (whole: string, kind: string | undefined): string =>
    kind === whole ? whole : `${kind ?? ""}/…`;
  if (isInside(home, path)) {
    const rest = path.slice(home.length);
    return `~${rest && cut(rest, KINDS_AT_HOME.exec(rest)?.[0])}`;
  }
  if (SYSTEMS.test(path)) return /^[\w/.+-]*/.exec(path)?.[0] ?? "";
  return cut(path, KINDS.exec(path)?.[0]);
}

async function denials(ms: number): Promise<string[]> {
  try {
    const lines = (await denialsWithin(ms)).map(
      ({ program, operation, target }) => `${impersonal(program)} ${operation} ${impersonal(target)}`,
    );
    return [...new Set(lines)].slice(-MOST_DENIALS);
  } catch {
    return ["unknown: only an administrator may read the system's log"];
  }
}

async function systemName(): Promise<string> {
  const kernel = `${process.platform} ${/^[\d.]*/.exec(release())?.[0]}`;
  if (process.platform !== "darwin") return kernel;
  const version = await outputOf(["/usr/bin/sw_vers", "-productVersion"]).catch(() => "");
  return `macOS ${version.trim()}, ${kernel}`;
}

async function describe(program: string): Promise<string> {
  const [path] = executablesNamed(program);
  if (!path || !(await isInstalled(program))) return "not installed";
  const answer = await outputOf([path, "--version"]).catch(() => "");
  return `${/\d+(\.\d+)+/.exec(answer)?.[0] ?? "of unknown version"} at ${impersonal(realPath(path))}`;
}

function sharesVolume(): boolean {
  return statSync(dirname(scratchParent()), { throwIfNoEntry: false })?.dev === statSync(".").dev;
}
