import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { expect, inject, it, vi } from "vitest";
import { processesWith, workshop } from "../../../test/support/sandbox.ts";

it.skipIf(!inject("sandbox"))(
  "strace, which reads all of /proc at each fork, finds only the sandbox there (skipped without a sandbox)",
  async () => {
    const { run } = await workshop();
    const [name, stop] = [randomUUID(), new AbortController()];
    const running = run(`sleep 600; : ${name}`, { signal: stop.signal }).catch(() => {});
    const isTracer = (pid: string) => readFileSync(`/proc/${pid}/comm`, "utf8") === "strace\n";
    const listed = await vi
      .waitFor(() => readdirSync(`/proc/${processesWith(name).find(isTracer)}/root/proc`), {
        timeout: 30_000,
      })
      .finally(() => stop.abort());
    await running;
    const pids = listed.filter((entry) => /^\d+$/.test(entry));
    expect(pids).not.toContain(String(process.pid));
    expect(pids.length).toBeLessThan(10);
  },
);

it.skipIf(!inject("sandbox"))(
  "a path is followed anew once a symlink among its folders leads elsewhere (skipped without a sandbox)",
  async () => {
    const { root, run } = await workshop("mkdir a b c; touch a/f b/f c/f; ln -s a link");
    const { observations } = await run(
      "test -x link/f; ln -sfn b link; test -x link/f; rm link; ln -s c link; test -x link/f",
    );
    const files = observations.filter(({ kind, path }) => kind === "file" && path.startsWith(root));
    expect(files.map(({ path }) => path.slice(root.length))).toEqual(["/a/f", "/b/f", "/c/f"]);
  },
);
