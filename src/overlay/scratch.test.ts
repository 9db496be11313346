import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { isRoot, project, put } from "../../test/support/overlay-project.ts";
import { scratchParent } from "../base/files/folders.ts";
import { recover } from "../workspace/apply/recover.ts";
import { ownName, shortHash } from "./owner.ts";
import { Scratch } from "./scratch.ts";

async function otherProcess() {
  const script = `
    import { mkdirSync } from "node:fs";
    import { Scratch } from ${JSON.stringify(import.meta.resolve("./scratch.ts"))};
    const layer = new Scratch().newPath();
    mkdirSync(layer);
    mkdirSync(layer + "/work", 0);
    console.log("ready");
    process.stdin.on("end", () => process.exit()).resume();`;
  const child = spawn(process.execPath, ["--input-type=module", "--eval", script]);
  onTestFinished(() => void child.kill());
  await once(child.stdout, "data");
  return child;
}

describe("Scratch", () => {
  it("makes private folders on first use, and one exit listener for as long as any is left", async () => {
    project();
    const listeners = process.listenerCount("exit");
    const all = Array.from({ length: 20 }, () => new Scratch());
    expect(fs.existsSync(scratchParent())).toBe(false);
    const folders = all.map((scratch) => dirname(scratch.newPath()));
    expect(new Set(folders).size).toBe(20);
    for (const folder of [folders[0], dirname(folders[0]), scratchParent()]) {
      expect(fs.statSync(folder).mode & 0o777).toBe(0o700);
    }
    await Promise.all(all.slice(1).map((scratch) => scratch.remove()));
    expect(process.listenerCount("exit")).toBe(listeners + 1);
    await all[0].remove();
    expect(process.listenerCount("exit")).toBe(listeners);
    expect(fs.readdirSync(scratchParent())).toEqual([]);
  });

  it("removes closed and read-only folders, follows no link, and makes nothing afterwards", async () => {
    const { root, read } = project({ kept: "safe" });
    const scratch = new Scratch();
    const layer = scratch.newPath();
    put(layer, { "work/work/x": "", "cache/x": "", link: `-> ${root}` });
    fs.chmodSync(join(layer, "work/work"), 0);
    fs.chmodSync(join(layer, "cache"), 0o555);
    const removal = scratch.remove();
    expect(() => scratch.newPath()).toThrow("the overlay has been cleaned up");
    await removal;
    expect(fs.readdirSync(scratchParent())).toEqual([]);
    expect(read("kept")).toBe("safe");
  });

  it("neither uses nor sweeps a parent that is a symlink or someone else's", async () => {
    const dead = ownName().replace(/\d+$/, "1");
    const { root } = project({ [`${dead}/`]: "" });
    fs.symlinkSync(root, scratchParent());
    expect(() => new Scratch().newPath()).toThrow("is not your own folder");
    await recover();
    expect(fs.readdirSync(root)).toEqual([dead]);
    if (!isRoot) return;
    fs.rmSync(scratchParent());
    fs.mkdirSync(scratchParent());
    fs.chownSync(scratchParent(), 1234, 1234);
    expect(() => new Scratch().newPath()).toThrow("is not your own folder");
  });

  it("is removed on exit", async () => {
    project();
    const child = await otherProcess();
    child.stdin.end();
    await once(child, "close");
    expect(fs.readdirSync(scratchParent())).toEqual([]);
  });

  it("is swept after a kill, and not before", async () => {
    project();
    const child = await otherProcess();
    await recover();
    expect(fs.readdirSync(scratchParent())).toHaveLength(1);
    child.kill("SIGKILL");
    await once(child, "close");
    await recover();
    expect(fs.readdirSync(scratchParent())).toEqual([]);
  });

  it.runIf(process.platform === "linux")("tells a reused pid from a process that it cannot see", async () => {
    project();
    const [host, boot, namespace, pid, start] = ownName().split("-");
    const swept = {
      reusedPid: [host, boot, namespace, pid, "1"],
      earlierBoot: [host, "earlier", namespace, pid, start],
      longIdle: [host, boot, "idle", "1", "1"],
      shortOfEarlierBoot: [`${shortHash([host, "earlier", namespace, pid, start].join("-"))}abcd`],
    };
    const kept = [
      [host, boot, "container", "99999999", "1"],
      ["elsewhere", "other", namespace, pid, start],
      ["notes"],
      [`${shortHash(["elsewhere", "other", namespace, pid, start].join("-"))}abcd`],
    ];
    for (const name of [...Object.values(swept), ...kept])
      put(scratchParent(), { [`${name.join("-")}/`]: "" });
    fs.utimesSync(join(scratchParent(), swept.longIdle.join("-")), 1000, 1000);
    await recover();
    expect(fs.readdirSync(scratchParent()).sort()).toEqual(kept.map((name) => name.join("-")).sort());
  });
});
