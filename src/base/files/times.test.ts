import { expect, test } from "vitest";
import { folderWith } from "../../../test/support/cache-folder.ts";
import { mtimeOf, setExactMtimes } from "./times.ts";

test.each([1_700_000_000_000_000_007n, 1_700_000_000_123_456_789n, -1_250_000_001n])(
  "a file is dated %d to the nanosecond",
  async (mtimeNs) => {
    const path = folderWith(["a"]).at("a");
    await setExactMtimes([{ path, mtimeNs }]);
    expect(mtimeOf(path)).toBe(mtimeNs);
  },
);
