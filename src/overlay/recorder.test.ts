import * as fs from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { project, put } from "../../test/support/overlay-project.ts";
import { hasRested } from "./recorder.ts";

describe("Recorder", () => {
  it.each(["deep/../x", "absolute/x", "chain/./x", "a//b/../x"])("resolves %s as the kernel does", (name) => {
    const { root, at, step } = project({ "a/b/": "", "a/x": "", deep: "-> a/b", chain: "-> absolute" });
    put(root, { absolute: `-> ${at("a")}` });
    const path = `${root}/${name}`;
    expect(step().recorder.resolve(path).path).toBe(fs.realpathSync.native(path));
  });

  it("observes the links on the way to a file", async () => {
    const { root, at, step } = project({ "a/x": "", "b/x": "", current: "-> a" });
    const { recorder, apply } = step();
    recorder.resolve(at("current/x"));
    fs.rmSync(at("current"));
    put(root, { current: "-> b" });
    expect(await apply()).toMatchObject({ kind: "conflict", path: at("current") });
  });

  it("records a listing as it was before the step's own changes", async () => {
    const { root, at, file, step } = project({ gone: "" });
    const { recorder, apply } = step();
    recorder.change(at("gone"), { kind: "absent" });
    recorder.change(at("new"), { kind: "dir", mode: 0o755 });
    recorder.change(at("new/x"), file(""));
    expect([...(await recorder.list(root)), ...(await recorder.list(at("new")))]).toEqual([
      ["new", "dir"],
      ["x", "file"],
    ]);
    expect(await apply()).toEqual({ kind: "applied" });
  });
});

describe("Overlay", () => {
  it("shows nothing real through a folder that replaced a link", async () => {
    const { overlay, at, changes } = project({ "real/x": "", link: "-> real" });
    overlay.commit(changes({ link: { kind: "dir", mode: 0o755 } }));
    expect(overlay.lookup(at("link/x"))).toEqual({ kind: "absent" });
    expect((await overlay.list(at("link"))).size).toBe(0);
  });
});

it.each([
  ["a large file, on a fine clock", 1 << 20, 1_234_567n, 500, true],
  ["a large file that was written in this tick", 1 << 20, 1_234_567n, 0, false],
  ["a large file, on FAT's clock", 1 << 20, 10_000_000n, 500, false],
  ["a small file", 10, 1_234_567n, 500, false],
])("whether a stamp is enough for %s", (_, size, fractionNs, ageMs, rested) => {
  vi.useFakeTimers({ now: 1_000_000 + ageMs });
  const stats = { size: BigInt(size), ctimeMs: 1_000_000n, ctimeNs: 10n ** 12n + fractionNs };
  const verdict = hasRested("/a", { kind: "file", mode: 0o644, source: "/a", stats });
  vi.useRealTimers();
  expect(verdict).toBe(rested);
});
