import { isInside } from "../../../base/files/inside.ts";
import { HARMLESS_DEVICES, QUIET_ANYWHERE, type Rules } from "../confinement.ts";
import { ancestorsOf } from "../mirror.ts";

/** Marks this profile's denials in the system's log. */
export const LOG_MARK = "forerun-clone";
const QUIETLY = `(with message "${LOG_MARK}")`;
/** A stopped process cannot go on to swallow the error, and `ps` shows it. */
const STOP = `(with send-signal SIGSTOP) ${QUIETLY}`;

/** What any program asks about users, groups and its temporary folder. Other services are processes outside. */
const SERVICES = `com.apple.system.opendirectoryd.libinfo com.apple.system.opendirectoryd.membership
  com.apple.system.DirectoryService.libinfo_v1 com.apple.bsd.dirhelper`;
/** Programs ask for these in passing, and carry on without them. Each name is a prefix. */
const QUIET_SERVICES: readonly { asks: string; names: string }[] = [
  {
    asks: "the C library, to log and to hear of a new time zone",
    names: `com.apple.logd com.apple.system.logger com.apple.diagnosticd com.apple.analyticsd com.apple.secinitd
      com.apple.system.notification_center`,
  },
  {
    asks: "Core Foundation",
    names: "com.apple.cfprefsd com.apple.distributed_notifications com.apple.PowerManagement.control",
  },
  {
    // To allow Launch Services would let a command have any application started outside.
    asks: "libuv, when npm sets `process.title`",
    names: `com.apple.coreservices.launchservicesd com.apple.CoreServices.coreservicesd com.apple.lsd.
      com.apple.windowserver com.apple.tccd`,
  },
  {
    asks: "c-ares and Python, for the name servers and proxies",
    names: "com.apple.SystemConfiguration.configd com.apple.SystemConfiguration.DNSConfiguration",
  },
];
/** Prefixes. Not `kern.procargs`, which gives another process's arguments and environment. */
const SYSCTLS = `hw. machdep. vm. sysctl. kern.os kern.version kern.hostname kern.argmax kern.max kern.ngroups kern.usrstack
  kern.boottime kern.bootargs kern.secure_kernel kern.hv_ kern.tcsm_ kern.iossupportversion kern.willshutdown
  kern.ipc.somaxconn kern.proc.pid. kern.proc.pgrp. security.mac.lockdown_mode_state net.routetable.`;

/** Not all of /System: its `Volumes/Data` is the disk with everyone's files. */
const SYSTEM = `/System/Library /System/Cryptexes /System/iOSSupport /System/Volumes/Preboot/Cryptexes /Library/Apple
  /Library/Developer/CommandLineTools /Library/Developer/PrivateFrameworks /Library/Frameworks /Library/Java
  /Library/Perl /Library/Python /Library/Ruby /Library/Preferences/Logging /Library/Preferences/com.apple.dt.Xcode.plist
  /private/var/db/timezone /private/var/db/dyld /private/var/db/oah /private/var/db/xcode_select_link
  /private/var/db/DarwinDirectory /private/var/select /private/etc/apache2/mime.types`;
/** The system's libraries ask whether many of its own paths are there. They learn no more than that. */
const SYSTEM_NAMES = [
  "^/(private/)?([^/]+|var/[^/]+)?$",
  "^/(Applications|Library|dev|opt|usr|private/etc|private/var/(db|run))/",
  "^/System/[^/]+(/Data|/Preboot)?$",
];
/** Homebrew is toolchain, but for the databases and logs that its servers keep here. */
const HOMEBREWS_DATA = "/opt/homebrew/var";
/** Xcode under any name, and the tools whose places have a space, which the toolchain's lists cannot spell. */
const TOOLS = [
  "^/Applications/Xcode[^/]*\\.app(/|$)",
  "^/Users/[^/]+/Library/Application Support/(vitest|fnm|go)(/|$)",
];
/** Go counts its own runs here, and carries on if it cannot. */
const GO_TELEMETRY = "^/Users/[^/]+/Library/Application Support/go/telemetry(/|$)";
/** The system's libraries look here for preferences, and have defaults. */
const PREFERENCES = [
  "^(/Users/[^/]+)?/Library/(Managed )?Preferences(/|$)",
  "^/Users/[^/]+/\\.CFUserTextEncoding$",
  "^/private/etc/master\\.passwd$",
  "^/private/var/db/(eligibilityd|os_eligibility|\\.AppleSetupDone)",
];
/** The loader opens `dtracehelper` in every process. The rest of /dev holds the user's terminals. */
const DEVICES = [...HARMLESS_DEVICES, "/dev/dtracehelper", "/dev/autofs_nowait", "/dev/fd"];
/** bash 3.2 asks whether it may write to these, and otherwise keeps a here-document in the current folder. */
const SHARED_TEMPORARY = ["/private/tmp", "/private/var/tmp"];
/** These list each folder above the project, only to find a few names. Using a name that they find stops them. */
const LISTS_ABOVE = "/(esbuild|bun|bunx)$";

/** A rule for one operation outranks any for its family, so reading is never named as `file-read*`. */
const READ = "file-read-data file-read-xattr";
const LOOK = "file-read-metadata";
const WRITE = "file-write* file-link";

/**
 * The arguments of `sandbox-exec`. Paths go in as parameters. Of two rules that match, the later one decides. A denial
 * that could change a command's result stops the process, and any other only fails.
 */
export function profileOf(rules: Rules, privileged: readonly string[]): string[] {
  const { writable, hidden, closed, unlisted, quiet } = rules;
  const parameters = new Map<string, string>();
  const paths = (filter: "subpath" | "literal", list: readonly string[]): string[] =>
    [...new Set(list)].map((path) => {
      if (!parameters.has(path)) parameters.set(path, `P${parameters.size}`);
      return `(${filter} (param "${parameters.get(path)}"))`;
    });
  const within = (list: readonly string[]): string[] => paths("subpath", list);
  const names = (filter: string, list: string): string[] =>
    wordsOf(list).map((name) => `(${filter} "${name}")`);
  const matching = (pattern: string): string => `(regex #"${pattern}")`;
  // A rule without a filter would cover everything.
  const rule = (head: string, filters: readonly string[]): string[] =>
    filters.length > 0 ? [`(${head} ${filters.join(" ")})`] : [];

  const open = rules.open.filter((path) => !isInside("/dev", path));
  const own = within(writable);
  const shown = [...within([...wordsOf(SYSTEM), ...open]), ...TOOLS.map(matching)];
  const above = paths(
    "literal",
    unlisted.filter((path) => !writable.includes(path)),
  );
  const profile = [
    "(version 1)",
    `(deny default ${QUIETLY})`,

    "(allow process-fork file-map-executable file-test-existence)",
    `(deny process-info* nvram* ${QUIETLY})`,
    `(deny signal process-info-listpids appleevent-send lsopen job-creation ipc-sysv* ${STOP})`,
    "(allow signal process-info* (target same-sandbox))",
    // A process that stays in its group is sure to be found and killed.
    "(allow syscall-unix)",
    `(deny syscall-unix ${STOP} (syscall-number SYS_setsid SYS_setpgid))`,
    ...rule("allow sysctl-read", names("sysctl-name-prefix", SYSCTLS)),
    `(deny sysctl-read ${STOP} (sysctl-name-prefix "kern.proc.all"))`,
    // Java and V8 ask about the processor through calls that count as writes.
    ...rule("allow sysctl-write", names("sysctl-name", "kern.grade_cputype kern.tcsm_enable")),

    `(deny mach-lookup ${STOP})`,
    ...rule("allow mach-lookup", names("global-name", SERVICES)),
    ...QUIET_SERVICES.flatMap((row) =>
      rule(`deny mach-lookup ${QUIETLY}`, names("global-name-prefix", row.names)),
    ),
    `(deny mach-lookup ${QUIETLY} (local-name "com.apple.cfprefsd.agent"))`,
    `(deny ipc-posix-shm ipc-posix-sem pseudo-tty ${STOP})`,
    `(deny ipc-posix-shm ${QUIETLY} (ipc-posix-name-regex #"apple\\."))`,
    // Python's `multiprocessing` names its own locks so.
    '(allow ipc-posix-sem (ipc-posix-name-prefix "/mp-"))',

    `(deny network* ${STOP})`,
    `(deny network-outbound ${QUIETLY} (literal "/private/var/run/syslog"))`,
    "(allow system-socket (socket-domain AF_UNIX))",
    ...rule(
      "allow network-bind network-inbound",
      own.map((filter) => `(local unix-socket ${filter})`),
    ),
    ...rule(
      "allow network-outbound",
      own.map((filter) => `(remote unix-socket ${filter})`),
    ),

    `(deny ${LOOK} ${READ} process-exec* ${WRITE} ${STOP})`,
    ...rule(`deny ${LOOK} ${READ} ${QUIETLY}`, PREFERENCES.map(matching)),
    ...rule(
      `allow ${LOOK}`,
      paths("literal", [...rules.ways, ...open.flatMap(ancestorsOf), ...SHARED_TEMPORARY]),
    ),
    `(allow ${LOOK} ${SYSTEM_NAMES.map(matching).join(" ")})`,
    ...rule(`allow ${LOOK} ${READ} process-exec*`, shown),
    ...rule(`allow ${READ} file-write-data file-ioctl`, within(DEVICES)),
    ...rule(`deny file-read-data ${STOP}`, paths("literal", unlisted)),
    ...rule(
      "allow file-read-data",
      above.map((filter) => `(require-all ${filter} (process-path-regex #"${LISTS_ABOVE}"))`),
    ),
    // The loader opens it in every process.
    '(allow file-read-data (literal "/"))',

    ...rule(`deny file-write* ${QUIETLY}`, [
      ...within(quiet),
      ...paths("literal", SHARED_TEMPORARY),
      ...[QUIET_ANYWHERE, GO_TELEMETRY].map(matching),
    ]),
    ...rule(`allow ${WRITE}`, own),
    // F_MAKECOMPRESSED and F_TRANSFEREXTENTS change a file through a descriptor that is only for reading.
    `(deny system-fcntl ${STOP} (fcntl-command 80 110))`,

    // The kernel refuses a set-uid program in any sandbox, but with an error that a script may swallow.
    ...rule(`deny process-exec* ${STOP}`, paths("literal", privileged)),
    ...rule(`deny ${READ} process-exec* ${WRITE} ${STOP}`, within([...closed, ...hidden, HOMEBREWS_DATA])),
    ...rule(`deny ${LOOK} ${STOP}`, within(hidden)),
    // Rules go by paths, so moving a folder would open what it holds.
    ...rule(`deny file-write-unlink ${STOP}`, paths("literal", closed.flatMap(ancestorsOf))),
  ];
  return [...[...parameters].flatMap(([path, name]) => ["-D", `${name}=${path}`]), "-p", profile.join("\n")];
}

function wordsOf(list: string): string[] {
  return list.split(/\s+/);
}
