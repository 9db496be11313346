import { type Machine, thisMachine } from "./machine.ts";
import { PERMITTED_BWRAP, SYSTEM_BWRAP } from "./programs.ts";

export interface Remedy {
  cause: string;
  /** Undefined where the only cure would weaken the whole system, or none is known. */
  command?: string;
  /** What the user should know before running the command. */
  note?: string;
}

interface Rule {
  /** What the failure to open the sandbox says in this case. */
  symptom: RegExp;
  /** What confirms the cause. */
  applies?(machine: Machine): boolean;
  remedy(machine: Machine, reason: string): Remedy;
}

const MISSING = /is not installed/;
const REFUSED = /namespace|uid map|RTM_NEWADDR|permission|not permitted|superuser/i;
const MISSING_OR_REFUSED = new RegExp(`${MISSING.source}|${REFUSED.source}`, "i");
const RESTRICTED = "AppArmor keeps bubblewrap from using a user namespace";

/** How each family of distributions installs a package. */
const INSTALLERS: Readonly<Record<string, string>> = {
  debian: "apt install",
  ubuntu: "apt install",
  fedora: "dnf install",
  rhel: "dnf install",
  arch: "pacman -S --needed",
  suse: "zypper install",
  alpine: "apk add",
  void: "xbps-install",
};

/** Why bubblewrap cannot be used. The first row that fits counts, so what no install can mend comes first. */
const RULES: readonly Rule[] = [
  {
    symptom: MISSING_OR_REFUSED,
    applies: ({ isFilteredContainer }) => isFilteredContainer,
    remedy: () => ({ cause: "this container forbids namespaces" }),
  },
  {
    symptom: MISSING_OR_REFUSED,
    applies: ({ setting, isRoot }) =>
      setting("user.max_user_namespaces") === "0" ||
      (!isRoot && setting("kernel.unprivileged_userns_clone") === "0"),
    remedy: () => ({ cause: "this system has turned user namespaces off" }),
  },
  {
    // The limit that has been reached may be that of an outer namespace, which cannot be read from here.
    symptom: /max_\S+_namespaces exceeded/,
    remedy: () => ({ cause: "this system allows no more namespaces" }),
  },
  {
    symptom: /is not installed|ptrace/i,
    applies: ({ setting }) => setting("kernel.yama.ptrace_scope") === "3",
    remedy: () => ({ cause: "this system has turned tracing off" }),
  },
  { symptom: MISSING, remedy: installBwrap },
  {
    symptom: REFUSED,
    applies: isRestricted,
    remedy: (machine) => (machine.hasSystemBwrap ? permitBwrap(machine) : installBwrap(machine, RESTRICTED)),
  },
  {
    symptom: /overlay|wrong fs type|own folder/i,
    remedy: () => ({
      cause: "the scratch folder cannot hold an overlay's layers, or the kernel is older than 5.11",
      command: "export FORERUN_SCRATCH_DIR=/dev/shm",
      note: "A folder on ext4, XFS or Btrfs does as well, and takes no memory.",
    }),
  },
];

export function remedyFor(reason: string, machine: Machine = thisMachine()): Remedy | undefined {
  const rule = RULES.find(({ symptom, applies }) => symptom.test(reason) && (applies?.(machine) ?? true));
  return rule?.remedy(machine, reason);
}

function isRestricted({ setting, isRoot }: Machine): boolean {
  return !isRoot && setting("kernel.apparmor_restrict_unprivileged_userns") === "1";
}

function installBwrap(machine: Machine, cause: string): Remedy {
  const install = installCommand(machine, cause);
  const needsProfile = install && isRestricted(machine) && !machine.hasBwrapProfile;
  const permit = needsProfile ? permitBwrap(machine) : undefined;
  return { cause, command: permit ? `${install} &&\n${permit.command}` : install, note: permit?.note };
}

function installCommand({ family, isRoot }: Machine, reason: string): string | undefined {
  const known = family.find((name) => Object.hasOwn(INSTALLERS, name));
  if (!known) return undefined;
  const utilities =
    known === "alpine" ? " mount util-linux-misc" : reason.includes("util-linux") ? " util-linux" : "";
  const install = `${INSTALLERS[known]} bubblewrap strace${utilities}`;
  if (!isRoot) return `sudo ${install}`;
  // A container's image comes without apt's lists.
  return install.startsWith("apt") ? `apt update && ${install}` : install;
}

/**
 * A profile for /usr/bin/bwrap would lift the restriction for every account, and one for a path that the user
 * can write would lift it for any program put there. So it is for a copy that root owns and one group may run.
 */
function permitBwrap({ group }: Machine): Remedy {
  const file = "/etc/apparmor.d/forerun-bwrap";
  const profile = `abi <abi/4.0>, profile forerun-bwrap ${PERMITTED_BWRAP} flags=(unconfined) { userns, }`;
  return {
    cause: RESTRICTED,
    command: [
      `sudo install -D -o root -g ${group} -m 750 ${SYSTEM_BWRAP} ${PERMITTED_BWRAP}`,
      `echo '${profile}' | sudo tee ${file}`,
      `sudo apparmor_parser -r ${file}`,
    ].join(" &&\n"),
    note: "This permits one copy of bubblewrap, which only root can change and only your group can run. Run it again when bubblewrap is updated.",
  };
}
