import { spawnSync } from "node:child_process";

/** Each user namespace has its own limit on those inside it. The second `unshare` uses up the one that is left. */
const SCRIPT = `echo 1 > /proc/sys/user/max_user_namespaces &&
exec unshare --user --map-user="$0" --map-group="$0" -- "$@"`;
/** No account has it, so no real user finds a scratch folder of root's under their number. */
const ORDINARY_ID = 61_000;

/**
 * Starts a program as in Docker or on Ubuntu 24.04: not root, with no capability, and unable to make a user
 * namespace. No setting of the machine changes. If root starts it, it has another number but owns root's files.
 */
export function withoutNamespaces(argv: readonly string[], uid = process.getuid?.()): string[] {
  const inside = ["unshare", "--user", "--map-root-user", "sh", "-c", SCRIPT, String(uid || ORDINARY_ID)];
  const isAlready = uid === process.getuid?.() && !mayMakeNamespace();
  return isAlready ? [...argv] : [...inside, ...argv];
}

export function mayMakeNamespace(): boolean {
  return spawnSync("unshare", ["--user", "--map-root-user", "true"]).status === 0;
}
