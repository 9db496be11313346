import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import type { SandboxStatus } from "../sandbox.ts";
import { firstStartLine, sandboxLine } from "./first-start.ts";
import type { Machine } from "./machine.ts";
import { PERMITTED_BWRAP } from "./programs.ts";
import { remedyFor } from "./remedies.ts";

const MISSING = "bubblewrap is not installed";
const REFUSED = "bwrap: setting up uid map: Permission denied";
const APPARMOR = { "kernel.apparmor_restrict_unprivileged_userns": "1" };

function machine(traits: Partial<Machine> = {}, settings: Record<string, string> = {}): Machine {
  const plain = {
    family: ["debian"],
    isRoot: false,
    group: 1000,
    isFilteredContainer: false,
    hasSystemBwrap: true,
    hasBwrapProfile: false,
  };
  return { ...plain, setting: (name) => settings[name], ...traits };
}

it.for([
  [{ family: ["linuxmint", "ubuntu", "debian"] }, "sudo apt install bubblewrap strace"],
  [{ family: ["rocky", "rhel", "fedora"] }, "sudo dnf install bubblewrap strace"],
  [{ family: ["manjaro", "arch"] }, "sudo pacman -S --needed bubblewrap strace"],
  [{ isRoot: true }, "apt update && apt install bubblewrap strace"],
  [{ family: ["nixos"] }, undefined],
] as const)("on %j the programs come from %s", ([traits, command]) => {
  expect(remedyFor(MISSING, machine(traits))?.command).toBe(command);
});

describe("under AppArmor's restriction", () => {
  it("the profile is for a copy that only root can write and one group can run", () => {
    const { command } = remedyFor(REFUSED, machine({}, APPARMOR));
    expect(command).toContain(`install -D -o root -g 1000 -m 750 /usr/bin/bwrap ${PERMITTED_BWRAP}`);
    expect(command.match(/(?<=profile forerun-bwrap )\S+/g)).toEqual([PERMITTED_BWRAP]);
  });

  it.for([MISSING, REFUSED])(
    "without the system's bubblewrap, one command installs it and permits it if need be: %s",
    (reason) => {
      const command = (hasBwrapProfile: boolean) =>
        remedyFor(reason, machine({ hasSystemBwrap: false, hasBwrapProfile }, APPARMOR)).command;
      expect(command(false)).toMatch(/^sudo apt install .* &&\n.*apparmor_parser/s);
      expect(command(true)).toBe("sudo apt install bubblewrap strace");
    },
  );
});

it.for([
  [{ isFilteredContainer: true }, {}, REFUSED],
  [{}, { "user.max_user_namespaces": "0" }, "Creating new namespace failed"],
  [{}, { "kernel.unprivileged_userns_clone": "0" }, "No permissions to create a new namespace"],
  [{}, { "kernel.yama.ptrace_scope": "3" }, "ptrace(PTRACE_TRACEME, ...): Operation not permitted"],
] as const)(
  "a protection of the whole system is named and left alone: %j %j",
  ([traits, settings, refusal]) => {
    for (const reason of [MISSING, refusal])
      expect(remedyFor(reason, machine(traits, settings))).toEqual({
        cause: expect.stringMatching(/^this /),
      });
  },
);

it("a limit on namespaces that has been reached is named, also under AppArmor", () => {
  const reason = "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded";
  expect(remedyFor(reason, machine({}, APPARMOR))).toEqual({
    cause: "this system allows no more namespaces",
  });
});

it("a scratch folder that cannot hold layers is moved", () => {
  const reason = "/usr: wrong fs type, bad option, bad superblock on overlay";
  expect(remedyFor(reason, machine()).command).toContain("FORERUN_SCRATCH_DIR");
});

describe.skipIf(process.platform !== "linux")("the line on first start", () => {
  const ready = { kind: "ready", isolator: "bubblewrap" } as SandboxStatus;

  it.for([
    [ready, /in bubblewrap\.$/],
    [
      { ...ready, isolator: "clone", missed: MISSING },
      /in a clone .*run again.* sudo apt install bubblewrap strace$/,
    ],
    [{ kind: "unavailable", reason: MISSING }, /cannot run ahead .* sudo apt install bubblewrap strace$/],
    [{ kind: "unavailable", reason: "it broke" }, /cannot run ahead .* forerun doctor$/],
  ] as const)("for %j", ([status, line]) => {
    expect(sandboxLine(status as SandboxStatus, machine())).toMatch(line);
  });

  it("leaves a command of several lines to the doctor", () => {
    expect(sandboxLine({ kind: "unavailable", reason: REFUSED }, machine({}, APPARMOR))).toMatch(
      /^.*forerun doctor$/,
    );
  });

  it("is said once, and not to a user who turned the sandbox off", async () => {
    const state = mkdtempSync(join(tmpdir(), "forerun-state-"));
    vi.stubEnv("FORERUN_STATE_DIR", state);
    onTestFinished(() => void [vi.unstubAllEnvs(), rmSync(state, { recursive: true })]);
    const open = async () => ready;
    expect([await firstStartLine(open), await firstStartLine(open)]).toEqual([sandboxLine(ready), undefined]);
    expect(sandboxLine({ kind: "unavailable", reason: "FORERUN_SANDBOX is off" })).toBeUndefined();
  });
});
