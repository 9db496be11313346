import { type Confiner, HARMLESS_DEVICES, QUIET_ANYWHERE, type Rules } from "./confinement.ts";
import { ancestorsOf } from "./mirror.ts";
import { underStopRules } from "./stop-rules.ts";

/** A stopped process cannot go on to swallow the error, and `ps` shows it. */
const STOP = "(with send-signal SIGSTOP)";
/** What any program asks about users and time zones. The rest, such as the key chain, are processes outside. */
const SERVICES = [
  "com.apple.system.opendirectoryd.libinfo",
  "com.apple.system.opendirectoryd.membership",
  "com.apple.system.notification_center",
  "com.apple.bsd.dirhelper",
];
/** Programs carry on without these: the system's log, crash reports and preferences. */
const QUIET_SERVICES = [
  "com.apple.logd",
  "com.apple.system.logger",
  "com.apple.diagnosticd",
  "com.apple.analyticsd",
  "com.apple.cfprefsd",
];
/** The dynamic loader opens the first for writing in every process. */
const DEVICES = ["/dev/dtracehelper", "/dev/fd", "/dev/stdout", "/dev/stderr", ...HARMLESS_DEVICES];

/** Confines with macOS's `sandbox-exec`, which cannot say what a command read. */
export const seatbelt: Confiner = {
  reports: "refusals",
  start: (job, starting) => underStopRules(["/usr/bin/sandbox-exec", ...profileOf(job.rules)], job, starting),
};

/** The arguments of `sandbox-exec`. Paths go in as parameters. Of two rules that match, the later one decides. */
export function profileOf({ writable, hidden, fenced, open, closed, unlisted, quiet }: Rules): string[] {
  const parameters: string[] = [];
  const named = (filter: string, paths: readonly string[]): string[] =>
    paths.map((path) => `(${filter} (param "P${parameters.push(path) - 1}"))`);
  // A rule without a filter would cover everything.
  const rule = (head: string, filters: readonly string[]): string[] =>
    filters.length > 0 ? [`(${head} ${filters.join(" ")})`] : [];
  const own = named("subpath", writable);
  const profile = [
    "(version 1)",
    "(allow default)",
    `(deny file-write* file-link network* mach-lookup signal appleevent-send lsopen ipc-sysv* ${STOP})`,
    "(allow signal (target same-sandbox))",
    '(deny network-outbound (literal "/private/var/run/syslog"))',
    ...rule(
      "allow mach-lookup",
      SERVICES.map((name) => `(global-name "${name}")`),
    ),
    ...rule(
      "deny mach-lookup",
      QUIET_SERVICES.map((name) => `(global-name-prefix "${name}")`),
    ),
    ...rule("deny file-write*", [...named("subpath", quiet), `(regex #"${QUIET_ANYWHERE}")`]),
    ...rule("allow file-write-data", named("subpath", DEVICES)),
    ...rule("allow file-write* file-link", own),
    ...rule(
      "allow network-bind network-inbound",
      own.map((filter) => `(local unix-socket ${filter})`),
    ),
    ...rule(
      "allow network-outbound",
      own.map((filter) => `(remote unix-socket ${filter})`),
    ),
    ...rule(`deny file-read* ${STOP}`, named("subpath", fenced)),
    ...rule("allow file-read-metadata", named("literal", [...new Set(open.flatMap(ancestorsOf))])),
    ...rule("allow file-read*", named("subpath", open)),
    ...rule(
      `deny file-read-data ${STOP}`,
      named(
        "literal",
        unlisted.filter((path) => path !== "/"),
      ),
    ),
    ...rule(`deny file-read-data file-write* file-link ${STOP}`, named("subpath", closed)),
    ...rule(`deny file-read* process-exec* ${STOP}`, named("subpath", hidden)),
  ];
  return [...parameters.flatMap((path, index) => ["-D", `P${index}=${path}`]), "-p", profile.join("\n")];
}
