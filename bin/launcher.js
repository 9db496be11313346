// Plain JavaScript that an old Node can run: its job is to find a Node that can run the rest.
import { spawn, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";

const MAJOR = 22;
const MINOR = 19;
const WINDOWS = process.platform === "win32";
const FORWARDED = ["SIGINT", "SIGTERM", "SIGHUP", ...(WINDOWS ? [] : ["SIGQUIT"])];

/** Where a Node can come from, best first. Each command runs in an empty folder and writes only there. */
const SOURCES = [
  {
    name: "conda-forge",
    program: "micromamba",
    args: (folder) => [
      ...["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"],
      ...["--root-prefix", join(folder, "downloads"), "--prefix", join(folder, "env")],
      `nodejs>=${MAJOR}.${MINOR},<${MAJOR + 1}`,
    ],
    node: WINDOWS ? "env/node.exe" : "env/bin/node",
  },
  {
    name: "npm",
    program: "npm",
    args: () => [
      "install",
      "--prefix=.",
      "--cache=downloads",
      "--ignore-scripts",
      `${npmPackage()}@${MAJOR}`,
    ],
    node: `node_modules/${npmPackage()}/bin/${WINDOWS ? "node.exe" : "node"}`,
  },
];

/** The package that npm's `node` would fetch in its install script, which many people have turned off. */
function npmPackage() {
  const { platform, arch } = process;
  const prefix = platform === "darwin" && arch === "arm64" ? "node-bin" : "node";
  return `${prefix}-${WINDOWS ? "win" : platform}-${arch}`;
}

export function isNewEnough(version) {
  const [major, minor] = version.replace(/^v/, "").split(".").map(Number);
  // Node 23 ended before 22.19 came out, and lacks some of what that has.
  return major > MAJOR + 1 || (major === MAJOR && minor >= MINOR);
}

export async function findNode() {
  return isNewEnough(process.version) ? process.execPath : await fetchedNode();
}

/** Runs Node with these arguments and ends as it ends. PATH is left alone, so commands see the user's Node. */
export async function runNode(args) {
  handOver(await findNode(), args);
}

/** Gives a program this terminal and these signals, and ends as it ends. */
export function handOver(program, args, ifMissing) {
  for (const signal of FORWARDED) process.on(signal, () => child.kill(signal));
  const child = spawn(program, args, { stdio: "inherit" });
  child.on("error", (error) =>
    fail((error.code === "ENOENT" && ifMissing) || `could not start ${program}: ${error.message}`),
  );
  child.on("exit", (code, signal) => {
    if (!signal) process.exit(code);
    process.removeAllListeners(signal);
    process.exitCode = 1;
    process.kill(process.pid, signal);
  });
}

async function fetchedNode() {
  const { default: envPaths } = await import("env-paths");
  const cache = resolve(process.env.FORERUN_CACHE_DIR || envPaths("forerun", { suffix: "" }).cache);
  // A conda prefix cannot be moved into place, so a pointer to it is: nobody sees half an install.
  const pointer = join(cache, `node-${MAJOR}.${MINOR}.path`);
  const known = existsSync(pointer) && join(cache, readFileSync(pointer, "utf8"));
  if (known && existsSync(known)) return known;

  console.error(
    `forerun: Node ${process.versions.node} is too old; fetching Node ${MAJOR} into ${cache}, once.`,
  );
  const failures = [];
  for (const source of SOURCES) {
    try {
      return install(source, cache, pointer);
    } catch (error) {
      failures.push(`  from ${source.name}: ${error.message}`);
    }
  }
  fail(
    `could not fetch Node. Install Node ${MAJOR}.${MINOR} or later and try again.\n${failures.join("\n")}`,
  );
}

function install(source, cache, pointer) {
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, "node-"));
  try {
    const run = spawnSync(source.program, source.args(folder), {
      cwd: folder,
      encoding: "utf8",
      shell: WINDOWS && source.program === "npm",
    });
    if (run.error)
      throw run.error.code === "ENOENT" ? new Error(`${source.program} is not installed`) : run.error;
    if (run.status !== 0) throw new Error(run.stderr.trim() || `${source.program} failed`);

    const node = join(folder, source.node);
    const { stdout } = spawnSync(node, ["--version"], { encoding: "utf8" });
    if (!isNewEnough(stdout ?? "")) throw new Error("what it installed does not run here");
    rmSync(join(folder, "downloads"), { recursive: true, force: true });
    writeFileSync(join(folder, "pointer"), relative(cache, node));
    renameSync(join(folder, "pointer"), pointer);
    return node;
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
}

function fail(message) {
  console.error(`forerun: ${message}`);
  process.exit(1);
}
