import { readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { isInside } from "../base/files/inside.ts";
import { realPathOf } from "../base/files/real-path.ts";
import type { Overlay } from "../overlay/overlay.ts";
import { OwnSettings } from "./visible/own-settings.ts";
import { type Environment, Places } from "./visible/places.ts";

/** The folders in which a command's changes are kept: the project's, git's, and some places outside. */
export class Project {
  readonly root: string;
  /** The top of the git work tree, or the root where there is none. */
  readonly workTree: string;
  /** git's directory, and its common directory where that differs. */
  readonly gitFolders: readonly string[];
  /** Whether the user owns the work tree, which git checks and the sandbox would misreport. */
  readonly isOwn: boolean;
  readonly places: Places;
  readonly ownSettings: OwnSettings;

  constructor(overlay: Overlay, env: Environment) {
    this.places = new Places(env);
    this.ownSettings = new OwnSettings(this.places);
    this.root = overlay.root;
    const repository = findRepository(overlay, overlay.root);
    this.workTree = repository?.workTree ?? overlay.root;
    this.gitFolders = repository?.gitFolders ?? [];
    this.isOwn = statSync(this.workTree).uid === process.getuid?.();
  }

  keeps(path: string): boolean {
    return this.holds(path) || this.places.fateOf(path) === "kept";
  }

  drops(path: string): boolean {
    return !this.holds(path) && this.places.fateOf(path) === "dropped";
  }

  holds(path: string): boolean {
    return isInside(this.root, path) || this.inGit(path);
  }

  inGit(path: string): boolean {
    return this.gitFolders.some((folder) => isInside(folder, path));
  }
}

function findRepository(
  overlay: Overlay,
  folder: string,
): { workTree: string; gitFolders: string[] } | undefined {
  const dotGit = join(folder, ".git");
  const { kind } = overlay.lookup(dotGit);
  if (kind === "absent") return folder === "/" ? undefined : findRepository(overlay, dirname(folder));
  const pointed = (file: string, prefix: string): string | undefined => {
    const node = overlay.lookup(file);
    if (node.kind !== "file") return undefined;
    const text = readFileSync(node.source, "utf8").trimEnd();
    return text.startsWith(prefix)
      ? realPathOf(resolve(dirname(file), text.slice(prefix.length)))
      : undefined;
  };
  const own = kind === "file" ? pointed(dotGit, "gitdir: ") : (realPathOf(dotGit) ?? dotGit);
  // A `.git` file can point anywhere, and only a real git directory should become writable.
  if (!own || overlay.lookup(join(own, "HEAD")).kind === "absent")
    return { workTree: folder, gitFolders: [] };
  const common = pointed(join(own, "commondir"), "");
  return { workTree: folder, gitFolders: common ? [own, common] : [own] };
}
