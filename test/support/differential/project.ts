import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { Edit, Project, Theme } from "./cases.ts";

export interface Place {
  root: string;
  /** A folder of the commands' own, in the temporary folder. */
  spare: string;
  env: Record<string, string | undefined>;
}

/** With fixed names and dates, the same commit gets the same id in both twins. */
export function placeIn(base: string): Place {
  const root = join(base, "mon projet é");
  const spare = join(base, "spare");
  const env: Place["env"] = {
    PATH: "/usr/bin:/bin",
    HOME: join(base, "home"),
    ROOT: root,
    T: spare,
    LC_ALL: "C",
    GIT_CONFIG_NOSYSTEM: "1",
  };
  for (const role of ["AUTHOR", "COMMITTER"]) {
    env[`GIT_${role}_NAME`] = "Test";
    env[`GIT_${role}_EMAIL`] = "test@example.com";
    env[`GIT_${role}_DATE`] = "1700000000 +0000";
  }
  return { root, spare, env };
}

const MAKEFILE = `out.txt: $(shell find a.txt src/c.txt -maxdepth 0 -type f 2>/dev/null)
\tcat /dev/null $^ > $@
`;
const SIDE_BRANCH = `commit refs/heads/side
committer Test <test@example.com> 1700000000 +0000
data 0
M 644 inline clash.txt
data 7
theirs
M 644 inline side.txt
data 5
side
`;
/** Times that are set on purpose are older than this. */
const LONG_AGO = 1_600_000_000;

const THEMED_FILES: Record<Theme, string[]> = {
  commits: [],
  waits: ["built.txt"],
  "folder times": ["runs/a/log", "runs/b/log"],
  neighbours: ["../spare/draft/one.txt", "../spare/draft/more/two.txt"],
};

export function build(place: Place, project: Project, withGit: boolean, theme?: Theme) {
  const { files, script, links, hardLink, tagged } = project;
  const { root } = place;
  const themed = (theme ? THEMED_FILES[theme] : []).map((name) => [
    name,
    { content: "1\n", executable: false },
  ]);
  for (const folder of [root, place.spare]) fs.mkdirSync(folder, { recursive: true });
  const all = {
    ...files,
    "run.sh": script ? { content: "#!/bin/sh\ncat a.txt >> src/c.txt\n", executable: true } : undefined,
    ...Object.fromEntries(themed),
    // A pause in a command's own text would make it run live.
    "pause.sh": { content: 'sleep 0.011 "$@"\n', executable: false },
    Makefile: { content: MAKEFILE, executable: false },
    "clash.txt": withGit ? { content: "ours\n", executable: false } : undefined,
  };
  for (const [index, [name, file]] of Object.entries(all).entries()) {
    if (!file) continue;
    const path = join(root, name);
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, file.content, { encoding: "latin1", mode: file.executable ? 0o755 : 0o644 });
    // Whether git notices an edit that keeps an old mtime depends on the second in which it is made.
    if (!withGit || name === "pause.sh") fs.utimesSync(path, 0, LONG_AGO - 100 + index);
  }
  if (hardLink && files["src/c.txt"]) fs.linkSync(join(root, "src/c.txt"), join(root, "twin.txt"));
  if (tagged) python(place, "os.setxattr(path, 'user.tag', os.fsencode(path))");
  for (const [name, target] of Object.entries(links)) {
    if (target) fs.symlinkSync(target.replace("$ROOT", root), join(root, name));
  }
  if (withGit) commitAll(place);
  for (const [index, path] of [...entriesOf(place, "isDirectory").keys()].entries())
    fs.utimesSync(path, 0, LONG_AGO - 90_000_000 + index);
}

function commitAll(place: Place) {
  const { root } = place;
  git(place, "init -q -b main --template=");
  fs.appendFileSync(join(root, ".git/config"), "[maintenance]\nauto = false\n");
  git(place, "add -A");
  git(place, "commit -q --allow-empty -m first");
}

export function addSideBranch({ root, env }: Place) {
  spawnSync("git", ["fast-import", "--quiet"], { cwd: root, env, input: SIDE_BRANCH });
}

/** Runs a statement for each file of the project. Node cannot reach extended attributes. */
function python(place: Place, statement: string) {
  if (process.platform !== "linux") return "";
  const code = `import os, sys\nfor path in sys.argv[1:]: ${statement}`;
  // The system's comes first: a version manager's shim takes many times as long to start.
  const env = { PATH: `${place.env.PATH}:${process.env.PATH}` };
  return execFileSync("python3", ["-ISc", code, ...filesOf(place).keys()], { env, encoding: "utf8" });
}

export function attributesOf(place: Place) {
  return python(
    place,
    "print(ascii(path), [os.getxattr(path, name) for name in os.listxattr(path) if name == 'user.tag'])",
  );
}

function filesOf(place: Place) {
  return entriesOf(place, "isFile");
}

/** The regular files, or the folders, outside `.git` and in order. */
function entriesOf({ root, spare }: Place, test: "isFile" | "isDirectory") {
  const found = new Map<string, fs.BigIntStats>();
  const visit = (path: string) => {
    const stats = fs.lstatSync(path, { bigint: true });
    if (path.endsWith("/.git")) return;
    if (stats[test]()) found.set(path, stats);
    if (!stats.isDirectory()) return;
    for (const name of fs.readdirSync(path).sort()) visit(join(path, name));
  };
  for (const folder of [root, spare]) visit(folder);
  return found;
}

/** Opens every file, as other programs might have. The result closes them, and says which each name now leads to. */
export function holdOpen(place: Place) {
  const held = [...filesOf(place)].map(([path, { ino }]) => ({
    path,
    ino,
    descriptor: fs.openSync(path, "r"),
  }));
  return () => {
    const files = [...filesOf(place)];
    for (const { descriptor } of held) fs.closeSync(descriptor);
    return Object.fromEntries(
      files.map(([path, { ino }]) => [path, held.find((each) => each.ino === ino)?.path]),
    );
  };
}

export function timesOf(place: Place) {
  // A temporary folder's time changes with every program that runs, and forerun does not keep it.
  const folders = [...entriesOf(place, "isDirectory")].filter(([path]) => path.startsWith(place.root));
  const entries = [...filesOf(place), ...folders];
  return new Map(entries.map(([path, { mtimeNs }]) => [path, mtimeNs]));
}

/**
 * Where accepted times are not those of a live run. An old time must be the same. Newer ones must be in the
 * same order, wherever one of the live run's `ticks` lies between them, and none may be in the future.
 */
export function wrongTimes(
  accepted: Map<string, bigint>,
  live: Map<string, bigint>,
  ticks: bigint[],
  now: bigint,
) {
  return [...live].flatMap(([path, time]) => {
    const got = accepted.get(path) ?? 0n;
    if (time < BigInt(LONG_AGO) * 1_000_000_000n) return got === time ? [] : [`${path} has lost its time`];
    if (got > now) return [`${path} is in the future`];
    return [...live]
      .filter(([, other]) => ticks.some((tick) => other < tick && tick <= time))
      .flatMap(([older]) => ((accepted.get(older) ?? 0n) < got ? [] : `${path} is not newer than ${older}`));
  });
}

/** What a file watcher does once it has had time to. */
export function rebuild({ root, env }: Place) {
  spawnSync("sh", ["-c", "cat a.txt >built.txt; echo built >>built.txt"], { cwd: root, env });
}

/** An edit that the tree does not allow fails in both twins alike. */
export function makeEdit(place: Place, edit: Edit) {
  if (edit.kind === "git") {
    if (fs.existsSync(join(place.root, ".git"))) git(place, edit.args);
    return;
  }
  if (edit.kind === "make") return void spawnSync("make", { cwd: place.root, env: place.env });
  // git compares whole seconds. Within the second of its last look, two live runs would differ on whether it notices.
  if (edit.kind === "keep size and mtime" && fs.existsSync(join(place.root, ".git")))
    passClockTick(place, 1_000_000_000n);
  try {
    editPath(place.root, join(place.root, edit.path), edit);
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
  }
}

function editPath(root: string, path: string, edit: Exclude<Edit, { kind: "git" | "make" }>) {
  switch (edit.kind) {
    case "write":
      return fs.writeFileSync(path, edit.content, "latin1");
    case "save by rename":
      fs.writeFileSync(`${path}~`, edit.content, "latin1");
      return fs.renameSync(`${path}~`, path);
    case "keep size and mtime": {
      const flipped = fs
        .readFileSync(path, "latin1")
        .replace(/[ab]/g, (letter) => (letter === "a" ? "b" : "a"));
      // `utimes` takes a float, which cannot hold every nanosecond.
      const { mtimeNs } = fs.statSync(path, { bigint: true });
      fs.writeFileSync(path, flipped, "latin1");
      const time = `@${mtimeNs / 1_000_000_000n}.${String(mtimeNs % 1_000_000_000n).padStart(9, "0")}`;
      return spawnSync("touch", ["-m", "-d", time, path]);
    }
    case "chmod":
      return fs.chmodSync(path, edit.mode);
    case "mkdir":
      return fs.mkdirSync(path);
    case "delete":
      return fs.rmSync(path, { recursive: true });
    case "rename":
      return fs.renameSync(path, join(root, edit.to));
    case "link":
      fs.symlinkSync(edit.target.replace("$ROOT", root), `${path}~`);
      return fs.renameSync(`${path}~`, path);
  }
}

function git({ root, env }: Place, args: string) {
  return spawnSync("git", args.split(" "), { cwd: root, env, encoding: "utf8" }).stdout;
}

function walk(root: string, describe: (path: string, stats: fs.BigIntStats) => string) {
  const found: Record<string, string> = {};
  const visit = (name: string) => {
    const path = join(root, name);
    const stats = fs.lstatSync(path, { bigint: true });
    found[name] = describe(path, stats);
    if (stats.isDirectory()) for (const child of fs.readdirSync(path)) visit(join(name, child));
  };
  visit(".");
  return found;
}

/** Every name with its mode, link count and bytes. Git's index holds inode numbers, so what it stages stands for it. */
export function treeOf(place: Place, folder = place.root) {
  return walk(folder, (path, stats) => {
    if (stats.isSymbolicLink()) return `-> ${fs.readlinkSync(path)}`;
    if (stats.isDirectory()) return stats.mode.toString(8);
    if (path.endsWith("/.git/index")) return git(place, "ls-files --stage");
    return `${stats.mode.toString(8)} ${stats.nlink} ${fs.readFileSync(path, "latin1")}`;
  });
}

/** What the user can see of the project and its neighbour: their files, and git's branches and index. */
export function visibleStateOf(place: Place) {
  const files = (folder: string) =>
    Object.entries(treeOf(place, folder))
      .filter(([name]) => !/^\.git\//.test(name))
      // Undo puts back bytes and modes, and does not promise to join two names again.
      .map(([name, entry]) => [name, entry.replace(/^(\d+) \d+ /, "$1 ")]);
  const asked = fs.existsSync(join(place.root, ".git")) ? ["for-each-ref", "ls-files --stage"] : [];
  return {
    project: Object.fromEntries(files(place.root)),
    neighbour: Object.fromEntries(files(place.spare)),
    git: asked.map((args) => git(place, args)),
  };
}

/** Changes with any write, even one that is taken back. */
export function stampsOf(root: string) {
  return walk(root, (_, { ino, mode, size, mtimeNs, ctimeNs }) => [ino, mode, size, mtimeNs, ctimeNs].join());
}

/** Returns a time that is later than that of any write before the call, and no later than that of any after. */
export function passClockTick({ spare }: Place, tickNs = 1n) {
  const now = () => {
    fs.writeFileSync(`${spare}-clock`, "");
    return fs.statSync(`${spare}-clock`, { bigint: true }).ctimeNs;
  };
  for (const start = now(); ; Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1)) {
    const tick = now();
    if (tick / tickNs !== start / tickNs) return tick;
  }
}
