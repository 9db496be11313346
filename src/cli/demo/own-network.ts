import { spawnSync } from "node:child_process";
import { extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Stage } from "./stage.ts";
import type { TerminalOptions } from "./terminal.ts";

type Argv = TerminalOptions["argv"];

const RELAY = fileURLToPath(new URL(`relay${extname(import.meta.url)}`, import.meta.url));
/** Only root of the namespace may bring its loopback up. The second `unshare` gives the user's own numbers back. */
const ENTER = `PATH="$PATH:/usr/sbin:/sbin" ip link set lo up || exit
[ -z "$0" ] || mount -t overlay overlay -o "lowerdir=$0:/etc" /etc || exit
user=$1 group=$2
shift 2
[ "$user" = 0 ] && exec "$@"
exec unshare --user --map-user="$user" --map-group="$group" -- "$@"`;

/** Starts a program where there is no network but an empty loopback. It alone sees the files of `etc` over /etc. */
export function withoutNetwork(argv: readonly string[], etc = ""): Argv {
  const ids = [process.getuid?.(), process.getgid?.()].map(String);
  return [
    "unshare",
    "--user",
    "--map-root-user",
    "--net",
    "--mount",
    "sh",
    "-c",
    ENTER,
    etc,
    ...ids,
    ...argv,
  ];
}

/** It takes Linux with user namespaces, util-linux and iproute2. */
export function canCutNetwork(): boolean {
  const [program, ...args] = withoutNetwork(["true"]);
  return spawnSync(program, args).status === 0;
}

/** Starts a program that can reach the stage's model, at its usual address, and nothing else. */
export function withModelOnly({ root, model }: Stage, argv: Argv, etc?: string): Argv {
  const socket = join(root, "model.sock");
  model.listenOn(socket);
  return withoutNetwork([process.execPath, RELAY, new URL(model.url).port, socket, ...argv], etc);
}
