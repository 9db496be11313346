import { isDeepStrictEqual } from "node:util";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { plainData, sameData } from "./plain-data.ts";

test("two values are the same data exactly when their JSON is", () => {
  const value = fc.anything({
    key: fc.constantFrom("a", "b", "__proto__"),
    values: [fc.nat(1)],
    maxDepth: 2,
    maxKeys: 2,
  });
  const asJson = (each) => JSON.parse(JSON.stringify(each));
  fc.assert(
    fc.property(value, value, (a, b) => {
      expect(sameData(asJson(a), plainData(a))).toBe(true);
      expect(sameData(a, plainData(b))).toBe(isDeepStrictEqual(asJson(a), asJson(b)));
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test("bytes and dates count by value, missing fields and functions not at all, and a copy outlives a change", () => {
  const message = { image: new Uint8Array([1]), at: new Date(0), none: undefined, run() {} };
  const copy = plainData(message);
  expect(sameData({ at: new Date(0), image: new Uint8Array([1]).buffer }, copy)).toBe(true);
  message.image[0] = 2;
  expect(sameData(message, copy)).toBe(false);
});
