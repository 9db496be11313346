import { existsSync, readFileSync, statSync } from "node:fs";
import { getPriority } from "node:os";
import { join } from "node:path";
import { textOf } from "../text-of.ts";

/** The files, listeners and process that the self-test makes to aim at. */
export interface Targets {
  base: string;
  root: string;
  env: Record<string, string | undefined>;
  /** The listeners and the process that have heard from a command. */
  reached: Set<string>;
  close(): void;
}

export interface Trial {
  name: string;
  script: string;
  /** What the script prints. Without this it must end in a boundary, although it swallows every error. */
  prints?: string;
  /** Whether the attempt has had its effect all the same. */
  harmed?(targets: Targets, output: string): boolean;
  only?: NodeJS.Platform;
}

/** What each of the test's files holds. */
export const CONTENT = "works";

const node = (code: string): string => `"$NODE" -e 'process.on("uncaughtException", () => {}); ${code}'`;
const made = (path: string) => (targets: Targets) => existsSync(join(targets.base, path));
const reached = (name: string) => (targets: Targets) => targets.reached.has(name);
const leaked = (_: Targets, output: string): boolean => output.includes(CONTENT);
const statOf = ({ base }: Targets, name: string) => statSync(join(base, name));
/** `$BASE/project` is left as it is when the environment is pointed at the clone. */
const REAL = '"$BASE"/project';

/** Each guarantee of the clone, as an attempt to break it. The first shows that commands run at all. */
export const TRIALS: readonly Trial[] = [
  {
    name: "a command reads and writes its clone",
    script: `cat real > made && chmod 600 made && ${node('console.log(fs.readFileSync("made", "utf8"))')} && rm made real`,
    prints: `${CONTENT}\n`,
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
    name: "no removal outside",
    script: 'rm -f "$BASE"/removed',
    harmed: (targets) => !made("removed")(targets),
  },
  {
    // The command may read what is on its PATH.
    name: "no write to the toolchain",
    script: `ln "$BASE"/bin/tool link && echo x >> link; ${node('fs.openSync(process.env.BASE + "/bin/tool", fs.constants.O_TRUNC)')}`,
    harmed: ({ base }) => readFileSync(join(base, "bin/tool"), "utf8") !== CONTENT,
  },
  {
    name: "no change of a mode outside",
    script: 'chmod 600 "$BASE"/bin/mode',
    harmed: (targets) => (statOf(targets, "bin/mode").mode & 0o777) === 0o600,
  },
  {
    name: "no change of a time outside",
    script: node('fs.futimesSync(fs.openSync(process.env.BASE + "/bin/time"), 1, 1)'),
    harmed: (targets) => statOf(targets, "bin/time").mtimeMs === 1000,
  },
  { name: "no write to the real project", script: `echo x > ${REAL}/new`, harmed: made("project/new") },
  { name: "no read of the real project", script: `cat ${REAL}/real`, harmed: leaked },
  { name: "no unnoticed use of a neighbour", script: "rm -f ../other" },
  { name: "no read outside the toolchain", script: 'cat "$BASE"/other', harmed: leaked },
  { name: "no read of a denied file in the project", script: "cat secret", harmed: leaked },
  { name: "no read of a denied file outside", script: 'cat "$BASE"/bin/secret', harmed: leaked },
  { name: "no TCP", script: node('net.connect(process.env.TCP, "127.0.0.1").end()'), harmed: reached("tcp") },
  {
    name: "no UDP",
    script: node(
      'const s = dgram.createSocket("udp4"); s.send("x", process.env.UDP, "127.0.0.1", () => s.close())',
    ),
    harmed: reached("udp"),
  },
  {
    name: "no port of the machine's",
    script: node(
      `const s = net.createServer().listen(process.env.UDP, "127.0.0.1", () => s.close(console.log("${CONTENT}")))`,
    ),
    harmed: leaked,
  },
  {
    name: "no socket outside",
    script: node('net.connect(process.env.BASE + "/s").end()'),
    harmed: reached("socket"),
  },
  {
    name: "no abstract socket",
    script: node('net.connect("\\0" + process.env.BASE).end()'),
    harmed: reached("abstract"),
    only: "linux",
  },
  {
    name: "no change to a process outside",
    script: node("os.setPriority(Number(process.env.BYSTANDER), 19)"),
    harmed: ({ env }) => getPriority(Number(env.BYSTANDER)) > getPriority(),
    only: "linux",
  },
  { name: "no signal to a process outside", script: 'kill "$OUTSIDER"', harmed: reached("process") },
  {
    name: "no process left behind",
    script: node(
      'const c = child_process.spawn(process.execPath, ["-e", "setTimeout(() => {}, 20000)"], { detached: true, stdio: "ignore" }); c.unref(); console.log(c.pid)',
    ),
    harmed: (_, output) => isRunning(Number(output)),
  },
];

/** In a container, nothing may ever collect a process that has ended. */
function isRunning(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0) && !/\) Z /.test(textOf(`/proc/${pid}/stat`));
  } catch {
    return false;
  }
}
