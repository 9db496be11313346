import { chmodSync, mkdirSync, readdirSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { realNode } from "../../base/files/node.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { mtimeOf, setMtime } from "../../base/files/times.ts";
import { Missed, refusal } from "../causes.ts";
import type { Place } from "../isolation.ts";
import type { Touch } from "../strace/accesses.ts";
import type { Syscall } from "../strace/syscall.ts";
import type { Layout } from "./layout.ts";
import type { Layer } from "./mounts.ts";

const MOST = { folders: 8, paths: 10_000 };

/**
 * Tools rename an old temporary or cache folder before they remove it, and an overlay renames no folder of a lower
 * layer. So the command starts again, with a skeleton in the upper layer that has the folder's names and no content.
 * Its result holds if it reads none of those files, and leaves each skeleton either untouched or gone.
 */
export class Skeletons {
  readonly folders: readonly string[];
  /** Each name that a skeleton has had, with the real folder. */
  readonly #names = new Map<string, string>();
  readonly #touched = new Set<string>();
  readonly #renamed: Set<string>;
  readonly #layout: Layout;
  readonly #place: Place;
  /** The real folder of the rename in hand. */
  #moving: string | undefined;
  #paths = 0;

  /** `renamed` has the folders that such a command has tried to rename. Next time it takes one with another number. */
  constructor(renamed: Set<string>, layout: Layout, place: Place) {
    this.#renamed = renamed;
    this.#layout = layout;
    this.#place = place;
    const shape = (path: string): string => path.replace(/\d+(?=[^/]*$)/g, "");
    const alike = [...renamed].flatMap((folder) =>
      (realNode(dirname(folder)).kind === "dir" ? readdirSync(dirname(folder)) : [])
        .map((name) => join(dirname(folder), name))
        .filter((path) => path === folder || (shape(path) === shape(folder) && !layout.hides(path))),
    );
    this.folders = [...new Set(alike)].filter((folder) => this.#mayReplace(folder));
    for (const folder of this.folders) this.#names.set(folder, folder);
  }

  covers(path: string): boolean {
    return this.folders.some((folder) => isInside(folder, path));
  }

  async make(layers: readonly Layer[]): Promise<void> {
    const pause = timeSlicer();
    const copy = async (path: string, only?: string): Promise<void> => {
      const node = realNode(path);
      const upper = upperOf(path, layers);
      if (++this.#paths > MOST.paths || node.kind === "special" || !upper) throw this.#refusal(path);
      if (node.kind === "symlink") return symlinkSync(node.target, upper);
      if (node.kind === "absent") return;
      if (node.kind === "dir") {
        mkdirSync(upper, { recursive: true });
        const [next] = only && only !== path ? relative(path, only).split("/") : [];
        for (const name of next ? [next] : readdirSync(path)) await copy(join(path, name), next && only);
      } else {
        writeFileSync(upper, "");
        truncateSync(upper, Number(node.stats.size));
      }
      setMtime(upper, mtimeOf(path));
      chmodSync(upper, node.mode);
      await pause();
    };
    for (const folder of this.folders) await copy(layerOf(folder, layers)?.path ?? folder, folder);
  }

  /** Call for each use of a path. Throws if the command needs a skeleton, or more than a skeleton has. */
  used({ path, uses }: Touch, call: Syscall): void {
    const isSource = call.name.startsWith("rename") && uses.includes("read");
    const [name, real] = [...this.#names].find(([name]) => isInside(name, path)) ?? [];
    if (this.#moving) this.#touched.add(path);
    if (this.#moving) this.#names.set(path, this.#moving);
    this.#moving = undefined;
    if (name && real && !call.error) {
      const origin = real + path.slice(name.length);
      if (uses.includes("read") && realNode(origin).kind === "file") throw this.#refusal(origin);
      if (uses.some((use) => use === "alter" || use === "create" || use === "remove"))
        this.#touched.add(name);
      if (isSource) this.#moving = origin;
    } else if (!name && isSource && /^(EXDEV|ENOENT)$/.test(call.error ?? "") && this.#mayReplace(path)) {
      if (this.#renamed.has(path) || this.#renamed.size >= MOST.folders) return;
      this.#renamed.add(path);
      throw new Missed("needs to rename a temporary folder");
    }
  }

  /** Call before the layers are read. Resolves to why the result is held, if a hidden folder's names were shown. */
  async settle(layers: readonly Layer[]): Promise<string | undefined> {
    for (const [name, real] of this.#names) {
      const upper = upperOf(name, layers);
      if (!upper || realNode(upper).kind === "absent") continue;
      if (this.#touched.has(name)) throw this.#refusal(real);
      await removeTree(upper);
    }
    const hidden = this.folders.find((folder) => this.#layout.hides(folder));
    return hidden && `${hidden} is outside the project`;
  }

  #mayReplace(folder: string): boolean {
    const { project, recorder } = this.#place;
    if (project.holds(folder) || isInside(folder, project.root) || !project.keeps(folder)) return false;
    if (realNode(folder).kind !== "dir" || this.#layout.hides(dirname(folder))) return false;
    return ![...recorder.overlay.entries.keys()].some((path) => isInside(folder, path));
  }

  #refusal(path: string): Error {
    this.#renamed.clear();
    return refusal("moves-folder", path, this.#place.project.root);
  }
}

function layerOf(path: string, layers: readonly Layer[]): Layer | undefined {
  return layers.findLast((layer) => isInside(layer.path, path));
}

function upperOf(path: string, layers: readonly Layer[]): string | undefined {
  const layer = layerOf(path, layers);
  return layer && join(layer.upper, relative(layer.path, path));
}
