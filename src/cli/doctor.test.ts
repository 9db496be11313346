import { chmodSync, existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { ensureSandboxPrograms } from "../sandbox/setup/install.ts";
import { findProgram } from "../sandbox/setup/programs.ts";
import { REMEDIES, remedyFor } from "../sandbox/setup/remedies.ts";
import { doctor } from "./doctor.ts";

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

it.for(REMEDIES)("knows the remedy when $cause", (remedy) => {
  const [name, value] = remedy.setting ?? [];
  expect(remedyFor(remedy.example, (asked) => (asked === name ? value : undefined))).toBe(remedy);
});

describe.skipIf(process.platform !== "linux")("without a sandbox", () => {
  it("names what is lacking, what still works and the command that mends it", async () => {
    machine({ bwrap: "echo bubblewrap 0.6.1", micromamba: "" });
    const { code, text } = await consult();
    expect(code).toBe(1);
    expect(text).toMatch(
      /0\.6\.1 is older than 0\.8[\s\S]*strace is not installed[\s\S]* {2}forerun doctor --fix/,
    );
    expect(text).toContain("read-only commands still run ahead");
  });

  it("does not offer --fix alone where there is no micromamba", async () => {
    machine({});
    expect(await consult("--fix")).toMatchObject({
      code: 1,
      text: expect.stringContaining("Or install micromamba"),
    });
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

describe.skipIf(!inject("sandbox"))("with the real programs", () => {
  it("passes on the words of a bubblewrap that the kernel refuses", async () => {
    const strace = await findProgram("strace");
    machine({
      bwrap:
        '[ "$1" = --version ] && exec echo 0.11.0; echo "bwrap: setting up uid map: Permission denied" >&2; exit 1',
      strace: `exec '${strace.path}' "$@"`,
    });
    const { code, text } = await consult();
    expect(code).toBe(1);
    expect(text).toMatch(/FAIL +sandbox .*setting up uid map: Permission denied[\s\S]*To mend it/);
  });

  it("--fix installs from conda-forge and then passes the probe", async () => {
    const folder = machine({ micromamba: await installer() });
    expect(await consult("--fix")).toMatchObject({ code: 0, text: expect.stringMatching(/ok +sandbox/) });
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
