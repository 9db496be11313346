import { posix } from "node:path";
import { folded } from "../../base/files/spelling.ts";
import type { Access, Route } from "./access.ts";
import { type Arg, refuseUnknown } from "./arg.ts";
import { refuse, shown } from "./refuse.ts";

/** Devices can block or never end, /proc holds every environment, and bash and gawk make sockets of some names. */
const SYSTEM_FOLDERS = ["dev", "proc", "inet", "inet4", "inet6"];
const HARMLESS_DEVICES = ["/dev/null", "/dev/stdin"];

/** What `<(...)` becomes. The command inside is checked on its own. */
export const SUBSTITUTED_FILE: Arg = { kind: "literal", text: "/dev/stdin" };

export function isHarmlessDevice(path: Arg): boolean {
  return path.kind === "literal" && HARMLESS_DEVICES.includes(path.text);
}

/** Refuses what needs no look at the disk: a path that is not known yet, or may lie in a system folder. */
export function checkPaths(access: Access, route: Route): void {
  if (access.kind === "program" || access.kind === "network" || access.kind === "git") return;
  const from = route.flatMap(({ to, succeeded }) => (succeeded ? [to.text] : []));
  for (const path of access.kind === "ripgrep" ? access.paths : [access.path]) {
    if (path.kind === "unknown") refuseUnknown(path);
    if (access.kind === "name") continue;
    for (const start of path.kind === "found" ? path.roots : [path]) {
      if (!isHarmlessDevice(start) && maySpanSystem([...from, start.text])) {
        refuse(`${shown(start.text)} may be a device or a process's state`);
      }
    }
  }
}

function maySpanSystem(steps: readonly string[]): boolean {
  const path = steps.reduce(
    (from, to) => (to.startsWith("/") ? posix.normalize(to) : posix.join(from, to)),
    ".",
  );
  // Enough `..` reach the root from anywhere.
  const climbed = /^(\/|(\.\.\/)+)([^/]*)/.exec(path);
  if (!climbed) return false;
  const top = climbed[3] ?? "";
  return SYSTEM_FOLDERS.includes(folded(top)) || (path.startsWith("/") && /^$|[*?[]/.test(top));
}
