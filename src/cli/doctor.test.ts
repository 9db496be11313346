import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { afterEach, beforeEach, describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { ensureSandboxPrograms } from "../sandbox/setup/install.ts";
import { findProgram, sandboxFolder } from "../sandbox/setup/programs.ts";
import { remedyFor } from "../sandbox/setup/remedies.ts";
import { bubblewrapSeams } from "../sandbox/setup/seams.ts";
import { doctor } from "./doctor.ts";
import { impersonal } from "./doctor-report.ts";

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

async function consult(...args: string[]) {
  const lines: string[] = [];
  for (const stream of ["log", "error"] as const)
    vi.spyOn(console, stream).mockImplementation((line) => lines.push(line));
  return { code: await doctor(args), text: lines.join("\n") };
}

/** A machine with an empty cache folder and only these shell scripts on its PATH. */
function machine(programs: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), "forerun-doctor-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "bin"));
  for (const [name, script] of Object.entries(programs)) {
    writeFileSync(
      join(folder, "bin", name),
      `#!/bin/sh\nPATH='${process.env.PATH}'; cd '${folder}'\n${script}\n`,
    );
    chmodSync(join(folder, "bin", name), 0o755);
  }
  vi.stubEnv("PATH", join(folder, "bin"));
  vi.stubEnv("FORERUN_CACHE_DIR", join(folder, "cache é"));
  vi.stubEnv("FORERUN_SANDBOX", undefined);
  return folder;
}

/** Stands in for micromamba: notes the call and links this machine's programs into the prefix. */
async function installer() {
  const [bwrap, strace] = [await findProgram("bwrap"), await findProgram("strace")];
  return `echo "$*" >> calls; while [ "$1" != --prefix ]; do shift; done
    mkdir -p "$2/bin"; ln -s '${bwrap.path}' '${strace.path}' "$2/bin"`;
}

it("refuses an unknown argument", async () => {
  expect(await consult("--fax")).toMatchObject({
    code: 2,
    text: expect.stringContaining('unknown argument "--fax"'),
  });
});

it.for([
  ["/Users/kim/work/acme plan/secret.txt", "~/…"],
  ["/Users/kim/.nvm/versions/node/v22/bin/node", "~/.nvm/…"],
  ["/Users/kim/Library/Caches/acme", "~/Library/Caches/…"],
  ["/Users/other/notes", "/…"],
  ["/private/var/folders/zz/abc123/T/file", "/private/var/folders/…"],
  ["/System/Volumes/Data/Users/kim/notes", "/…"],
  ["/System/Library/Fonts/Menlo.ttc", "/System/Library/Fonts/Menlo.ttc"],
  ["com.apple.coreservices.launchservicesd", "com.apple.coreservices.launchservicesd"],
  ["looks outside the project: …e plan/secret.txt", "looks outside the project: /…"],
  ["EACCES: permission denied, mkdir '/Volumes/Acme/x'", "EACCES: permission denied, mkdir /Volumes/…"],
  ["remote:192.0.2.7:443", "remote:(an address):443"],
  ["no key for kim@example.com or Kim", "no key for (an address) or (a name)"],
])("--report words %s as %s", ([text = "", worded]) => {
  expect(impersonal(text, "/Users/kim")).toBe(worded);
});

describe.skipIf(process.platform !== "linux")("without a sandbox", () => {
  // With nowhere to keep a clone, its self-test fails at once.
  beforeEach(() => void vi.stubEnv("FORERUN_SCRATCH_DIR", "/dev/null"));

  it("names what is lacking and how to mend it", async () => {
    machine({ bwrap: "echo bubblewrap 0.4.1", micromamba: "" });
    const { code, text } = await consult();
    expect(code).toBe(1);
    expect(text).toContain("read-only commands still run ahead");
    expect(text).toMatch(
      /0\.4\.1 is older than 0\.5[\s\S]*strace is not installed[\s\S]* {2}forerun doctor --fix/,
    );
  });

  it("--fix runs the clone's self-test and prints this system's command, with no micromamba", async () => {
    machine({});
    const { text } = await consult("--fix");
    expect(text).toMatch(/^FAIL +self-test/m);
    expect(text).toContain(remedyFor("bubblewrap is not installed")?.command?.split("\n")[0] ?? "bubblewrap");
    expect(text).not.toContain("micromamba");
  });

  it("reports an install that fails", async () => {
    machine({ micromamba: "echo no such channel >&2; exit 1" });
    const said: string[] = [];
    expect(await ensureSandboxPrograms((line) => said.push(line))).toBe(false);
    expect(said).toContain("The install failed: no such channel");
  });

  it("installs nothing when the sandbox is turned off", async () => {
    const folder = machine({ micromamba: "touch calls" });
    vi.stubEnv("FORERUN_SANDBOX", "off");
    expect(await consult("--fix")).toMatchObject({
      code: 1,
      text: expect.stringContaining("unset FORERUN_SANDBOX"),
    });
    expect(existsSync(join(folder, "calls"))).toBe(false);
  });
});

// The clone's self-test runs 16 commands.
describe.skipIf(!inject("sandbox"))("with the real programs", { timeout: 300_000 }, () => {
  it("passes on the words of a bubblewrap that the kernel refuses", async () => {
    const strace = await findProgram("strace");
    machine({
      bwrap:
        '[ "$1" = --version ] && exec echo 0.11.0; echo "bwrap: setting up uid map: Permission denied" >&2; exit 1',
      strace: `exec '${strace.path}' "$@"`,
    });
    const { code, text } = await consult();
    expect(code).toBe(0);
    expect(text).toMatch(/FAIL +sandbox .*setting up uid map: Permission denied\nok +clone/);
  });

  it("promises only the commands that ran ahead", async () => {
    vi.stubEnv("SHELL", "/bin/bash");
    const folder = mkdtempSync(join(tmpdir(), "forerun-doctor-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, "npm"), "#!/bin/sh\nexit 3\n", { mode: 0o755 });
    vi.stubEnv("PATH", `${folder}:/usr/bin:/bin:${process.env.PATH}`);
    vi.stubEnv("HOME", folder);
    const { text } = await consult();
    expect(text).toMatch(/^Can run ahead: (Python's tests and )?`git commit` in bash\.$/m);
    expect(text).toContain("Will run after Tab: `npm test`.");
  });

  it("--report tests the clone, names no folder of the user's, and does not turn the clone on", async () => {
    const folder = machine({ git: "echo git version 2.1.0" });
    const { code, text } = await consult("--report");
    expect(code).toBe(0);
    expect(text).toMatch(
      /^note +git +2\.1\.0 at \S*…$.*^ok +self-test +no TCP$.*^FAIL +command +`git commit`/ms,
    );
    expect(text).not.toContain(basename(folder));
    expect(existsSync(join(dirname(sandboxFolder()), "self-tests"))).toBe(false);
  });

  it("prefers the system's programs to its own, and uses its own where those fail", async () => {
    const [bwrap, strace] = [await findProgram("bwrap"), await findProgram("strace")];
    const folder = machine({ bwrap: `exec '${bwrap.path}' "$@"`, strace: `exec '${strace.path}' "$@"` });
    mkdirSync(join(sandboxFolder(), "bin"), { recursive: true });
    symlinkSync(bwrap.path, join(sandboxFolder(), "bin/bwrap"));
    expect((await bubblewrapSeams()).bwrap).toBe(join(folder, "bin/bwrap"));
    writeFileSync(join(folder, "bin/bwrap"), '#!/bin/sh\n[ "$1" = --version ] && echo 0.9.0');
    expect((await bubblewrapSeams()).bwrap).toBe(bwrap.path);
  });

  it("--fix installs from conda-forge and then passes the probe", async () => {
    const folder = machine({ micromamba: await installer() });
    expect(await consult("--fix")).toMatchObject({
      code: 0,
      text: expect.stringMatching(/ok +self-test.*ok +sandbox/s),
    });
    expect(readFileSync(join(folder, "calls"), "utf8")).toContain(
      "--override-channels -c conda-forge bubblewrap",
    );
  });

  it("installs once when asked twice at once, and not again", async () => {
    const folder = machine({ micromamba: await installer() });
    const ensure = () => ensureSandboxPrograms(() => {});
    expect([...(await Promise.all([ensure(), ensure()])), await ensure()]).toEqual([true, true, true]);
    expect(readFileSync(join(folder, "calls"), "utf8").trim().split("\n")).toHaveLength(1);
  });
});
