import { join } from "node:path";
import type { Entry } from "../../base/files/change.ts";
import { realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import type { Digests } from "../apply/digests.ts";
import { chiefOf, type Writer } from "../losses/writer.ts";
import type { StoredStep } from "./read-entry.ts";
import { hashed, isSame } from "./states.ts";
import type { Hashed, PathRecord } from "./store.ts";

/** A path's old state, ready to be applied. `unsaved`: too large to keep. `lost`: its copy is gone or changed. */
export type Old = { entry: Entry; state: Hashed; folderTime?: bigint } | "unsaved" | "lost";

/** What all the steps of an entry did to one path. */
export interface NetChange {
  old: Old;
  after: Hashed;
  writer: Writer;
  /** Whether something else changed the path between two of the steps. */
  wasInterleaved: boolean;
}

export async function netOf(steps: readonly StoredStep[], digests: Digests): Promise<Map<string, NetChange>> {
  const records = steps.map(({ paths }) => new Map(paths.map((record) => [record.path, record])));

  /** Bytes that a step only moved are where it left them, unless a later step saved them. */
  const fileOf = (index: number, { before }: PathRecord): string | undefined => {
    if (before.kind !== "file") return undefined;
    if (before.copy) return join((steps[index] as StoredStep).folder, before.copy);
    const { sameAs } = before;
    if (!sameAs) return undefined;
    const next = records.findIndex((paths, at) => at > index && paths.has(sameAs));
    return next < 0 ? sameAs : fileOf(next, records[next]?.get(sameAs) as PathRecord);
  };

  const oldOf = async (index: number, record: PathRecord): Promise<Old> => {
    const { path, before } = record;
    if (before.kind === "dir" && before.mtimeNs)
      return { entry: before, state: before, folderTime: BigInt(before.mtimeNs) };
    if (before.kind !== "file") return { entry: before, state: before };
    const blob = fileOf(index, record);
    if (!blob) return "unsaved";
    const entry = { kind: "file", blob, mode: before.mode, keepMtime: false } as const;
    const left = before.sameAs ? records[index]?.get(before.sameAs)?.after : undefined;
    if (realNode(blob).kind !== "file") return "lost";
    if (left?.kind === "file" && left.digest !== (await digests.of(blob))) return "lost";
    return { entry, state: await hashed(path, entry, digests) };
  };

  const net = new Map<string, NetChange>();
  const pause = timeSlicer();
  for (const [index, { paths }] of steps.entries()) {
    for (const record of paths) {
      const old = await oldOf(index, record);
      const earlier = net.get(record.path);
      const differs = earlier !== undefined && typeof old === "object" && !isSame(earlier.after, old.state);
      net.set(record.path, {
        old: earlier?.old ?? old,
        after: record.after,
        writer: chiefOf([earlier?.writer, record.writer]),
        wasInterleaved: differs || earlier?.wasInterleaved === true,
      });
      await pause();
    }
  }
  return net;
}
