import { fork } from "node:child_process";
import { hash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, inject, onTestFinished, test } from "vitest";
import { abortSpeculation, Forerun, type ForerunEvent, startSpeculation } from "../src/index.ts";
import { Agent } from "./support/differential/agent.ts";
import type { PlannedCall } from "./support/differential/cases.ts";
import {
  type Load,
  longHistory,
  prepare,
  rewrittenFile,
  searchedFile,
} from "./support/differential/large.ts";
import { conversation, PROMPT } from "./support/differential/model.ts";
import { stampsOf } from "./support/differential/project.ts";
import { openWorkbench, type Workbench } from "./support/differential/workbench.ts";
import { collectGarbage } from "./support/garbage.ts";

const TIMEOUT_MS = 300_000;
const sandbox = inject("sandbox");
const sandboxed = test.skipIf(!sandbox);

let bench: Workbench;
beforeAll(async () => {
  bench = await openWorkbench();
});
beforeEach(() => {
  bench.clear();
  fs.mkdirSync(bench.place.root);
});
afterAll(() => bench.close());

const at = (name: string) => join(bench.place.root, name);
const read = (name: string) => fs.readFileSync(at(name), "utf8");
const bash = (command: string) => ({ name: "bash", args: { command } });
const write = (path: string, content: string) => ({ name: "write", args: { path, content } });

describe("two processes in one project", { timeout: TIMEOUT_MS }, () => {
  /** Each race has both run their calls ahead, and then accept at once. It returns who was served. */
  async function rivals(
    races: number,
    race: (run: (...calls: PlannedCall[][]) => Promise<boolean[]>) => Promise<void>,
  ) {
    const script = join(import.meta.dirname, "support/differential/rival.ts");
    const children = [0, 1].map(() => fork(script, { execArgv: [] }));
    onTestFinished(() => {
      for (const child of children) child.kill();
    });
    const replies = () => Promise.all(children.map(async (child) => (await once(child, "message"))[0]));
    await replies();
    const run = async (...calls: PlannedCall[][]) => {
      for (const [index, child] of children.entries())
        child.send({ place: bench.place, calls: calls[index], sandbox });
      expect(await replies()).toEqual([{ status: "completed" }, { status: "completed" }]);
      for (const child of children) child.send("accept");
      return (await replies()).map(({ completed }) => completed);
    };
    for (let count = 0; count < races; count++) await race(run);
    for (const child of children) child.disconnect();
    await Promise.all(children.map((child) => once(child, "exit")));
    expect(await bench.leftovers()).toEqual([]);
  }

  test("both are served independent work, and exactly one an edit of the same file", () =>
    rivals(25, async (run) => {
      for (const name of ["one", "two", "a.txt"]) fs.writeFileSync(at(name), "alpha beta");
      expect(await run([write("one", "1")], [write("two", "2")])).toEqual([true, true]);
      const edit = (word: string) => [{ name: "edit", args: { path: "a.txt", word } }];
      const [first, second] = await run(edit("alpha"), edit("beta"));
      expect(first).toBe(!second);
      expect(fs.readdirSync(at(".")).sort().map(read)).toEqual([
        first ? "alpha!\r\n beta" : "alpha beta!\r\n",
        "1",
        "2",
      ]);
    }));

  sandboxed("commands that write the same 30 files never leave a mixture (skipped without a sandbox)", () =>
    rivals(3, async (run) => {
      const fill = (word: string) => [bash(`for n in {1..30}; do echo ${word} > $n; done`)];
      const [first, second] = await run(fill("1"), fill("2"));
      expect(first).toBe(!second);
      const names = fs.readdirSync(at("."));
      expect(names.map(read)).toEqual(Array(30).fill(first ? "1\n" : "2\n"));
      for (const name of names) fs.writeFileSync(at(name), "0\n");
    }),
  );
});

describe("1,000 start-and-abort cycles", { timeout: TIMEOUT_MS }, () => {
  const CYCLES = 1000;
  const WARM_UP = 200;
  /** Each cycle's history has this many bytes of its own, so keeping one cycle in ten would show. */
  const BALLAST = 50_000;

  async function usage() {
    expect(await bench.leftovers()).toEqual([]);
    bench.model.asked.clear();
    await collectGarbage();
    const { heapUsed, external } = process.memoryUsage();
    const listeners = process.listenerCount("exit");
    return { bytes: heapUsed + external, descriptors: fs.readdirSync("/dev/fd").length, listeners };
  }

  /** Aborts at each event of a turn in rotation, and every 50th time while a command is running. */
  async function expectFlat(
    inSandbox: boolean,
    open: (host: Agent["host"], onEvent: (event: ForerunEvent) => void) => Cycler,
  ) {
    fs.writeFileSync(at("a.txt"), "alpha\n");
    // No read-only command waits, so without a sandbox one is given a hole that takes long to read.
    fs.writeFileSync(at("hole"), "");
    fs.truncateSync(at("hole"), 2 ** 38);
    fs.writeFileSync(at("pause.sh"), "sleep 60\n");
    const slow = inSandbox ? ["sh", "pause.sh"] : ["wc", "-l", "hole"];
    const before = stampsOf(bench.place.root);
    const script = (calls: PlannedCall[]) => ({ rounds: [{ calls }], callIds: true, root: bench.place.root });
    const edits = [write("new/b.txt", "b"), { name: "edit_file", args: { path: "a.txt", word: "alpha" } }];
    let hear = (_: ForerunEvent) => {};
    const { host } = new Agent(bench.model, bench.place, conversation(script([])));
    const cycler = open(host, (event) => hear(event));
    const histories: WeakRef<object>[] = [];
    let warm = await usage();
    for (let cycle = 0; cycle < CYCLES; cycle++) {
      if (cycle === WARM_UP) warm = await usage();
      const command = cycle % 50 === 0 && process.platform === "linux" && slow.join(" ");
      const base = conversation(script(command ? [bash(command)] : edits));
      base.history[0].text = Buffer.alloc(BALLAST, `${cycle} `).toString();
      histories.push(new WeakRef(base.history[0]));
      let stepsLeft = command ? 2 : cycle % 8;
      const reached = new Promise<void>((resolve) => {
        // Until this cycle's speculation has started, events are the last one's.
        hear = ({ type }) => {
          if (type === "started") hear = (event) => event.type === "step" && stepsLeft-- === 0 && resolve();
        };
      });
      const abort = cycler.start(base);
      await reached;
      if (command)
        await expect
          .poll(bench.processes, { timeout: 20_000, interval: 5 })
          .toContainEqual(expect.stringContaining(slow.join("\0")));
      await abort();
    }
    const last = await usage();
    const kept = histories.slice(0, -1).flatMap((history, cycle) => (history.deref() ? [cycle] : []));
    await cycler.close?.();
    expect(kept).toEqual([]);
    expect(last.bytes - warm.bytes).toBeLessThan(((CYCLES - WARM_UP) * BALLAST) / 10);
    // The scripted model's client keeps up to two connections open, and both ends are in this process.
    expect(last.descriptors).toBeLessThanOrEqual(warm.descriptors + 4);
    expect(last.listeners).toBe(warm.listeners);
    expect(stampsOf(bench.place.root)).toEqual(before);
  }

  interface Cycler {
    /** Returns how to abort. */
    start(base: ReturnType<typeof conversation>): () => unknown;
    close?(): Promise<void>;
  }

  test("of separate speculations leave memory, descriptors, processes and files flat", () =>
    expectFlat(false, (host, onEvent) => ({
      start(base) {
        const speculation = startSpeculation(host, base, PROMPT, {
          approvalMode: "yolo",
          sandbox: false,
          onEvent,
        });
        return () => abortSpeculation(speculation);
      },
    })));

  test("in one conversation, with the sandbox if there is one, do too", () =>
    expectFlat(sandbox, (host, onEvent) => {
      const forerun = new Forerun(host, {
        settings: { approvalMode: "yolo", history: false, maxWasteShare: 10 },
        onEvent,
      });
      return {
        start(base) {
          // Without live spending to set against the waste, speculation would be throttled.
          forerun.recordCall({ request: base, usage: { input: 10_000, output: 0 } });
          forerun.turnEnded(base);
          return () => forerun.submit(`${PROMPT} slowly`);
        },
        close: () => forerun.close(),
      };
    }));
});

describe("large inputs", { timeout: TIMEOUT_MS }, () => {
  const digests = () => {
    const names = fs.readdirSync(at("."), { recursive: true, encoding: "utf8" }).sort();
    return names.map((name) => [
      name,
      fs.statSync(at(name)).isFile() && hash("sha1", fs.readFileSync(at(name))),
    ]);
  };

  /** Returns how many calls were served. */
  async function expectSameAsLive(load: Load) {
    const { agent, runAhead } = prepare(bench, load);
    const ahead = runAhead();
    await ahead.stopped;
    const accepted = [await ahead.accept(), digests()];
    expect([...bench.model.asked.values()]).toEqual(Array(load.calls.length + 1).fill(1));
    expect(await bench.leftovers()).toEqual([]);
    expect(accepted).toEqual([await prepare(bench, load).agent.play(), digests()]);
    return agent.served.calls.length;
  }

  test("a turn after 2,000 messages is served whole", async () => {
    expect(await expectSameAsLive(longHistory(2000))).toBe(3);
  });

  test("a search of a 100 MB file is served, and an edit of it is left to the host", async () => {
    const load = searchedFile(100);
    load.calls.push({ name: "edit", args: { path: "large.txt", word: "alpha" } });
    expect(await expectSameAsLive(load)).toBe(2);
  });

  sandboxed(
    "commands that change and copy a 100 MB file are served (skipped without a sandbox)",
    async () => {
      const load = rewrittenFile(100);
      // With nothing else at stake, a copy that has not been built yet would be quicker to run live.
      load.calls.push(bash("sh pause.sh 1"));
      expect(await expectSameAsLive(load)).toBe(3);
    },
  );
});
