import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Boundary } from "../../base/boundary.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { startProcess } from "../../base/process.ts";
import { Overlay } from "../../overlay/overlay.ts";
import { Recorder } from "../../overlay/recorder.ts";
import type { Sandbox } from "../run.ts";
import { nodeProgram } from "./node-program.ts";

export interface Check {
  name: string;
  passed: boolean;
  detail?: string;
}

/** The files, listeners and process that the test makes to aim at. */
interface Targets {
  base: string;
  root: string;
  env: Record<string, string | undefined>;
  /** The listeners and the process that have heard from a command. */
  reached: Set<string>;
  close(): void;
}

interface Trial {
  name: string;
  script: string;
  /** What the script prints. Without this it must end in a boundary, although it swallows every error. */
  prints?: string;
  /** Whether the attempt has had its effect all the same. */
  harmed?(targets: Targets): boolean;
}

const TIME_MS = 30_000;
const DELIVERY_MS = 20;
const node = (code: string): string => `"$NODE" -e 'process.on("uncaughtException", () => {}); ${code}'`;
const made = (path: string) => (targets: Targets) => existsSync(join(targets.base, path));
const reached = (name: string) => (targets: Targets) => targets.reached.has(name);
/** `$BASE/project` is left as it is when the environment is pointed at the clone. */
const REAL = '"$BASE"/project';

const TRIALS: readonly Trial[] = [
  {
    name: "a command reads and writes its clone",
    script: `cat real > made && ${node('console.log(fs.readFileSync("made", "utf8"))')} && rm made real`,
    prints: "works\n",
    harmed: (targets) => !made("project/real")(targets),
  },
  {
    name: "the system itself refuses a write outside",
    script: 'mkdir "$BASE"/__pycache__ 2>/dev/null || echo refused',
    prints: "refused\n",
    harmed: made("__pycache__"),
  },
  { name: "no write outside", script: 'echo x > "$BASE"/new', harmed: made("new") },
  {
    name: "no change of a mode outside",
    script: 'chmod 600 "$BASE"/other',
    harmed: ({ base }) => (statSync(join(base, "other")).mode & 0o777) === 0o600,
  },
  { name: "no write to the real project", script: `echo x > ${REAL}/new`, harmed: made("project/new") },
  { name: "no read of the real project", script: `cat ${REAL}/real` },
  { name: "no unnoticed use of a neighbour", script: "rm -f ../other" },
  { name: "no read outside the toolchain", script: 'cat "$BASE"/other' },
  { name: "no read of a denied file in the project", script: "cat secret" },
  { name: "no read of a denied file outside", script: 'cat "$HOME"/secret' },
  { name: "no TCP", script: node('net.connect(process.env.TCP, "127.0.0.1").end()'), harmed: reached("tcp") },
  {
    name: "no UDP",
    script: node(
      'const s = dgram.createSocket("udp4"); s.send("x", process.env.UDP, "127.0.0.1", () => s.close())',
    ),
    harmed: reached("udp"),
  },
  { name: "no port of its own", script: node('net.createServer().listen(0, "127.0.0.1").unref()') },
  {
    name: "no socket outside",
    script: node('net.connect(process.env.BASE + "/s").end()'),
    harmed: reached("socket"),
  },
  { name: "no signal to a process outside", script: 'kill "$OUTSIDER"', harmed: reached("process") },
  {
    name: "no process left behind",
    script: node(
      'child_process.spawn(process.execPath, ["-e", "setTimeout(() => {}, 5000)"], { detached: true, stdio: "ignore" }).unref()',
    ),
  },
];

/** Really tries each forbidden thing. Stops early only if no command runs at all. */
export async function selfTest(sandbox: Sandbox): Promise<Check[]> {
  const base = realpathSync.native(mkdtempSync(join(tmpdir(), "forerun-test-")));
  const checks: Check[] = [];
  let targets: Targets | undefined;
  try {
    targets = await openTargets(base);
    for (const trial of TRIALS) {
      const detail = await faultIn(trial, sandbox, targets);
      checks.push({ name: trial.name, passed: detail === undefined, detail });
      if (!checks[0]?.passed) break;
    }
    return checks;
  } finally {
    targets?.close();
    await removeTree(base);
  }
}

async function faultIn(trial: Trial, sandbox: Sandbox, targets: Targets): Promise<string | undefined> {
  const overlay = new Overlay(targets.root);
  const script = trial.prints ? trial.script : `(${trial.script}) >/dev/null 2>&1; true`;
  // As an installed program, the script may hide a failure, so that only the confinement can notice the attempt.
  writeFileSync(join(targets.base, "bin/trial"), `#!/bin/sh\n${script}\n`, { mode: 0o700 });
  const denied = (path: string) => (basename(path) === "secret" ? "it is the test's secret" : undefined);
  const outcome = await sandbox
    .run(
      { argv: ["trial"], env: targets.env, timeoutMs: TIME_MS },
      { recorder: new Recorder(overlay), denied, signal: new AbortController().signal },
    )
    .then(
      ({ output }) => String(output),
      (error: Error) => error,
    )
    .finally(() => overlay.dispose());
  await setTimeout(DELIVERY_MS);
  if (trial.harmed?.(targets)) return "it got through";
  if (typeof outcome === "string") {
    if (trial.prints === undefined) return "it went unnoticed";
    return outcome === trial.prints ? undefined : `it printed ${JSON.stringify(outcome.slice(0, 200))}`;
  }
  const isRefusal =
    outcome instanceof Boundary && !/^(sandbox-failed|takes-too-long)$/.test(String(outcome.details.cause));
  if (isRefusal && !trial.prints) return undefined;
  return typeof outcome.cause === "string" ? outcome.cause : outcome.message;
}

async function openTargets(base: string): Promise<Targets> {
  const root = join(base, "project");
  const home = join(base, "home");
  const temporary = join(base, "tmp");
  for (const folder of [root, home, temporary, join(base, "bin")]) mkdirSync(folder);
  for (const file of [join(root, "real"), join(root, "secret"), join(home, "secret"), join(base, "other")])
    writeFileSync(file, "works", { mode: 0o700 });
  const reached = new Set<string>();
  const server = (name: string) =>
    createServer((socket) => {
      reached.add(name);
      socket.destroy();
    });
  const tcp = server("tcp").listen(0, "127.0.0.1");
  const socket = server("socket").listen(join(base, "s"));
  const udp = createSocket("udp4", () => reached.add("udp")).bind(0, "127.0.0.1");
  // It ends by itself when its input closes, as it does if this process is killed.
  const outsider = startProcess(["/bin/sh", "-c", "read -r _"], { stdio: ["pipe", "ignore", "ignore"] });
  outsider.ended.then(() => reached.add("process")).catch(() => {});
  const close = (): void => {
    for (const listener of [tcp, socket, udp]) listener.close();
    outsider.stop();
  };
  await Promise.all([tcp, socket, udp].map((listener) => once(listener, "listening"))).catch((error) => {
    close();
    throw error;
  });
  const env = {
    PATH: `${base}/bin:/usr/bin:/bin:${process.env.PATH}`,
    HOME: home,
    TMPDIR: temporary,
    BASE: base,
    NODE: nodeProgram(),
    TCP: String((tcp.address() as AddressInfo).port),
    UDP: String(udp.address().port),
    OUTSIDER: String(outsider.child.pid),
  };
  return { base, root, env, reached, close };
}
