import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import type { Entry } from "../../base/files/change.ts";
import { type Node, realNode } from "../../base/files/node.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { Digests } from "./digests.ts";
import type { Move } from "./plan.ts";

type Part = [path: string, thing: Entry | Node];

/** A digest of what a move will put in place. Not a stamp, which a rename changes and a reboot may. */
export function plannedFingerprint(
  move: Pick<Move, "path" | "entry" | "content">,
  digests: Digests,
): Promise<string> {
  return fingerprint(
    [move, ...move.content].map(({ path, entry }) => [path, entry]),
    digests,
  );
}

export function realFingerprint(path: string): Promise<string> {
  return fingerprint(realParts(path), new Digests());
}

function* realParts(path: string): Generator<Part> {
  const node = realNode(path);
  yield [path, node];
  if (node.kind === "dir") for (const name of readdirSync(path)) yield* realParts(join(path, name));
}

async function fingerprint(parts: Iterable<Part>, digests: Digests): Promise<string> {
  const pause = timeSlicer();
  const lines: string[] = [];
  for (const [path, thing] of parts) {
    const detail = thing.kind === "file" ? await digests.of("blob" in thing ? thing.blob : thing.source) : "";
    lines.push(
      JSON.stringify([
        path,
        thing.kind,
        "mode" in thing && thing.mode,
        "target" in thing && thing.target,
        detail,
      ]),
    );
    await pause();
  }
  return createHash("sha256").update(lines.sort().join("")).digest("hex");
}
