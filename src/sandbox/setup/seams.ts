import { statSync } from "node:fs";
import { inOneStage, inTwoStages } from "../isolate/assembly.ts";
import { bubblewrap } from "../isolate/bubblewrap.ts";
import { LIMITS } from "../limits.ts";
import { Run, type Seams } from "../run.ts";
import { REFUSALS, seccompFilter } from "../seccomp.ts";
import { strace } from "../strace/tracing.ts";
import { probe } from "./probe.ts";
import { copiesOf, findProgram, isAtLeast, systemProgram } from "./programs.ts";

/** The first bubblewrap that passes the probe, the system's first. Throws with the reason if none does. */
export async function bubblewrapSeams(): Promise<Seams & { bwrap: string; confines: boolean }> {
  const found = await findProgram("strace");
  const mount = systemProgram("mount");
  const prlimit = systemProgram("prlimit");
  const filter = seccompFilter(REFUSALS);
  let failure: unknown;
  for await (const copy of copiesOf("bwrap")) {
    if (copy.kind === "lacking") throw failure ?? new Error(copy.problem);
    if (found.kind === "lacking") throw new Error(found.problem);
    if (!mount || !prlimit) throw new Error("util-linux is not installed");
    const bwrap = copy.path;
    const user = process.getuid?.();
    const mayGoAlone = isAtLeast(copy.version, "0.11") && user !== 0 && statSync(bwrap).uid !== user;
    for (const assemble of [inTwoStages(bwrap, mount), ...(mayGoAlone ? [inOneStage] : [])]) {
      const seams = {
        isolator: bubblewrap({ bwrap, prlimit, assemble, filter }),
        tracer: strace(found.path),
      };
      try {
        await probe({ run: (command, options) => new Run(seams, LIMITS, options).perform(command) });
        return { ...seams, bwrap, confines: filter !== undefined };
      } catch (error) {
        failure ??= error;
      }
    }
  }
  throw failure;
}
