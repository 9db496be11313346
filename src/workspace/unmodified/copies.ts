import { chmodSync, constants, mkdirSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { boundary } from "../../base/boundary.ts";
import type { Change } from "../../base/files/change.ts";
import { isInside, shortPath } from "../../base/files/inside.ts";
import { identityOf, realNode } from "../../base/files/node.ts";
import { mtimeOf, setMtime } from "../../base/files/times.ts";
import { digestOfFile } from "../../overlay/observation.ts";
import { checkWritable, type Guard, type Place, reach } from "../view/access.ts";
import { newFolders } from "../view/new-folders.ts";

export interface Copy {
  place: Place;
  /** The path that the tool is given. It has no file if the project has none at `place`. */
  location: string;
  /** The digest of the file when it was copied. */
  digest: string | undefined;
  /** The folders that must be made if the file comes to exist. */
  folders: Change[];
  /** Tells the file that was copied from another that is put in its place. */
  identity: string | undefined;
  /** Shows a write that left the bytes as they were. */
  mtimeNs: bigint | undefined;
}

/**
 * Private copies of files, for tools that open paths themselves. They are laid out as in the project,
 * so a copy keeps its name, and they are never the overlay's blobs, which must not change.
 */
export class Copies {
  readonly #guard: Guard;
  readonly #started = new Map<string, Promise<Copy>>();
  readonly #made = new Map<string, Copy>();
  #mirror: string | undefined;

  constructor(guard: Guard) {
    this.#guard = guard;
  }

  /** The folder that stands for the project, once there is a copy. */
  get mirror(): string | undefined {
    return this.#mirror;
  }

  /** By resolved real path. */
  get made(): ReadonlyMap<string, Copy> {
    return this.#made;
  }

  async forWriting(path: string): Promise<Copy> {
    const { recorder } = this.#guard;
    const place = reach(this.#guard, path);
    if (place.node.kind === "dir")
      throw boundary("blind-tool", `${shortPath(recorder.overlay.root, place.path)} is a folder`);
    if (!this.#started.has(place.path)) checkWritable(recorder, place);
    return this.of(place);
  }

  /** Copies the file the first time that it is asked for. */
  of(place: Place): Promise<Copy> {
    const copy = this.#started.get(place.path) ?? this.#make(place);
    this.#started.set(place.path, copy);
    copy.catch(() => this.#started.delete(place.path));
    return copy;
  }

  /** What has been done to the copies. Each blob is the copy itself. */
  async changes(): Promise<Change[]> {
    const changes: Change[] = [];
    for (const { place, location, digest, folders, identity, mtimeNs } of this.#made.values()) {
      const { path, node: before } = place;
      const now = realNode(location);
      // The copy is a plain file, so it cannot show whether the tool would replace a symlink or its target.
      const inPlace = identity !== undefined && identity === identityOf(now);
      if (!inPlace && this.#guard.recorder.resolve(place.written, { follow: false }).path !== path) {
        throw boundary("blind-tool", `changing ${place.written} might remove a link, not the file`);
      }
      if (now.kind === "absent") {
        if (before.kind !== "absent") changes.push({ path, entry: now });
      } else if (now.kind !== "file") {
        throw boundary(
          "not-the-same",
          `${shortPath(this.#guard.recorder.overlay.root, path)} is not a regular file`,
        );
      } else if (
        before.kind !== "file" ||
        before.mode !== now.mode ||
        now.stats.mtimeNs !== mtimeNs ||
        digest !== (await digestOfFile(location))
      ) {
        const origin = inPlace ? this.#guard.recorder.originOf(path) : undefined;
        changes.push(...folders, {
          path,
          entry: { kind: "file", blob: location, mode: now.mode, keepMtime: false, origin },
        });
      }
    }
    return changes;
  }

  async #make(place: Place): Promise<Copy> {
    const { recorder } = this.#guard;
    const { root, scratch } = recorder.overlay;
    const { written, path, node } = place;
    if (recorder.look(path).kind !== node.kind)
      throw boundary("not-the-same", `${written} leads through a missing folder`);
    const folders = newFolders(recorder, { written, path: dirname(path) });
    // Called every time, because it throws once the scratch folder is gone. mkdir would make that again.
    const unused = scratch.newPath();
    this.#mirror ??= unused;
    const asked = resolve(written);
    const keepsName = isInside(root, asked) && !/\.\.[\\/]/.test(written);
    const location = join(this.#mirror, relative(root, keepsName ? asked : path));
    // A missing folder is missing here too, so a tool that would fail to write there still does.
    const folder = join(dirname(location), ...folders.map(() => ".."));
    mkdirSync(isInside(this.#mirror, folder) ? folder : this.#mirror, { recursive: true, mode: 0o700 });
    let digest: string | undefined;
    let mtimeNs: bigint | undefined;
    if (node.kind === "file") {
      await copyFile(node.source, location, constants.COPYFILE_FICLONE);
      digest = await digestOfFile(location);
      chmodSync(location, node.mode);
      setMtime(location, node.stats.mtimeNs);
      mtimeNs = mtimeOf(location);
      await recorder.lookInside(path, node, digest);
    }
    const copy = { place, location, digest, folders, mtimeNs, identity: identityOf(realNode(location)) };
    this.#made.set(path, copy);
    return copy;
  }
}
