import { readFileSync } from "node:fs";

interface Remedy {
  cause: string;
  /** What a failed probe says in this case. */
  symptom: RegExp;
  example: string;
  /** A kernel setting and the value that confirms the cause. */
  setting?: [name: string, value: string];
  mend(bwrap: string): string;
}

const NO_NAMESPACE = /namespace|uid map|RTM_NEWADDR/i;

/** Why the probe fails although both programs are there. The first row that fits counts. */
export const REMEDIES: readonly Remedy[] = [
  {
    cause: "AppArmor keeps bubblewrap from making a user namespace",
    symptom: NO_NAMESPACE,
    example: "loopback: Failed RTM_NEWADDR: Operation not permitted",
    setting: ["kernel.apparmor_restrict_unprivileged_userns", "1"],
    mend: (bwrap) => {
      const profile = `abi <abi/4.0>, profile forerun-bwrap ${JSON.stringify(bwrap)} flags=(unconfined) { userns, }`;
      const file = "/etc/apparmor.d/forerun-bwrap";
      return `echo '${profile.replaceAll("'", "'\\''")}' | sudo tee ${file} && sudo apparmor_parser -r ${file}`;
    },
  },
  {
    cause: "user namespaces are turned off",
    symptom: NO_NAMESPACE,
    example: "No permissions to create a new namespace",
    setting: ["kernel.unprivileged_userns_clone", "0"],
    mend: () => "sudo sysctl kernel.unprivileged_userns_clone=1",
  },
  {
    cause: "no user namespaces are allowed",
    symptom: NO_NAMESPACE,
    example:
      "Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)",
    setting: ["user.max_user_namespaces", "0"],
    mend: () => "sudo sysctl user.max_user_namespaces=15000",
  },
  {
    cause: "the kernel lets no ordinary user trace a program",
    symptom: /ptrace/i,
    example: "ptrace(PTRACE_TRACEME, ...): Operation not permitted",
    setting: ["kernel.yama.ptrace_scope", "2"],
    mend: () => "sudo sysctl kernel.yama.ptrace_scope=1",
  },
  {
    cause: "the scratch folder cannot hold an overlay's layers, or the kernel is older than 5.11",
    symptom: /overlay|own folder/i,
    example: "Can't make overlay mount on /newroot/tmp with options upperdir=...: Invalid argument",
    mend: () => "export FORERUN_SCRATCH_DIR=/dev/shm   # or a folder on ext4, XFS or Btrfs",
  },
  {
    cause: "this looks like a container that forbids namespaces or tracing",
    symptom: /namespace|uid map|ptrace|mount proc/i,
    example: "Can't mount proc on /newroot/proc: Operation not permitted",
    mend: () =>
      "docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined -v /var/tmp IMAGE",
  },
];

export function remedyFor(
  reason: string,
  read: (setting: string) => string | undefined = sysctl,
): Remedy | undefined {
  return REMEDIES.find(
    ({ symptom, setting }) => symptom.test(reason) && (!setting || read(setting[0]) === setting[1]),
  );
}

function sysctl(name: string): string | undefined {
  try {
    return readFileSync(`/proc/sys/${name.replaceAll(".", "/")}`, "utf8").trim();
  } catch {
    return undefined;
  }
}
