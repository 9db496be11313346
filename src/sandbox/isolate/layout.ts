import { constants, readFileSync } from "node:fs";
import { join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { mayAccess } from "../../base/files/node.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import type { Sight } from "../sight.ts";

/** How one path of the real tree appears in the sandbox. */
export type Mount = { path: string } & (
  | { kind: "overlay"; writable: boolean }
  /** A folder made afresh. Its children are mounts of their own. */
  | { kind: "frame"; writable: boolean; mode: number }
  | { kind: "file" }
  /** A folder that the user may not enter. */
  | { kind: "closed" }
  | { kind: "symlink"; target: string }
);

export interface Wants {
  /** Folders in which the command may write. */
  writable: readonly string[];
  /** Paths that must be there, wherever they lie. */
  visible: readonly string[];
  /** Where the layers are kept. No overlay can lie over it. */
  scratch: string;
}

/** bubblewrap makes these itself. */
const KERNEL_FOLDERS = ["/dev", "/proc", "/sys"];
/** Needed whole, even where a container has mounted files inside them. */
const SYSTEM_FOLDERS = ["/usr", "/etc", "/opt", "/nix", "/bin", "/sbin", "/lib", "/lib64"];
/** Other file systems may refuse to be a layer (vfat) or stall whoever looks at them (NFS, FUSE, autofs). */
const LOCAL_FILE_SYSTEMS = new Set([
  "ext2",
  "ext3",
  "ext4",
  "xfs",
  "btrfs",
  "zfs",
  "f2fs",
  "tmpfs",
  "overlay",
]);
const MOST_CHILDREN = 200;
const STICKY = 0o1000;

/** How much of a rebuilt folder is there: everything, its wanted children whole, or only the wanted paths. */
type Shows = "all" | "wanted children" | "wanted paths";

/**
 * The mounts that show every path at its real place. They are overlays because a bind mount would let the
 * command reach the host's sockets and FIFOs. The kernel refuses an overlay over a folder with a mount
 * inside, so such a folder is rebuilt from its children.
 */
export class Layout implements Sight {
  readonly mounts: Mount[] = [];
  /** Folders that show only some of their children, and which. */
  readonly #partial = new Map<string, Set<string>>();
  readonly #hostMounts = hostMounts();
  readonly #overlay: Overlay;
  readonly #wants: Wants;

  private constructor(overlay: Overlay, wants: Wants) {
    this.#overlay = overlay;
    this.#wants = wants;
  }

  static async plan(overlay: Overlay, wants: Wants): Promise<Layout> {
    const layout = new Layout(overlay, wants);
    await layout.#placeChildren("/", "all");
    await layout.#place("/dev/shm", "all");
    return layout;
  }

  real(path: string): string {
    return path;
  }

  hides(path: string): boolean {
    for (const [folder, shown] of this.#partial) {
      if (path === folder || !isInside(folder, path)) continue;
      const [name = ""] = path.slice(join(folder, "/").length).split("/", 1);
      if (!shown.has(name)) return true;
    }
    return false;
  }

  rebuilds(folder: string): boolean {
    return this.mounts.some(({ kind, path }) => kind === "frame" && path === folder);
  }

  hidesPartOf(folder: string): boolean {
    return this.#partial.has(folder);
  }

  async #placeChildren(folder: string, shows: Shows): Promise<void> {
    const names = [...(await this.#overlay.list(folder)).keys()];
    const limited = shows === "all" && names.length > MOST_CHILDREN ? "wanted children" : shows;
    const shown = new Set<string>();
    for (const name of names) {
      const path = join(folder, name);
      if (KERNEL_FOLDERS.includes(path) || (await this.#place(path, limited).catch(() => false)))
        shown.add(name);
    }
    if (shown.size < names.length) this.#partial.set(folder, shown);
  }

  /** False if the path is left out. */
  async #place(path: string, parentShows: Shows): Promise<boolean> {
    const { writable: writableFolders, visible, scratch } = this.#wants;
    const wanted =
      this.#overlay.entries.has(path) ||
      [...writableFolders, ...visible].some((want) => isInside(path, want));
    const system = isSystem(path);
    const foreign = !LOCAL_FILE_SYSTEMS.has(this.#hostMounts.get(path) ?? "ext4");
    if (isInside(scratch, path) || (!wanted && !system && (parentShows !== "all" || foreign))) return false;

    const node = this.#overlay.lookup(path);
    if (node.kind === "symlink") return this.#add({ path, kind: "symlink", target: node.target });
    if (node.kind === "file") return this.#add({ path, kind: "file" });
    if (node.kind !== "dir") return false;

    const inWritable = writableFolders.some((folder) => isInside(folder, path));
    const holdsWritable = writableFolders.some((folder) => isInside(path, folder));
    const holdsMount = [scratch, ...this.#hostMounts.keys()].some((at) => at !== path && isInside(path, at));
    if (!this.#overlay.entries.has(path) && !mayAccess(path, constants.X_OK))
      return this.#add({ path, kind: "closed" });
    // /run is the live state of the host's services, which the command cannot reach.
    if (!holdsMount && path !== "/run") {
      return this.#add({ path, kind: "overlay", writable: inWritable || holdsWritable });
    }

    this.#add({ path, kind: "frame", writable: inWritable, mode: node.mode });
    // A sticky folder is shared, like /tmp. If an entry vanished before its mount, bubblewrap would fail.
    const usual = node.mode & STICKY ? "wanted children" : "all";
    const bare = parentShows === "wanted paths" || path === "/run" || !(wanted || inWritable || system);
    await this.#placeChildren(path, bare ? "wanted paths" : usual);
    return true;
  }

  #add(mount: Mount): true {
    this.mounts.push(mount);
    return true;
  }
}

function isSystem(path: string): boolean {
  return SYSTEM_FOLDERS.some((folder) => isInside(folder, path));
}

/** Each mount point and its file system. */
function hostMounts(): Map<string, string> {
  const lines = readFileSync("/proc/self/mounts", "utf8").trimEnd().split("\n");
  return new Map(
    lines.map((line) => {
      const [, path = "", type = ""] = line.split(" ");
      return [
        path.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8))),
        type,
      ];
    }),
  );
}
