import { expect, it } from "vitest";
import { accessesOf } from "./accesses.ts";
import { Pace } from "./join.ts";
import { Processes } from "./processes.ts";
import { logParser } from "./syscall.ts";

const SET_UP = `10 execve("/bin/bwrap", ["bwrap"], 0x1 /* 0 vars */) = 0
11 mkdir("newroot", 0755) = 0
12 execve("/bin/bash", ["bash"], 0x1 /* 0 vars */) = 0`;

function follow(log: string) {
  const parse = logParser();
  const processes = new Processes("/p");
  const seen = [];
  for (const line of `${SET_UP}\n${log}`.split("\n").map(parse)) {
    for (const event of line ? processes.follow(line) : []) {
      for (const { given, uses } of accessesOf(event))
        seen.push(`${event.process.programs} ${uses} ${given}`);
    }
  }
  return { processes, seen: seen.slice(1) };
}

it("follows a child whose lines come before its parent learns its number", () => {
  const { seen } = follow(`12 chdir("sub") = 0
12 vfork( <unfinished ...>
13 chdir("deeper") = 0
13 execve("./tool", ["tool"], 0x1 /* 0 vars */ <unfinished ...>
12 <... vfork resumed>) = 3 /* 13 in strace's PID NS */
13 <... execve resumed>) = 0
13 access("a", R_OK) = 0
12 access("b", R_OK) = 0`);
  expect(seen.slice(2)).toEqual([
    "bash read /p/sub/deeper/./tool",
    "tool probe /p/sub/deeper/a",
    "bash probe /p/sub/b",
  ]);
});

it("gives threads one working folder, and lets one take its leader's place", () => {
  const { seen, processes } =
    follow(`12 clone3({flags=CLONE_FS|CLONE_THREAD} => {parent_tid=[3]}, 88) = 3 /* 13 in strace's PID NS */
13 fchdir(4</q>) = 0
12 unlink("a") = 0
13 execve("/bin/next", ["next"], 0x1 /* 0 vars */ <pid changed to 12 ...>
12 +++ superseded by execve in pid 13 +++
12 <... execve resumed>) = 0`);
  expect(seen[0]).toBe("bash remove /q/a");
  expect(processes.running).toEqual(["next"]);
});

it("takes no file name for a flag, a result or a descriptor", () => {
  const { seen } = follow(
    String.raw`12 openat(3</d\76\303\251>, "O_WRONLY\") = -1 ENOENT 4</x>\n", O_RDONLY) = 4</y>`,
  );
  expect(seen).toEqual(['bash read /d>é/O_WRONLY") = -1 ENOENT 4</x>\n']);
});

it.for([
  ["has only just started", 100, [], false],
  ["is making calls as fast as it can", 2000, [500, 1000, 1500, 2000], false],
  ["makes calls steadily, as a test run does", 4000, [1000, 2000, 3000], false],
  ["has loaded its files and now computes", 2000, [200, 500], true],
] as const)("a command that %s", ([, elapsedMs, bursts, joins]) => {
  const pace = new Pace();
  for (const atMs of bursts) pace.note(atMs, 5000);
  expect(pace.worthJoining(elapsedMs)).toBe(joins);
});

it("passes over a stat of an open descriptor, but not of a file whose name imitates that", () => {
  const parse = logParser();
  expect(parse('12 newfstatat(3</p/a>, "", 0x7ffe, AT_EMPTY_PATH) = 0')).toBeUndefined();
  const { seen } = follow(String.raw`12 newfstatat(3</p>, "\", AT_EMPTY_PATH", 0x7ffe, AT_EMPTY_PATH) = 0`);
  expect(seen).toEqual(['bash stat /p/", AT_EMPTY_PATH']);
});

it("finds the parent of a thread that was gone before it had a number, if the numbers keep in step", () => {
  const other = `12 vfork() = 3 /* 15 in strace's PID NS */
15 execve("/bin/other", ["other"], 0x1 /* 0 vars */) = 0`;
  const lost = (pid: number) => `${pid} access("a", R_OK) = 0\n15 clone({flags=CLONE_THREAD}, 88) = 4`;
  expect(follow(`${other}\n${lost(16)}`).seen.at(-1)).toBe("other probe /p/a");
  const { processes } = follow(`${other}\n${lost(20)}`);
  expect([...processes.strays()].map(({ process }) => process.programs)).toEqual([[]]);
});
