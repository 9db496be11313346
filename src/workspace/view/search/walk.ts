import { join } from "node:path";
import { boundary } from "../../../base/boundary.ts";
import type { NodeKind } from "../../../base/files/node.ts";
import { timeSlicer } from "../../../base/files/slices.ts";
import type { GlobOptions } from "../../../base/host.ts";
import type { Recorder } from "../../../overlay/recorder.ts";
import { IgnoreRules } from "./ignore-files.ts";

/** Every entry is checked again on accept, and past this many that takes longer than searching live. */
const MAX_SEARCH_ENTRIES = 50_000;

export interface WalkEntry {
  path: string;
  name: string;
  kind: NodeKind;
  /** Whether an ignore file excludes it. */
  ignored: boolean;
}

export interface WalkOptions extends Pick<GlobOptions, "asFd"> {
  signal: AbortSignal;
  /** Only the top folder's own entries. */
  shallow?: boolean;
  /** Whether to yield an entry and, if it is a folder, to go into it. */
  admits(entry: WalkEntry): boolean;
}

/** Walks the overlay depth first in order of name, observing each folder that it lists and its ignore files. */
export async function* walk(
  recorder: Recorder,
  top: string,
  options: WalkOptions,
): AsyncGenerator<WalkEntry> {
  const pause = timeSlicer();
  let count = 0;
  async function* visit(folder: string, inherited: IgnoreRules): AsyncGenerator<WalkEntry> {
    const listing = await recorder.list(folder);
    count += listing.size;
    if (count > MAX_SEARCH_ENTRIES)
      throw boundary("too-large", `the search covers over ${MAX_SEARCH_ENTRIES} files`);
    const rules = await inherited.enter(folder, listing);
    for (const name of [...listing.keys()].sort()) {
      await pause();
      options.signal.throwIfAborted();
      const path = join(folder, name);
      const kind = listing.get(name) ?? "special";
      const entry = { path, name, kind, ignored: rules.ignores(path, kind === "dir") };
      if (!options.admits(entry)) continue;
      yield entry;
      if (kind !== "dir") continue;
      recorder.look(path);
      if (!options.shallow) yield* visit(path, rules);
    }
  }
  yield* visit(top, await IgnoreRules.above(recorder, top, options.asFd));
}

/** Observes the content of a file that a walk found, and returns where its bytes are. */
export async function observeFile(recorder: Recorder, path: string): Promise<string> {
  const node = recorder.look(path);
  if (node.kind !== "file") throw boundary("changed", "the project changed during a search");
  await recorder.lookInside(path, node);
  return node.source;
}
