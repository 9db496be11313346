import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { describe, expect, inject, it, onTestFinished, vi } from "vitest";
import { lacks } from "../../test/support/programs.ts";
import { processesWith, workshop } from "../../test/support/sandbox.ts";
import { firstBroken } from "../overlay/observation.ts";
import { Recorder } from "../overlay/recorder.ts";
import type { Running } from "./run.ts";

const WAIT = { timeout: 30_000 };
const sandboxed = describe.skipIf(!inject("sandbox"));

/** Starts a script that does not end by itself. */
async function start(script: string) {
  const shop = await workshop("touch log");
  const controller = new AbortController();
  const { promise, resolve } = Promise.withResolvers<Running>();
  const recorder = new Recorder(shop.overlay);
  const options = { recorder, signal: controller.signal, onStart: resolve };
  const outcome = shop.run(script, options).catch((error) => error);
  const stale = async () => (await firstBroken(recorder.effects().observations)) !== undefined;
  onTestFinished(async () => {
    controller.abort();
    await outcome;
  });
  return { ...shop, running: await promise, outcome, stale };
}

sandboxed("a command that waits", () => {
  it("is worth joining", async () => {
    const { running } = await start("sleep 600");
    await vi.waitFor(() => expect(running.worthJoining()).toBe(true), WAIT);
  });

  it("for a file is stale once the file is there", async () => {
    const { running, live, stale } = await start(
      "until test -e ready; do echo waiting; sleep 0.05; done; sleep 600",
    );
    await vi.waitFor(() => expect(running.output()).toMatch(/(waiting\n){5}/), WAIT);
    await vi.waitFor(() => expect(running.worthJoining()).toBe(true), WAIT);
    expect(await stale()).toBe(false);
    live("touch ready");
    expect(await stale()).toBe(true);
  });

  it.for(["cat queue", "echo x > queue", "cat queue & while sleep 0.01; do :; done"])(
    "at a FIFO of the project is a boundary: %s",
    async (script) => {
      const { run } = await workshop("mkfifo queue");
      await expect(run(script)).rejects.toThrow("needs a socket or pipe outside: queue");
    },
  );

  it("at a FIFO of its own carries on", async () => {
    const { run } = await workshop();
    expect((await run("mkfifo own; (sleep 0.3; echo x > own) & cat own; wait; rm own")).text).toBe("x\n");
  });

  it.for([
    ["needs a server outside", "until (echo > /dev/tcp/127.0.0.1/PORT); do sleep 1; done"],
    ["watches files", "node -e 'fs.watch(\".\", () => process.exit())'"],
  ])("is given up after it was joined if it %s", async ([reason, script]) => {
    const server = createServer().listen(0, "127.0.0.1");
    await once(server, "listening");
    const { port } = server.address() as AddressInfo;
    await once(server.close(), "close");
    const gate = randomUUID();
    const { running, outcome } = await start(
      `(exec -a ${gate} sleep 600); ${script.replace("PORT", String(port))}`,
    );
    await vi.waitUntil(() => running.worthJoining(), WAIT);
    process.kill(Number(await vi.waitUntil(() => processesWith(`${gate}\0${600}`)[0], WAIT)));
    expect((await outcome).message).toBe(reason);
  });
});

describe.skipIf(!inject("sandbox") || lacks("flock", "python3"))("a lock held outside", () => {
  const lock = (call: string, kind: string) =>
    `python3 -c 'import fcntl, os, sys; f = os.open("$F", os.O_${kind === "EX" && call === "lockf" ? "RDWR" : "RDONLY"}); ` +
    `fcntl.${call}(f, fcntl.LOCK_${kind} | fcntl.LOCK_NB); print("locked", flush=True); sys.stdin.read()'`;

  async function hold(script: string, cwd: string) {
    const holder = spawn("sh", ["-c", script], { cwd });
    onTestFinished(() => void holder.stdin.end());
    await once(holder.stdout, "data");
  }

  it.for([
    ["flock", "EX", "SH", "db"],
    ["flock", "SH", "EX", "db"],
    ["flock", "EX", "EX", "."],
    ["lockf", "EX", "SH", "db"],
    ["lockf", "SH", "EX", "db"],
  ])("by %s, %s against %s on %s, is a boundary", async ([call, theirs, ours, file]) => {
    const { run, root } = await workshop("touch db");
    await hold(lock(call, theirs).replace("$F", file), root);
    await expect(run(`${lock(call, ours).replace("$F", file)}; true`)).rejects.toThrow(
      "needs a lock that is held outside",
    );
  });

  it("is none on a tool's own lock file, which only makes the tool wait its turn", async () => {
    const { run, home } = await workshop("mkdir ~/.cargo; touch ~/.cargo/.package-cache");
    await hold(lock("flock", "EX").replace("$F", ".cargo/.package-cache"), home);
    expect((await run("flock ~/.cargo/.package-cache echo built")).text).toBe("built\n");
  });

  it("is not mistaken for the command's own", async () => {
    const { running, stale } = await start("exec 3< log; flock 3; cat log; echo locked; sleep 600");
    await vi.waitUntil(() => running.output() && running.worthJoining(), WAIT);
    expect(await stale()).toBe(false);
  });

  it.for(["flock", "lockf"])("by %s is none if both share it", async (call) => {
    const { run, root } = await workshop("touch db");
    const shared = lock(call, "SH").replace("$F", "db");
    await hold(shared, root);
    expect((await run(shared)).text).toBe("locked\n");
  });
});
