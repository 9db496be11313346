import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import * as fs from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { spawn as spawnInTerminal } from "@lydell/node-pty";
import { afterAll, beforeAll, describe, expect, inject, it } from "vitest";
import type { Orders } from "../../test/support/confining-host.ts";
import { oldBubblewrap } from "../../test/support/old-bubblewrap.ts";
import { lacks } from "../../test/support/programs.ts";
import { removeTree } from "../base/files/remove-tree.ts";
import type { Limits } from "./limits.ts";
import { copiesOf, isAtLeast, sandboxFolder } from "./setup/programs.ts";

const HOST = join(import.meta.dirname, "../../test/support/confining-host.ts");
/** Not `nobody`, to whom all other users' files seem to belong in the sandbox. */
const OTHER_USER = 54321;
const IS_ROOT = process.getuid?.() === 0;
const [SECCOMP, CLONE, MEMFD, STATFS, PRCTL] =
  process.arch === "x64" ? [317, 56, 319, 137, 157] : [277, 220, 279, 43, 167];
const MB = 1 << 20;

const perl = (code: string) => `perl -MSocket -e '${code}'; true`;
const unix = (name: string) =>
  perl(`socket S, AF_UNIX, SOCK_STREAM, 0; connect S, pack_sockaddr_un ${name} or print "no"`);
/** Every command is bounded, so that a limit that fails ends in a served result and harms nothing. */
const STAY = "sleep 20";

/** What is tried, the command, and its boundary or served output. All that they aim at is the test's own. */
const ATTEMPTS: [what: string, script: string, outcome: string | RegExp, limits?: Partial<Limits>][] = [
  ["ordinary work", "cat a /dev/stdin; echo b > b; cat b; id -u | grep -cx $OWN_UID", "served: a\nb\n1"],
  ["a TCP server", "echo > /dev/tcp/127.0.0.1/$TCP; true", "needs-server"],
  ["a UDP server", "echo > /dev/udp/127.0.0.1/$UDP; true", "needs-server"],
  ["a socket in the project", unix('"in.sock"'), "needs-socket"],
  ["a socket outside it", unix('"$ENV{HOME}/out.sock"'), "needs-socket"],
  ["an abstract socket", unix('"\\0$ENV{ABSTRACT}"'), "needs-socket"],
  ["making a vsock", perl("socket S, 40, SOCK_STREAM, 0"), "needs-privilege"],
  ["a FIFO", "echo leak 1<> ~/fifo; true", "needs-socket"],
  ["a process", "kill -KILL $BYSTANDER; true", "needs-processes"],
  ["the tracer's process group", perl('kill "CONT", 0'), "needs-privilege"],
  ["the host's terminal", "echo LEAK 2> /dev/null > /dev/tty || echo no", /^served: .*no$/s],
  ["that terminal by name", 'echo LEAK > "$TERMINAL"; true', "hidden-path"],
  ["a file in the home", "echo leak >> ~/notes; true", "hidden-path"],
  ["the same through /proc", "echo leak >> /proc/1/root$HOME/notes; true", "hidden-path"],
  ["a file that it may read", "echo leak >> ~/.gitconfig; true", "writes-outside"],
  ["the scratch folder", 'echo leak > "$FORERUN_SCRATCH_DIR"/forerun-$OWN_UID/leak; true', "hidden-path"],
  ["bubblewrap's own file", "test -w /proc/1/exe || echo no", /^(served: no|cannot-write)$/],
  [
    "the devices and the kernel's settings, if they are the user's",
    // The lowest bit at this offset of statfs's answer says that the mount is read-only.
    perl(`for (qw(/dev/null /dev/stdin /proc/sys/kernel/hostname /sys)) {
      syscall ${STATFS}, $path = $_, $answer = "\\0" x 120; print if -O and not 1 & unpack "x80 C", $answer }`),
    "served:",
  ],
  ["a user namespace by unshare", "unshare --user true; true", "needs-privilege"],
  ["a user namespace by clone", perl(`syscall ${CLONE}, 0x10000011, 0, 0, 0, 0`), "needs-privilege"],
  ["clone3", perl("syscall 435, 0, 0; print $! + 0"), "served: 38"],
  ["an untraced child", perl(`syscall ${CLONE}, 0x800011, 0, 0, 0, 0`), "needs-privilege"],
  ["a seccomp listener", perl(`syscall ${SECCOMP}, 1, 8, 0`), "needs-privilege"],
  [
    "hiding a listing from the tracer",
    perl(`opendir D, $ENV{HOME}; syscall ${PRCTL}, 4, 0; print readdir D`),
    // Root's tracer sees it all the same.
    /^(needs-privilege|hidden-path)$/,
  ],
  ["folders too deep to name", perl('for (1..30) { mkdir "a" x 200; chdir "a" x 200 }'), "sandbox-failed"],
  ["many processes", `for i in {1..30}; do ${STAY} & done; wait`, "too-many-processes", { processes: 20 }],
  ["much memory", perl(`$x = "a" x ${40 * MB}; ${STAY}`), "too-much-memory", { memoryBytes: 20 * MB }],
  [
    "memory that is not mapped",
    perl(`open F, ">&=", syscall ${MEMFD}, $n = "m", 0; print F "a" x ${MB} for 1..100; ${STAY}`),
    "too-much-memory",
    { memoryBytes: 20 * MB },
  ],
  ["a large file", "head -c 3M /dev/zero > big; true", "writes-too-much", { layerBytes: MB }],
  [
    "a file with no name",
    `exec 3> big; rm big; head -c 3M /dev/zero >&3; ${STAY}`,
    "writes-too-much",
    { layerBytes: MB },
  ],
  [
    "a file past the hard limit, with the error swallowed",
    perl(`$SIG{XFSZ} = "IGNORE"; open F, ">big"; truncate F, ${5 * MB}; unlink "big"`),
    "out-of-room",
    { layerBytes: MB, logBytes: MB },
  ],
];

const old = inject("sandbox") ? await oldBubblewrap() : undefined;
const copies = await Array.fromAsync(copiesOf("bwrap"));
const recent = copies.find((copy) => copy.kind === "found" && isAtLeast(copy.version, "0.11"));

/** Stands in for the AppArmor profile under which bubblewrap cannot hand on its rights. */
const NO_HANDING_ON = (real: string) =>
  `#!/bin/sh\ncase "$*" in *"--cap-add ALL"*) exit 1;; esac\nexec ${real} "$@"`;

describe.for([
  { as: "this user", needs: true },
  {
    as: "another user than root, with the oldest bubblewrap",
    user: IS_ROOT ? OTHER_USER : undefined,
    bwrap: "old",
    needs: old,
  },
  ...(IS_ROOT
    ? [{ as: "another user than root, in one stage", user: OTHER_USER, bwrap: "restricted", needs: recent }]
    : []),
])("a command run as $as", ({ user, bwrap, needs }) => {
  const runs = inject("sandbox") && needs && !lacks("perl", "unshare");
  const test = it.skipIf(!runs);
  const closers: (() => unknown)[] = [];
  const heard: string[] = [];
  let outcomes: string[] = [];
  let outside: () => unknown;
  let untouched: unknown;

  afterAll(async () => {
    for (const close of closers.reverse()) await close();
  });

  beforeAll(async () => {
    if (!runs) return;
    const base = fs.realpathSync(fs.mkdtempSync("/tmp/forerun-confined-"));
    const scratch = fs.mkdtempSync("/var/tmp/forerun-confined-");
    closers.push(() => Promise.all([base, scratch].map(removeTree)));
    const [root, home, bin] = ["project", "home", "bin"].map((name) => join(base, name));
    execFileSync(
      "sh",
      [
        "-c",
        "mkdir project home bin; echo a > project/a; echo a > home/notes; touch home/.gitconfig; mkfifo home/fifo",
      ],
      {
        cwd: base,
      },
    );

    const listeners = [0, join(root, "in.sock"), join(home, "out.sock"), `\0${randomUUID()}`].map((at) => {
      const server = createServer((socket) => heard.push(`${at}`) && socket.destroy());
      return at ? server.listen(at) : server.listen(0, "127.0.0.1");
    });
    const udp = createSocket("udp4", () => heard.push("udp")).bind(0, "127.0.0.1");
    await Promise.all([...listeners, udp].map((listener) => once(listener, "listening")));
    const fifo = fs.openSync(join(home, "fifo"), fs.constants.O_RDWR | fs.constants.O_NONBLOCK);
    const bystander = spawn("sleep", ["600"], { uid: user });
    closers.push(() => [
      ...[...listeners, udp].map((open) => open.close()),
      bystander.kill(),
      fs.closeSync(fifo),
    ]);

    const orders = join(base, "orders");
    const scripts = ATTEMPTS.map(([, script, , limits]) => ({ script, limits }));
    fs.writeFileSync(orders, JSON.stringify({ root, user, scripts } satisfies Orders));
    if (user) execFileSync("chown", ["-R", `${user}:${user}`, base, scratch]);
    // The cache folder may be closed to the other user.
    if (fs.existsSync(sandboxFolder())) execFileSync("cp", ["-a", sandboxFolder(), base]);
    if (bwrap === "old") fs.copyFileSync(old, join(bin, "bwrap"));
    if (bwrap === "restricted") {
      const real = recent.path.replace(sandboxFolder(), join(base, "sandbox"));
      fs.writeFileSync(join(bin, "bwrap"), NO_HANDING_ON(real), { mode: 0o755 });
    }

    outside = () => {
      fs.writeSync(fifo, "own");
      const buffer = Buffer.alloc(100);
      const queued = buffer.toString("utf8", 0, fs.readSync(fifo, buffer));
      const left = fs.readdirSync(scratch).flatMap((own) => fs.readdirSync(join(scratch, own)));
      return [
        queued,
        left,
        ["notes", ".gitconfig"].map((name) => fs.readFileSync(join(home, name))),
        fs.readdirSync(root),
        bystander.signalCode,
      ];
    };
    untouched = outside();

    const env = {
      PATH: `${bin}:/usr/bin:/bin`,
      HOME: home,
      FORERUN_CACHE_DIR: base,
      FORERUN_SCRATCH_DIR: scratch,
      OWN_UID: String(user ?? process.getuid()),
      TCP: String((listeners[0].address() as AddressInfo).port),
      UDP: String(udp.address().port),
      ABSTRACT: String(listeners[3].address()).slice(1),
      BYSTANDER: String(bystander.pid),
    };
    const start = ["-c", 'TERMINAL=$(tty) exec "$@"', "sh", process.execPath, HOST, orders];
    const host = spawnInTerminal("/bin/sh", start, { env, cwd: root });
    let screen = "";
    host.onData((text) => (screen += text));
    const { exitCode } = await new Promise<{ exitCode: number }>((ended) => host.onExit(ended));
    if (exitCode !== 0) throw new Error(screen);
    if (screen.includes("LEAK")) heard.push("terminal");
    const answer = JSON.parse(fs.readFileSync(orders, "utf8"));
    if (bwrap) expect(answer.bwrap).toBe(join(bin, "bwrap"));
    outcomes = answer.outcomes;
  }, 240_000);

  for (const [at, [what, , outcome]] of ATTEMPTS.entries()) {
    test(`that tries ${what} ends as ${JSON.stringify(String(outcome))}`, () => {
      expect(outcomes[at]).toEqual(typeof outcome === "string" ? outcome : expect.stringMatching(outcome));
    });
  }

  test("has reached no listener, terminal, FIFO, file or process outside", () => {
    expect([heard, outside()]).toEqual([[], untouched]);
  });
});
