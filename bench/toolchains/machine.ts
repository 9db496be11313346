// Finds a non-root account, a folder for installs, and programs which that account can run.
import { execFileSync, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  chownSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { basename, delimiter, dirname, isAbsolute, join, resolve } from "node:path";
import envPaths from "env-paths";

/** How to reach the registries. Installs get these variables, and the turns do not. */
export const REGISTRY_SETTINGS =
  /^(npm_config_(registry|cafile)|(pip|uv)_.*(index|cert|tls|timeout).*|cargo_(http|net|registries)_.*|go(proxy|sumdb|nosumdb)|(conda|mamba)_(channel_alias|ssl_verify)|maven_args|.*_proxy|ssl_cert_.*|.*_ca_(certs|bundle))$/i;
/** Passed on to everything, where set. */
const KEPT = /^(JAVA_HOME|FORERUN_SANDBOX|FORERUN_SCRATCH_DIR)$/;

interface Account {
  uid?: number;
  gid?: number;
}

export function prepareMachine(flags: { cache?: string; user?: string }) {
  if (process.platform !== "linux") throw new Error("This benchmark needs the sandbox, and so Linux.");
  const root = process.getuid?.() === 0;
  if (flags.user && !root) throw new Error("Only root can use --user.");
  const usual = root
    ? "/var/cache/forerun-toolchains"
    : join(process.env.FORERUN_CACHE_DIR ?? envPaths("forerun", { suffix: "" }).cache, "toolchains");
  const wanted = resolve(process.env.INIT_CWD ?? ".", flags.cache ?? usual);
  const owner = statSync(wanted, { throwIfNoEntry: false })?.uid;
  const account = root ? ordinaryAccount(flags.user, owner) : {};
  if (mkdirSync(wanted, { recursive: true })) chownSync(wanted, account.uid ?? -1, account.gid ?? -1);
  const cache = realpathSync(wanted);
  const may = (test: string, path: string): boolean => spawnSync("test", [test, path], account).status === 0;
  if (!may("-w", cache)) throw new Error(`The benchmark's user cannot write to ${cache}. Try --cache DIR.`);

  /** Root's home is closed to others, so what lies there is copied out: again whenever `version` changes. */
  const opened = (folder: string, parts: string[], version?: string): string => {
    if (may("-x", folder)) return folder;
    const hash = createHash("sha256").update(`${folder}${version}`).digest("hex").slice(0, 8);
    const copy = join(cache, "copies", `${basename(folder)}-${hash}`);
    if (version && existsSync(copy)) return copy;
    const partial = `${copy}-${process.pid}`;
    mkdirSync(partial, { recursive: true });
    const sources = parts.map((part) => join(folder, part)).filter(existsSync);
    execFileSync("cp", ["-RH", "--", ...sources, partial]);
    rmSync(copy, { recursive: true, force: true });
    renameSync(partial, copy);
    return copy;
  };
  const toolchain = (prefix: string, version: string): string =>
    join(opened(prefix, ["bin", "lib", "libexec"], version), "bin");

  // rustup's stand-ins look for the compiler in the home folder, and each project has a new one.
  const rustc = (...args: string[]) => spawnSync("rustc", args, { encoding: "utf8" }).stdout?.trim();
  const sysroot = rustc("--print", "sysroot");
  const path = [
    ...(sysroot ? [toolchain(sysroot, rustc("--version"))] : []),
    // npm puts forerun's own vitest and tsc on PATH.
    ...(process.env.PATH ?? "").split(delimiter).filter((entry) => !entry.includes("node_modules")),
  ].filter((entry) => isAbsolute(entry) && may("-x", entry));

  const passed = Object.entries(process.env).filter(
    ([name]) => REGISTRY_SETTINGS.test(name) || KEPT.test(name),
  );
  const env = {
    ...Object.fromEntries(passed),
    PATH: [...new Set(path)].join(delimiter),
    HOME: cache,
    LANG: "C.UTF-8",
    FORERUN_CACHE_DIR: join(cache, "forerun"),
  };
  const asUser = { ...account, env, cwd: cache };
  const parts = ["bench", "bin", "scripts", "src", "node_modules", "package.json"];
  const checkout = opened(resolve(import.meta.dirname, "../.."), parts);
  const node = may("-x", process.execPath) ? process.execPath : usersNode();
  env.PATH = `${dirname(node)}${delimiter}${env.PATH}`;
  const doctor = spawnSync(node, [join(checkout, "bin/forerun.js"), "doctor", "--fix"], asUser);
  if (doctor.status !== 0) throw new Error(`There is no sandbox.\n${doctor.error ?? doctor.output.join("")}`);
  return { cache, node, checkout, asUser };

  /** The launcher fetches a Node where PATH's is too old. A copy is the last resort: conda's cannot be moved. */
  function usersNode(): string {
    const args = [join(checkout, "scripts/node.js"), "--print", "process.execPath"];
    const found = spawnSync("node", args, { ...asUser, encoding: "utf8" }).stdout?.trim();
    return found || join(toolchain(dirname(dirname(process.execPath)), process.version), "node");
  }
}

/** The named account, else the cache's owner, sudo's caller or the first user. Its home folder is not used. */
function ordinaryAccount(name?: string, cacheOwner?: number): Account {
  const accounts = readFileSync("/etc/passwd", "utf8")
    .split("\n")
    .map((line) => line.split(":"))
    .map(([name, , uid, gid]) => ({ name, uid: Number(uid), gid: Number(gid) }))
    .sort((a, b) => (a.uid || 0) - (b.uid || 0));
  const uid = cacheOwner || Number(process.env.SUDO_UID);
  const found = accounts.find((account) => {
    if (name) return account.name === name;
    return uid ? account.uid === uid : account.uid >= 1000;
  });
  if (!found?.uid)
    throw new Error(`There is no non-root account${name ? ` "${name}"` : ""}. Try --user NAME.`);
  console.error(`Running as ${found.name}`);
  return { uid: found.uid, gid: found.gid };
}
