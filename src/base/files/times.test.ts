import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/cache-folder.ts";
import { markTime, mtimeOf, setExactMtimes } from "./times.ts";

test.each([1_700_000_000_000_000_007n, 1_700_000_000_123_456_789n, -1_250_000_001n])(
  "a file is dated %d to the nanosecond",
  async (mtimeNs) => {
    const path = folderWith(["a"]).at("a");
    await setExactMtimes([{ path, mtimeNs }]);
    expect(mtimeOf(path)).toBe(mtimeNs);
  },
);

test("a mark parts the writes just before it from those just after", async () => {
  const { at } = folderWith([]);
  for (let n = 0; n < 50; n++) {
    writeFileSync(at(`before ${n}`), "");
    const mark = await markTime(at(`mark ${n}`));
    writeFileSync(at(`after ${n}`), "");
    expect(mtimeOf(at(`before ${n}`))).toBeLessThanOrEqual(mark);
    expect(mtimeOf(at(`after ${n}`))).toBeGreaterThan(mark);
  }
});
