import * as fs from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { type Files, project, put, snapshot } from "../../test/support/overlay-project.ts";
import { scratchParent } from "../base/files/folders.ts";
import { MAX_PATCH_BYTES } from "./apply/patch.ts";
import { OverlayFs } from "./overlay-fs.ts";
import { OutsideProjectError } from "./view/access.ts";

function setUp(files: Files) {
  const made = project(files);
  put(made.base, { cwd: `-> ${made.root}` });
  const overlayFs = new OverlayFs(join(made.base, "cwd"));
  onTestFinished(() => overlayFs.cleanup());
  return { ...made, overlayFs };
}

describe("OverlayFs", () => {
  it("applies a file that is too large to write in place", async () => {
    const { at, overlayFs } = setUp({ large: "" });
    fs.truncateSync(at("large"), MAX_PATCH_BYTES);
    fs.appendFileSync(await overlayFs.redirectWrite("large"), "!");
    expect(await overlayFs.applyToReal()).toEqual({ kind: "applied" });
    expect(fs.statSync(at("large")).size).toBe(MAX_PATCH_BYTES + 1);
  });

  it("copies a file on its first write only, and sends reads there by any of its names", async () => {
    const { at, read, overlayFs } = setUp({ "src/a.sh": "old", link: "-> src/a.sh" });
    fs.chmodSync(at("src/a.sh"), 0o755);
    expect(overlayFs.resolveReadPath(at("src/a.sh"))).toBe(at("src/a.sh"));
    const [copy, again] = await Promise.all([
      overlayFs.redirectWrite("src/a.sh"),
      overlayFs.redirectWrite(at("link")),
    ]);
    expect([again, basename(copy), fs.statSync(copy).mode & 0o777]).toEqual([copy, "a.sh", 0o755]);
    fs.appendFileSync(copy, " and new");
    expect(fs.readFileSync(await overlayFs.redirectWrite("src/a.sh"), "utf8")).toBe("old and new");
    expect(["link", at("src/a.sh")].map((path) => overlayFs.resolveReadPath(path))).toEqual([copy, copy]);
    expect(read("src/a.sh")).toBe("old");
  });

  it("applies edits, new files and removals, and can then be used again", async () => {
    const { root, read, overlayFs } = setUp({ a: "1", gone: "" });
    fs.writeFileSync(await overlayFs.redirectWrite("a"), "2");
    fs.writeFileSync(await overlayFs.redirectWrite("new/deep/b"), "3");
    fs.writeFileSync(await overlayFs.redirectWrite("new/c"), "4");
    fs.rmSync(await overlayFs.redirectWrite("gone"));
    await overlayFs.redirectWrite("never/written");
    expect(await overlayFs.applyToReal()).toEqual({ kind: "applied" });
    expect(Object.keys(snapshot(root)).sort()).toEqual(["a", "new", "new/c", "new/deep", "new/deep/b"]);
    expect(overlayFs.resolveReadPath("a")).toBe("a");
    fs.appendFileSync(await overlayFs.redirectWrite("a"), "5");
    expect(await overlayFs.applyToReal()).toEqual({ kind: "applied" });
    expect(read("a")).toBe("25");
  });

  it("applies nothing if the user has changed one of the files", async () => {
    const { root, at, read, overlayFs } = setUp({ a: "1", b: "1" });
    for (const name of ["a", "b"]) fs.writeFileSync(await overlayFs.redirectWrite(name), "2");
    put(root, { b: "3" });
    expect(await overlayFs.applyToReal()).toEqual({
      kind: "conflict",
      cause: "changed",
      path: at("b"),
      reason: "b has changed",
    });
    expect([read("a"), read("b")]).toEqual(["1", "3"]);
  });

  it.each(["../other", "out/other", "../mon projet é2/a"])("refuses %s with a typed error", async (path) => {
    await expect(setUp({ out: "-> .." }).overlayFs.redirectWrite(path)).rejects.toBeInstanceOf(
      OutsideProjectError,
    );
  });

  it("leaves nothing after cleanup, even with a copy under way", async () => {
    const { read, overlayFs } = setUp({ a: "1" });
    await Promise.all([overlayFs.redirectWrite("a"), overlayFs.cleanup()]);
    await expect(overlayFs.redirectWrite("a")).rejects.toThrow("cleaned up");
    expect(await overlayFs.applyToReal()).toMatchObject({ kind: "failed" });
    expect(read(overlayFs.resolveReadPath("a"))).toBe("1");
    expect(fs.readdirSync(scratchParent())).toEqual([]);
  });
});
