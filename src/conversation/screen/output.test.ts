import { expect, onTestFinished, test, vi } from "vitest";
import { lastLines } from "./output.ts";

test.each([
  ["10%\r20%\r\x1b[2Kfailed\n", ["failed"]],
  ["loading 10%\rdone\n", ["doneing 10%"]],
  ["loading 10%\rdone\x1b[K\n", ["done"]],
  ["99%\r", ["99%"]],
  ["one\r\n\r\ntwo\r\n", ["one", "two"]],
  ["a 1\nb 1\n\x1b[2Aa 2\nb 2\n", ["a 2", "b 2"]],
  ["\x1b[31mred\x1b[0m \x1b]0;title\x07ab\bc", ["red ac"]],
  [`${"copying\r".repeat(50_000)}stopped`, ["stopped"]],
])("draws output %#", (output, lines) => {
  expect(lastLines(output, 5).lines).toEqual(lines);
});

test("counts the lines that it leaves out", () => {
  expect(lastLines("a line\n".repeat(30_000), 2).earlier).toBe(29_998);
});

test("hides a secret that colours have split", () => {
  vi.stubEnv("SHOP_TOKEN", "k29dk3-0q81mzz7");
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(lastLines("k29\x1b[1mdk3\x1b[0m-0q81mzz7", 5).lines).toEqual([expect.stringContaining("not shown")]);
});
