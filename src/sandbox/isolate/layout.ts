import { constants, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { mayAccess } from "../../base/files/node.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import type { Sight } from "../sight.ts";
import type { Visible } from "../visible/visible.ts";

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
  /** The project's folders, which are there whole. */
  own: readonly string[];
  visible: Visible;
  /** Where the layers are kept. No overlay can lie over it. */
  scratch: string;
}

/** bubblewrap makes these itself. */
const KERNEL_FOLDERS = ["/dev", "/proc", "/sys"];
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
/** Past this, mounting the few children that are shown is quicker than hiding the rest. */
const MOST_WHITEOUTS = 2000;

/**
 * The mounts that show the project and the allow-list, each path at its real place. They are overlays because a
 * bind mount would let the command reach the host's sockets and FIFOs. The kernel refuses an overlay over a folder
 * with a mount inside, so such a folder is rebuilt from its children.
 */
export class Layout implements Sight {
  readonly mounts: Mount[] = [];
  /** What lies under an overlay and is not to be seen. */
  readonly whiteouts: string[] = [];
  /** Folders that show only some of their children: which, and whether there were others. */
  readonly #partial = new Map<string, { shown: Set<string>; isAll: boolean }>();
  readonly #hostMounts = hostMounts();
  readonly #overlay: Overlay;
  readonly #wants: Wants;
  /** What earlier steps have changed, and the folders on the way to that and to where the command may write. */
  readonly #ways = new Set<string>();

  private constructor(overlay: Overlay, wants: Wants) {
    this.#overlay = overlay;
    this.#wants = wants;
    for (const path of [...overlay.entries.keys(), ...wants.writable, ...wants.own])
      for (let at = path; !this.#ways.has(at); at = dirname(at)) this.#ways.add(at);
  }

  static async plan(overlay: Overlay, wants: Wants): Promise<Layout> {
    const layout = new Layout(overlay, wants);
    await layout.#placeChildren("/");
    await layout.#place("/dev/shm");
    return layout;
  }

  real(path: string): string {
    return path;
  }

  hides(path: string): boolean {
    for (let at = path; at !== "/"; at = dirname(at)) {
      const folder = this.#partial.get(dirname(at));
      if (folder) return !folder.shown.has(at);
    }
    return false;
  }

  rebuilds(folder: string): boolean {
    return this.mounts.some(({ kind, path }) => kind === "frame" && path === folder);
  }

  hidesPartOf(folder: string): boolean {
    return this.#partial.get(folder)?.isAll === false;
  }

  #isWhole(path: string): boolean {
    const { own, visible } = this.#wants;
    return (
      own.some((folder) => isInside(folder, path)) || visible.showsAllOf(path) || this.#overlay.hasMade(path)
    );
  }

  #isWanted(path: string): boolean {
    const { visible, scratch } = this.#wants;
    return !isInside(scratch, path) && (this.#ways.has(path) || visible.reveals(path) || this.#isWhole(path));
  }

  async #placeChildren(folder: string): Promise<void> {
    await this.#sort(
      folder,
      async (path) => KERNEL_FOLDERS.includes(path) || (await this.#place(path).catch(() => false)),
    );
  }

  /** Notes which of a folder's children `show` has shown. */
  async #sort(folder: string, show: (path: string, isFolder: boolean) => Promise<boolean>): Promise<void> {
    const listing = await this.#overlay.list(folder);
    const shown = new Set<string>();
    for (const [name, kind] of listing)
      if (await show(join(folder, name), kind === "dir")) shown.add(join(folder, name));
    if (shown.size < listing.size || !this.#isWhole(folder))
      this.#partial.set(folder, { shown, isAll: shown.size === listing.size });
  }

  /** Throws if a folder cannot be listed, or holds a name that Node cannot spell. */
  async #whiteOut(folder: string, found: string[]): Promise<void> {
    if (this.#isWhole(folder)) return;
    await this.#sort(folder, async (path, isFolder) => {
      const isShown = this.#isWanted(path);
      if (!isShown && (path.includes("\uFFFD") || found.push(path) > MOST_WHITEOUTS))
        throw new Error("cannot hide it");
      if (isShown && isFolder) await this.#whiteOut(path, found);
      return isShown;
    });
  }

  /** False if the path is left out. */
  async #place(path: string): Promise<boolean> {
    const { writable: writableFolders, scratch } = this.#wants;
    if (!this.#isWanted(path)) return false;
    // Such a mount is left out even inside the project, unless the project or the toolchain lies on it.
    const isForeign = !LOCAL_FILE_SYSTEMS.has(this.#hostMounts.get(path) ?? "ext4");
    if (isForeign && !this.#ways.has(path) && !this.#wants.visible.reveals(path)) return false;

    const node = this.#overlay.lookup(path);
    if (node.kind === "symlink") return this.#add({ path, kind: "symlink", target: node.target });
    if (node.kind === "file") return this.#add({ path, kind: "file" });
    if (node.kind !== "dir") return false;

    const inWritable = writableFolders.some((folder) => isInside(folder, path));
    const holdsWritable = writableFolders.some((folder) => isInside(path, folder));
    const holdsMount = [scratch, ...this.#hostMounts.keys()].some((at) => at !== path && isInside(path, at));
    if (!this.#overlay.entries.has(path) && !mayAccess(path, constants.X_OK))
      return this.#add({ path, kind: "closed" });
    const found: string[] = [];
    // /run is the live state of the host's services, which changes all the time.
    const mayOverlay = !holdsMount && path !== "/run";
    if (
      mayOverlay &&
      (await this.#whiteOut(path, found).then(
        () => true,
        () => false,
      ))
    ) {
      this.whiteouts.push(...found);
      return this.#add({ path, kind: "overlay", writable: inWritable || holdsWritable });
    }

    this.#add({ path, kind: "frame", writable: inWritable, mode: node.mode });
    await this.#placeChildren(path);
    return true;
  }

  #add(mount: Mount): true {
    this.mounts.push(mount);
    return true;
  }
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
