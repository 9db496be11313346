import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

setFlagsFromString("--expose-gc");
const gc = runInNewContext("gc");

/** One collection is not enough: buffers, and what finalisers hold, are let go a turn of the loop later. */
export async function collectGarbage() {
  for (let round = 0; round < 3; round++) {
    await setImmediate();
    gc();
  }
}
