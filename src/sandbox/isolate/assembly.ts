import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { networkInterfaces } from "node:os";
import { join, relative } from "node:path";
import { TRACER_PID_FILE } from "../strace/tracing.ts";
import type { Mount } from "./layout.ts";
import { type Layer, type OverlayMount, prepareMounts } from "./mounts.ts";

/** A way to build the tree that a command sees. */
export type Assembler = (mounts: readonly Mount[], stage: string, folder: string) => Promise<Assembly>;

export interface Assembly {
  /** A program that runs the rest of the command line. It goes before the tracer, so it is not traced. */
  before: string[];
  /** Arguments for the bubblewrap that starts the command. */
  args: string[];
  layers: Layer[];
}

const OTHER_NAMESPACES = ["--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"];
/** What `--dev` binds from the host. Root owns them, so it could change their modes through a writable mount. */
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"];
/** The shell becomes the tracer. Until the mounts are made, /proc is the host's and gives its number there. */
const MOUNT_AND_RUN = `read -r pid _ </proc/self/stat && echo "$pid" >${TRACER_PID_FILE} &&
"$0" -n -c -i -a -T mounts && { ip -batch addresses 2>/dev/null; exec "$@" </dev/null; }`;
/**
 * Yarn 1 takes a machine with only `localhost` to be offline, and the C library answers a lookup in the families
 * that have another address. So the sandbox gets one, which leads nowhere, in each family that the machine has one in.
 */
const OTHER_ADDRESSES = { IPv6: "fe80::2/128", IPv4: "127.0.0.2/8" };
/**
 * At every fork strace reads all of /proc to translate the child's number, so it gets a /proc that lists only
 * the sandbox. `mount` would pass over a source called `proc`, as mounted already.
 */
const OWN_PROC = "tracer /proc proc nosuid,nodev,noexec 0 0\n";
const PLAIN_PATH = /^[\w./+@-]{1,100}$/;

/**
 * An outer bubblewrap builds the tree in a folder, and `mount` adds the overlays, which bubblewrap can do only
 * since 0.11. None of that is traced, which also halves the time to start.
 */
export function inTwoStages(bwrap: string, mount: string): Assembler {
  return async (mounts, stage, folder) => {
    const top = join(folder, "root");
    mkdirSync(top);
    const { args, overlays, layers } = await prepareMounts(mounts, { stage, folder, top });
    // The first is for standard input.
    const devices = ["/dev/null", ...DEVICES.map((name) => join(top, "dev", name))];
    const rows = [
      ...overlays.map((overlay, at) =>
        row(join(top, overlay.path), "overlay", optionsOf(overlay, folder, at)),
      ),
      ...devices.map((path) => row(path, "none", "remount,bind,ro,nosuid,noexec")),
      OWN_PROC,
    ];
    writeFileSync(join(folder, "mounts"), rows.join(""));
    writeFileSync(join(folder, "addresses"), addressCommands());
    const before = [
      // `mount` works only for user 0.
      ...[bwrap, "--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL", ...OTHER_NAMESPACES],
      ...["--unshare-pid", "--dev-bind", "/", "/", "--dev-bind", "/dev/null", "/dev/null"],
      // The command can reach bubblewrap's own file as /proc/1/exe.
      ...["--ro-bind", bwrap, bwrap, "--tmpfs", top, ...args, "--chdir", folder],
      ...["--", "/bin/sh", "-c", MOUNT_AND_RUN, mount],
    ];
    const user = ["--uid", String(process.getuid?.()), "--gid", String(process.getgid?.())];
    return { before, args: [...user, "--dev-bind", top, "/"], layers };
  };
}

/**
 * For a bubblewrap that AppArmor lets use a user namespace but not hand it on, as in Ubuntu since 25.04. It
 * leaves the devices and its own file on writable mounts, so the user must own neither.
 */
export const inOneStage: Assembler = async (mounts, stage, folder) => {
  const { args, overlays, layers } = await prepareMounts(mounts, { stage, folder, top: "/" });
  const overlaid = overlays.flatMap(({ path, lowers, writes }) => [
    ...lowers.flatMap((lower) => ["--overlay-src", lower]),
    ...(writes ? ["--overlay", writes.upper, writes.work, path] : ["--ro-overlay", path]),
  ]);
  return { before: [], args: [...OTHER_NAMESPACES, ...args, ...overlaid], layers };
};

function addressCommands(): string {
  const outer = Object.values(networkInterfaces()).flatMap((all = []) =>
    all.filter(({ internal }) => !internal),
  );
  return Object.entries(OTHER_ADDRESSES)
    .filter(([name]) => outer.some(({ family }) => family === name))
    .map(([, address]) => `address add ${address} dev lo\n`)
    .join("");
}

/** A line in the format of fstab. */
function row(target: string, type: string, options: string): string {
  const escaped = target.replace(/[\0- \\]/g, (odd) => `\\${odd.charCodeAt(0).toString(8).padStart(3, "0")}`);
  return `${type} ${escaped} ${type} ${options} 0 0\n`;
}

/** `volatile` keeps the unmount from flushing the whole disk. */
function optionsOf({ lowers, writes }: OverlayMount, folder: string, number: number): string {
  // Versions of `mount` differ in how they quote commas and colons, so such a path goes by a symlink.
  const names = lowers.map((lower, at) => {
    if (PLAIN_PATH.test(lower)) return lower;
    symlinkSync(lower, join(folder, `lower-${number}-${at}`));
    return `lower-${number}-${at}`;
  });
  const writing = writes
    ? `volatile,upperdir=${relative(folder, writes.upper)},workdir=${relative(folder, writes.work)}`
    : "ro";
  return `nosuid,nodev,userxattr,lowerdir=${names.reverse().join(":")},${writing}`;
}
