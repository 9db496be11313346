import { existsSync } from "node:fs";
import { textOf } from "../text-of.ts";
import { SYSTEM_BWRAP } from "./programs.ts";

/** What a remedy needs to know of the system. */
export interface Machine {
  /** The distribution's name and those that it is like, from os-release. */
  family: readonly string[];
  isRoot: boolean;
  group: number;
  /** Docker's and Podman's default filter refuses namespaces. */
  isFilteredContainer: boolean;
  /** False where the only bubblewrap is another, such as the one that `doctor --fix` fetches. */
  hasSystemBwrap: boolean;
  /** Whether AppArmor has Ubuntu's own profile for bubblewrap, as it does since 25.04. */
  hasBwrapProfile: boolean;
  /** A kernel setting, by its name for `sysctl`. */
  setting(name: string): string | undefined;
}

export function thisMachine(): Machine {
  const release = textOf("/etc/os-release") || textOf("/usr/lib/os-release");
  return {
    family: (release.match(/(?<=^ID(_LIKE)?=).*/gm) ?? []).flatMap((names) => names.match(/[\w-]+/g) ?? []),
    isRoot: process.getuid?.() === 0,
    group: process.getgid?.() ?? 0,
    isFilteredContainer:
      ["/.dockerenv", "/run/.containerenv"].some(existsSync) &&
      /^Seccomp:\s+2/m.test(textOf("/proc/self/status")),
    hasSystemBwrap: existsSync(SYSTEM_BWRAP),
    hasBwrapProfile: existsSync("/etc/apparmor.d/bwrap-userns-restrict"),
    setting: (name) => textOf(`/proc/sys/${name.replaceAll(".", "/")}`).trim(),
  };
}
