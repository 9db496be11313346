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
