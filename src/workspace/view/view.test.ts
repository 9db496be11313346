import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import * as real from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { isRoot, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import { Boundary } from "../../base/boundary.ts";
import { MAX_FILE_BYTES } from "./view.ts";

/** Makes every file count as at rest, so that it is observed by its stamp. */
function later() {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000 });
  onTestFinished(() => void vi.useRealTimers());
}

describe("OverlayView", () => {
  it("shows later steps the writes, and the project nothing until they are applied", async () => {
    const { root, at, step } = project({ "run.sh": "old", link: "-> run.sh" });
    fs.chmodSync(at("run.sh"), 0o750);
    const before = snapshot(root);
    const bytes = Buffer.from("\xef\xbb\xbfcaf\xe9\r\n", "latin1");
    const [first, second] = [step(), step()];
    await first.view.write("link", bytes);
    await first.view.mkdir("new/deep");
    await first.view.write(at("new/deep/é f"), "1");
    expect(await second.view.read("run.sh")).toEqual(bytes);
    expect(await second.view.stat("link")).toEqual({ kind: "file", mode: 0o750 });
    expect(await second.view.stat("nothing")).toBeUndefined();
    expect(await second.view.list(".")).toEqual([
      { name: "link", kind: "symlink" },
      { name: "new", kind: "dir" },
      { name: "run.sh", kind: "file" },
    ]);
    await second.view.write("new/deep/é f", `${await second.view.read("new/deep/é f")}2`);
    expect(snapshot(root)).toEqual(before);
    expect([await first.apply(), await second.apply()]).toEqual([{ kind: "applied" }, { kind: "applied" }]);
    expect(snapshot(root)).toMatchObject({
      link: "-> run.sh",
      "run.sh": `750 ${bytes.toString("latin1")}`,
      "new/deep/é f": expect.stringMatching(/ 12$/),
    });
  });

  it("gives new files and folders the modes that a live write would", async () => {
    const { root, at, step } = project({ "shared/": "" });
    fs.chmodSync(at("shared"), 0o2775);
    const umask = process.umask(0o027);
    onTestFinished(() => void process.umask(umask));
    const { view, apply } = step();
    await view.mkdir("shared/ahead");
    await view.write("shared/ahead/f", "");
    await apply();
    put(root, { "shared/live/f": "" });
    expect(snapshot(at("shared/ahead"))).toEqual(snapshot(at("shared/live")));
    expect(snapshot(root)["shared/ahead"]).toBe(snapshot(root)["shared/live"]);
  });

  const LIVE = {
    read: (path) => real.readFile(path),
    list: (path) => real.readdir(path),
    write: (path) => real.writeFile(path, ""),
    mkdir: (path) => real.mkdir(path, { recursive: true }),
  };

  it.each([
    ["read", "missing"],
    ["read", "dangling"],
    ["read", "d"],
    ["read", "f/x"],
    ["read", "f/"],
    ["list", "f"],
    ["list", "missing"],
    ["write", "missing/x"],
    ["write", "missing/../new"],
    ["write", "f/x"],
    ["write", "d"],
    ["write", "new/"],
    ["mkdir", "f"],
    ["mkdir", "f/x"],
  ])("fails to %s %s as node:fs does", async (method, name) => {
    const { root, step } = project({ f: "", "d/": "", dangling: "-> missing" });
    const { view } = step();
    const { code, message, errno } = await LIVE[method](`${root}/${name}`).catch((error) => error);
    await expect(view[method](name, "")).rejects.toMatchObject({ code, message, errno });
    expect(view.boundary).toBeUndefined();
  });

  it.each([
    ["read", "../secret", /secret is outside the project$/],
    ["read", "out/secret", /secret is outside the project$/],
    ["list", "out", /is outside the project$/],
    ["write", "dangling", /nothing is outside the project$/],
    ["read", ".env", /may hold secrets/],
    ["read", "innocent", /may hold secrets/],
    ["read", "d/.env", /may hold secrets/],
    ["write", ".env", /may hold secrets/],
    ["read", "fifo", /^fifo is not a regular file$/],
    ["read", "loop", /^could not read loop$/],
    ["read", "huge", /^huge is over 16 MB$/],
    ["write", "huge", /^huge is over 16 MB$/],
    ["write", "twin", /^twin has other hard links$/],
    ["write", ".git/config", /is git's own$/],
    ["write", "git-link/config", /is git's own$/],
    ["mkdir", "unborn/x", /leads through a missing folder$/],
    ["mkdir", "missing/../x", /leads through a missing folder$/],
    ["mkdir", "d/.git/hooks", /is git's own$/],
  ])("stops at a boundary to %s %s, and stays stopped", async (method, name, reason) => {
    const { base, at, step } = project({
      ".env": "",
      ".git/config": "",
      "d/.env": "-> ../plain",
      plain: "",
      huge: "",
      single: "",
      innocent: "-> .env",
      out: "-> ..",
      dangling: "-> ../nothing",
      loop: "-> loop",
      unborn: "-> missing",
      "git-link": "-> .git",
    });
    put(base, { secret: "" });
    execFileSync("mkfifo", [at("fifo")]);
    fs.truncateSync(at("huge"), 100 << 20);
    fs.linkSync(at("single"), at("twin"));
    const { view, recorder } = step();
    const error = await view[method](name, "").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(Boundary);
    expect(error.message).toMatch(reason);
    await expect(view.read("plain")).rejects.toBe(error);
    expect(view.boundary).toBe(error);
    expect(recorder.effects().changes).toEqual([]);
  });

  it("follows permissions, which do not bind root", async () => {
    const { at, step } = project({ locked: "", secret: "", "sealed/": "" });
    for (const [name, mode] of Object.entries({ locked: 0o444, secret: 0o200, sealed: 0o555 }))
      fs.chmodSync(at(name), mode);
    const attempts = [
      step().view.write("locked", ""),
      step().view.write("sealed/x", ""),
      step().view.read("secret"),
    ];
    const outcomes = await Promise.all(
      attempts.map((attempt) =>
        attempt.then(
          () => "done",
          (error) => error.message,
        ),
      ),
    );
    expect(outcomes).toEqual(
      isRoot
        ? ["done", "done", "done"]
        : [
            "locked is read-only",
            "sealed/x is in a read-only folder",
            `EACCES: permission denied, open '${at("secret")}'`,
          ],
    );
  });

  it("refuses to write too much, when it is not writable, or after an abort", async () => {
    const { overlay, step } = project();
    await expect(step().view.write("a", "é".repeat(MAX_FILE_BYTES / 2 + 1))).rejects.toThrow(
      "a is over 16 MB",
    );
    await expect(step({ writable: false }).view.write("a", "")).rejects.toBeInstanceOf(Boundary);
    await expect(step({ writable: false }).view.mkdir("a")).rejects.toBeInstanceOf(Boundary);
    const controller = new AbortController();
    const writing = step({ signal: controller.signal }).view.write("a", "");
    controller.abort();
    await expect(writing).rejects.toMatchObject({ name: "AbortError" });
    expect(overlay.entries.size).toBe(0);
  });

  it("names no overlay path when the overlay itself fails", async () => {
    const { overlay, step } = project();
    await step().view.write("a", "");
    await overlay.dispose();
    await expect(step().view.read("a")).rejects.toThrow(/^could not read a$/);
  });

  it.each(["young", "at rest"])(
    "notices a rewrite that keeps the size and mtime of a file that is %s",
    async (age) => {
      const { at, step } = project({ a: "one" });
      fs.utimesSync(at("a"), 1000, 1000);
      if (age === "at rest") later();
      const { view, apply } = step();
      await view.read("a");
      const { ctimeMs } = fs.statSync(at("a"));
      do {
        fs.writeFileSync(at("a"), "two");
        fs.utimesSync(at("a"), 1000, 1000);
      } while (age === "at rest" && fs.statSync(at("a")).ctimeMs === ctimeMs);
      expect(await apply()).toMatchObject({ kind: "conflict", path: at("a") });
    },
  );

  it("does not write over a file that the user has edited or made since", async () => {
    const { root, read, step } = project({ old: "1" });
    for (const name of ["old", "new"]) {
      const { view, apply } = step();
      await view.write(name, "ahead");
      put(root, { [name]: "the user's" });
      expect(await apply()).toMatchObject({ kind: "conflict", path: join(root, name) });
      expect(read(name)).toBe("the user's");
    }
  });

  it("asks the read cache only for real files, and does not trust it", async () => {
    const { at, step } = project({ fresh: "cached", stale: "newer!" });
    later();
    const readReal = vi.fn(async (_path: string) => Buffer.from("cached"));
    const [good, bad] = [step({ readReal }), step({ readReal })];
    await good.view.read("fresh");
    await good.view.write("made", "mine");
    expect(String(await bad.view.read("made"))).toBe("mine");
    expect(String(await bad.view.read("stale"))).toBe("cached");
    expect(readReal.mock.calls).toEqual([[at("fresh")], [at("stale")]]);
    expect(await good.apply()).toEqual({ kind: "applied" });
    expect(await bad.apply()).toMatchObject({ kind: "conflict", path: at("stale") });
  });

  it("reads the file itself if the cache fails or a grep has stamped it", async () => {
    const { step } = project({ a: "real" });
    expect(String(await step({ readReal: () => Promise.reject(new Error()) }).view.read("a"))).toBe("real");
    const { view } = step({ readReal: async () => Buffer.from("stale") });
    await view.grep("x");
    expect(String(await view.read("a"))).toBe("real");
  });
});
