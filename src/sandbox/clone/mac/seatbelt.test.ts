// macOS's side of the clone, as far as another system can show it. A script stands in for `sandbox-exec`.
import { appendFileSync, closeSync, openSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { lacks } from "../../../../test/support/programs.ts";
import { cloneWorkshop, processesWith, workshop } from "../../../../test/support/sandbox.ts";
import { type Answer, answerOf } from "../../../../test/support/seatbelt.ts";
import { Locks } from "../../../base/files/locks.ts";
import { deniedCheck } from "../../../policy/denied.ts";
import { sharesBytes } from "../copy.ts";
import { Mirror } from "../mirror.ts";
import { cloneSandbox } from "../open.ts";
import { denialsIn } from "./denials.ts";
import { profileOf } from "./profile.ts";
import { privilegedPrograms, seatbelt } from "./seatbelt.ts";

const RUNS_IT = 'while [ "$1" != -p ]; do shift; done; shift 2; exec "$@"';
const { platform } = process;
const pretend = (value: string) => void Object.defineProperty(process, "platform", { value });
afterEach(() => {
  pretend(platform);
  vi.restoreAllMocks();
});

async function mac(setUp = "", standIn = RUNS_IT) {
  const { base } = await workshop("", { sandbox: cloneSandbox({ confiner: seatbelt() }) });
  const program = join(base, "sandbox-exec");
  writeFileSync(program, `#!/bin/sh\nprintf '%s\\0' "$PWD" "$TMPDIR" "$@" > "$0.given"\n${standIn}\n`, {
    mode: 0o755,
  });
  const made = await cloneWorkshop({ confiner: seatbelt(program) }, setUp);
  const given = () => {
    const [clone = "", temporary = "", ...args] = readFileSync(`${program}.given`, "utf8").split("\0");
    const answer = (operation: string, target: string, by?: string) =>
      answerOf(args, { operation, target, program: by });
    return { clone, temporary, answer };
  };
  return { ...made, given };
}

describe("Seatbelt's profile", () => {
  it("shows only the clone and the toolchain, and stops a command wherever a denial could change its result", async () => {
    const { run, root, home, given } = await mac("mkdir in; touch a in/.env ../other ~/notes ~/.gitconfig");
    await run("true", { denied: deniedCheck(root) });
    const { clone, temporary, answer } = given();
    const expected: [Answer, operation: string, target: string, program?: string][] = [
      ["allowed", "file-read-data", `${clone}/a`],
      ["allowed", "file-write-create", `${clone}/new`],
      ["allowed", "file-write-create", `${temporary}/zsh123`],
      ["allowed", "network-bind", `${temporary}/socket`],
      ["allowed", "file-read-data", `${home}/.gitconfig`],
      ["allowed", "process-exec", process.execPath],
      ["allowed", "process-exec", "/Applications/Xcode.app/Contents/Developer/usr/bin/git"],
      ["allowed", "file-read-data", "/Users/someone/Library/Application Support/vitest/.vitest-secret-token"],
      ["allowed", "file-read-data", "/"],
      ["allowed", "file-read-metadata", "/etc"],
      ["allowed", "file-read-metadata", "/private/var/db/any"],
      ["stops", "file-read-metadata", "/private/var/folders/zz/any"],
      ["stops", "file-read-metadata", "/System/Volumes/Data/Users/someone"],
      ["allowed", "file-write-data", "/dev/null"],
      ["allowed", "file-read-metadata", dirname(clone)],
      [
        "allowed",
        "file-read-data",
        dirname(clone),
        `${clone}/node_modules/@esbuild/darwin-arm64/bin/esbuild`,
      ],
      ["allowed", "signal", "same-sandbox"],
      ["fails", "mach-lookup", "com.apple.coreservices.launchservicesd"],
      ["fails", "mach-lookup", "com.apple.SystemConfiguration.configd"],
      ["fails", "mach-lookup", "com.apple.SystemConfiguration.DNSConfiguration"],
      ["fails", "file-write-create", `${home}/Library/Caches/com.apple.python/a.pyc`],
      ["fails", "file-write-create", `${home}/Library/Caches/go-build/00/entry`],
      ["fails", "file-write-data", "/Users/someone/Library/Application Support/go/telemetry/local/count"],
      ["fails", "file-write-data", "/private/var/tmp"],
      ["fails", "file-read-data", "/Users/someone/Library/Preferences/mail.plist"],
      ["fails", "sysctl-read", "kern.procargs2"],
      ["fails", "process-info-pidinfo", "others"],
      ["fails", "iokit-open", "IOHIDLibUserClient"],
      ["stops", "file-read-data", `${root}/a`],
      ["stops", "file-read-metadata", root],
      ["stops", "file-read-data", `${clone}/in/.env`],
      ["stops", "file-write-unlink", `${clone}/in`],
      ["stops", "file-read-data", dirname(clone)],
      ["stops", "file-read-metadata", `${dirname(clone)}/other`],
      ["stops", "file-read-metadata", `${home}/notes`],
      ["stops", "file-read-data", `${home}/notes`, `${clone}/esbuild`],
      ["stops", "file-read-data", "/System/Volumes/Data/Users/someone/notes"],
      ["stops", "file-read-data", "/Library/Keychains/System.keychain"],
      ["stops", "file-read-data", "/dev/ttys001"],
      ["stops", "file-write-data", `${home}/.gitconfig`],
      ["stops", "file-link", `${home}/.gitconfig`],
      ["stops", "file-write-create", "/private/tmp/file"],
      ["stops", "network-outbound", "localhost:80"],
      ["stops", "network-outbound", "/private/var/run/mDNSResponder"],
      ["stops", "mach-lookup", "com.apple.SecurityServer"],
      ["stops", "signal", "others"],
      ["stops", "lsopen", ""],
      ["stops", "syscall-unix", "SYS_setsid"],
    ];
    expect(expected.map(([, ...attempt]) => [answer(...attempt), ...attempt])).toEqual(expected);
  });

  it("takes paths only as parameters, and stops at a set-uid program", async () => {
    const { root } = await mac("touch ps ls; chmod u+s ps");
    const odd = '/p") (allow default';
    const none = { writable: [], ways: [], closed: [], unlisted: [], quiet: [], caches: [] };
    const args = profileOf({ ...none, open: [root], hidden: [odd] }, privilegedPrograms([root]));
    expect(args.at(-1)).not.toContain(odd);
    const answers = ["ps", "ls"].map((name) =>
      answerOf(args, { operation: "process-exec", target: join(root, name) }),
    );
    expect(answers).toEqual(["stops", "allowed"]);
    // A rule for an empty list would have had no filter.
    expect(answerOf(args, { operation: "file-write-data", target: "/w" })).toBe("stops");
  });
});

describe("a command under Seatbelt", () => {
  it("is refused once one of its processes has been stopped", async () => {
    const { run } = await mac();
    await expect(run({ argv: ["sh", "-c", "sh -c 'kill -STOP $$' 2>/dev/null & true"] })).rejects.toThrow(
      "needs more than a clone allows",
    );
  });

  it("runs live if it names a file in a neighbour of the project, which it would find missing", async () => {
    const { run } = await mac("git init -q; mkdir ../draft app lib; touch ../draft/page lib/page");
    await expect(run("rm -f ../draft/page")).rejects.toThrow("looks outside the project: ../draft/page");
    await expect(run("cd app && rm -f ../../draft/page")).rejects.toThrow("looks outside the project");
    expect((await run({ script: "rm -f ../lib/page", cwd: "app" })).changes).toHaveLength(1);
  });

  it.for([
    ['echo "sandbox-exec: sandbox_apply: Operation not permitted" >&2; exit 71', "Seatbelt did not start it"],
    ['echo "sh: /bin/ps: Operation not permitted" >&2; exit 0', "needs more than a clone allows"],
  ])("is neither served nor shown after `%s`", async ([standIn, reason]) => {
    const { run } = await mac("", standIn);
    await expect(run("true", { wantsTrial: () => true })).rejects.toThrow(reason);
  });

  it.skipIf(platform !== "linux" || lacks("lsof"))(
    "loses a process that has left its group and shows no environment",
    async () => {
      const { run } = await mac();
      const seconds = `30.${process.pid}`;
      const argv = ["sh", "-c", `env -i setsid sleep ${seconds} >/dev/null 2>&1 & sleep 0.1`];
      await expect(run({ argv })).rejects.toThrow("leaves a process running: sleep");
      await expect.poll(() => processesWith(`sleep\0${seconds}`), { timeout: 10_000 }).toEqual([]);
    },
  );

  it.skipIf(platform !== "linux" || lacks("strace"))(
    "finds `localhost` from Node without asking the system",
    async () => {
      const code = `util.promisify(dns.lookup)("localhost").then(() => dns.promises.lookup("localhost", { family: 4 })).then(console.log)`;
      const argv = ["strace", "-f", "-e", "trace=openat", "-e", "signal=none", "node", "-e", code];
      const { run, live } = await mac();
      expect(live(`${argv.slice(0, -1).join(" ")} '${code}' 2>&1`)).toContain("/etc/hosts");
      const { text } = await run({
        argv: ["sh", "-c", '"$@" 2>&1 | grep -e /etc/hosts -e family:', "sh", ...argv],
      });
      expect(text).toMatch(/^[^\n]*\{ address: '127.0.0.1', family: 4 \}\n$/);
    },
  );

  it.skipIf(lacks("perl"))("has no child that it did not start", async () => {
    const { run } = await mac();
    expect((await run({ argv: ["perl", "-MPOSIX", "-e", "print waitpid(-1, WNOHANG)"] })).text).toBe("-1");
  });

  it("gets a copy of xcrun's cache, and leaves the user's alone", async () => {
    const { run, env, base, live } = await mac("echo paths > ../xcrun_db");
    env.xcrun_db = join(base, "xcrun_db");
    expect((await run({ argv: ["sh", "-c", 'cat "$xcrun_db"; echo more >> "$xcrun_db"'] })).text).toBe(
      "paths\n",
    );
    expect(live("cat ../xcrun_db")).toBe("paths\n");
  });

  it.skipIf(lacks("lsof"))(
    "runs and is applied beside a file that is open for writing, which it may not use",
    async () => {
      const { run, root, given, live } = await mac("touch a .a.swp");
      const files = [openSync(join(root, ".a.swp"), "a"), openSync(join(root, "a"), "r")];
      onTestFinished(() => files.forEach(closeSync));
      pretend("darwin");
      const locks = Locks.read();
      pretend(platform);
      vi.spyOn(Locks, "read").mockReturnValue(locks);
      const step = await run("rm a");
      const { clone, answer } = given();
      expect([".a.swp", "a"].map((name) => answer("file-read-metadata", `${clone}/${name}`))).toEqual([
        "stops",
        "allowed",
      ]);
      appendFileSync(join(root, ".a.swp"), "typed");
      expect(await step.apply()).toEqual({ kind: "applied" });
      expect(live("ls -A")).toBe(".a.swp\n");
    },
  );
});

it.skipIf(lacks("zsh"))("keeps zsh's here-documents in the clone's temporary folder", async () => {
  const { run } = await cloneWorkshop("untraced");
  expect((await run({ script: "cat <<'EOF'\ntext\nEOF", shell: "zsh" })).text).toBe("text\n");
});

it.runIf(platform === "linux")("counts on shared bytes only within one volume", () => {
  const mirrorOf = (tree: string) => new Mirror("/", [tree], "", "");
  pretend("darwin");
  expect(["/", "/proc"].map((tree) => sharesBytes(mirrorOf(tree)))).toEqual([true, false]);
});

it("reads denials from the system's log", () => {
  const log = `2026-08-10 20:05:29.963 E  kernel[0:8a8de2] (Sandbox) Sandbox: bash(80139) deny(1) forbidden-exec-sugid
forerun-clone
2026-08-10 20:05:30.001 E  kernel[0:8a8de2] (Sandbox) 2 duplicate reports for Sandbox: npm test(7) deny(1) file-read-data /a b`;
  expect(denialsIn(log)).toEqual([
    { program: "bash", operation: "forbidden-exec-sugid", target: "" },
    { program: "npm test", operation: "file-read-data", target: "/a b" },
  ]);
});
