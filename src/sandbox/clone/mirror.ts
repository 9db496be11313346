import { chmodSync, mkdirSync, readdirSync, readlinkSync, rmSync, statSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { setMtime } from "../../base/files/times.ts";
import type { Overlay } from "../../overlay/overlay.ts";

/** What tools keep in the temporary folder only to be quicker next time. A command starts without them. */
const TEMPORARY_CACHES =
  /^(node-compile-cache|v8-compile-cache.*|jest(_\w+)?|pytest-of-.+|tsx-\d+|hsperfdata_.+|surefire-.+|forerun-(\d+|user)|uv-\w+\.lock|forerun-stand-in-.+)$/;
/** How the names of the stand-ins for tools' folders start. They lie among those caches. */
export const STAND_IN = "forerun-stand-in-";

/**
 * Where a clone lies. Each cloned folder keeps its whole real path below a prefix, so that its name and those of
 * its parents stay the same, and taking the prefix away gives the real path back.
 */
export class Mirror {
  /** The real folders that are cloned. None holds another. */
  readonly trees: readonly string[];
  /** What the mirror's paths start with, and no real path has. */
  readonly folder: string;
  readonly prefix: string;
  /** The command's own temporary folder, and the real one that it stands for. */
  readonly temporary: string;
  readonly realTemporary: string;

  constructor(folder: string, trees: readonly string[], realTemporary: string) {
    this.folder = folder;
    this.trees = trees;
    this.prefix = join(folder, "p");
    this.temporary = join(folder, "t");
    this.realTemporary = realTemporary;
  }

  holds(real: string): boolean {
    return this.trees.some((tree) => isInside(tree, real));
  }

  cloned(real: string): string {
    return real === "/" ? this.prefix : this.prefix + real;
  }

  /** The path that a live run would have used. Undefined for forerun's own folders and for tools' caches. */
  real(path: string): string | undefined {
    if (isInside(this.prefix, path)) return path.slice(this.prefix.length) || "/";
    if (!isInside(this.temporary, path))
      return isInside(dirname(dirname(dirname(this.folder))), path) ? undefined : path;
    const rest = path.slice(this.temporary.length);
    return TEMPORARY_CACHES.test(rest.split("/")[1] ?? "") ? undefined : join(this.realTemporary, rest);
  }

  /** The real folders above the trees. */
  get ancestors(): string[] {
    return [...new Set(this.trees.flatMap(ancestorsOf))].sort();
  }

  /**
   * Fills the folders above the trees, and the temporary folder, with links to what the real ones hold. Tools
   * look upward for settings and packages, and a script may name `../other` or a temporary file.
   */
  async surround(overlay: Overlay): Promise<void> {
    const { ancestors, trees } = this;
    for (const folder of ancestors) {
      const isLinked = (name: string): boolean => ![...ancestors, ...trees].includes(join(folder, name));
      await linkNames(folder, this.cloned(folder), isLinked);
    }
    await linkNames(this.realTemporary, this.temporary, (name) => !TEMPORARY_CACHES.test(name));
    // An earlier step's temporary file is not cloned. A link to the real project makes its use a boundary.
    for (const path of this.unseen(overlay).filter((path) => dirname(path) === this.realTemporary)) {
      const link = join(this.temporary, basename(path));
      rmSync(link, { force: true });
      symlinkSync(overlay.root, link);
    }
  }

  /** Gives the folders above the trees their real modes and times, which `ls -la` shows. Call it last. */
  dressAncestors(): void {
    for (const folder of this.ancestors) {
      const { mode, mtimeNs } = statSync(folder, { bigint: true });
      chmodSync(this.cloned(folder), (Number(mode) & 0o1777) | 0o700);
      setMtime(this.cloned(folder), mtimeNs);
    }
  }

  /** The outermost paths that earlier steps have changed outside the trees. */
  unseen({ entries }: Overlay): string[] {
    return [...entries.keys()].filter((path) => !this.holds(path) && !entries.has(dirname(path)));
  }

  /** Each link in the temporary folder, and its target. */
  temporaryLinks(): Map<string, string> {
    const links = readdirSync(this.temporary, { withFileTypes: true }).filter((entry) =>
      entry.isSymbolicLink(),
    );
    return new Map(
      links.map(({ name }) => join(this.temporary, name)).map((path) => [path, readlinkSync(path)]),
    );
  }
}

export function ancestorsOf(path: string): string[] {
  return path === "/" ? [] : [...ancestorsOf(dirname(path)), dirname(path)];
}

async function linkNames(real: string, folder: string, isLinked: (name: string) => boolean): Promise<void> {
  const pause = timeSlicer();
  mkdirSync(folder, { recursive: true });
  const missing = new Set(readdirSync(real).filter(isLinked));
  for (const name of readdirSync(folder).filter(isLinked))
    if (!missing.delete(name)) rmSync(join(folder, name));
  for (const name of missing) {
    symlinkSync(join(real, name), join(folder, name));
    await pause();
  }
}
