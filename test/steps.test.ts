import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { abortSpeculation, acceptSpeculation, Forerun, startSpeculation } from "../src/index.ts";
import { MAX_STALL_MS } from "../src/workspace/workspace.ts";
import { manualClock } from "./support/manual-clock.ts";
import { smallHost } from "./support/small-host.ts";
import { scriptTurns } from "./support/turns.ts";

const bash = (command) => ({ name: "bash", args: { command } });
const shellWith = (extra = {}) => ({
  files: "view",
  async execute({ args }, { run }) {
    const { output, exitCode } = await run({ script: args.command, ...extra });
    return { text: String(output), isError: exitCode !== 0 };
  },
});

async function hostFor(steps, tools, files = {}) {
  const answers = [...steps.map((calls) => ({ calls: [calls].flat() })), "Done."];
  const script = scriptTurns({ hi: { steps: [], next: "go on" }, "go on": { steps: answers } });
  const setup = await smallHost(script, files);
  Object.assign(setup.host.tools, tools);
  return setup;
}

async function speculated(steps, tools, options = {}, files = {}) {
  const setup = await hostFor(steps, tools, files);
  const speculation = startSpeculation(setup.host, setup.params, "go on", { pipeline: false, ...options });
  onTestFinished(() => abortSpeculation(speculation));
  await speculation.settled;
  return { ...setup, speculation };
}

/** A coordinator that has "go on" on show, and the host's side of that turn. */
async function offering(steps, tools, { files = {}, extra = {} } = {}) {
  const setup = await hostFor(steps, tools, files);
  const [clock, events] = [manualClock(), []];
  const forerun = new Forerun(Object.assign(setup.host, extra), {
    clock,
    settings: { approvalMode: "yolo", history: false },
    onEvent: (event) => events.push(event),
  });
  onTestFinished(() => forerun.close());
  const until = (condition) => vi.waitUntil(condition, { timeout: 40_000, interval: 5 });
  forerun.turnEnded(setup.params);
  await until(() => events.some(({ state }) => state === "done"));
  clock.advance(300);
  const history = [...setup.params.history, setup.host.messages.user("go on")];
  const firstCalls = async () => (await forerun.answer({ ...setup.params, history })).message.calls;
  const stopped = () => until(() => events.some(({ type }) => type === "stopped"));
  return { ...setup, forerun, clock, events, until, firstCalls, stopped };
}

describe("a command on the real tree", () => {
  test("is not served if only its success has changed", async () => {
    let isError = false;
    const tools = { bash: { execute: async () => ({ text: "", isError }) } };
    const { speculation } = await speculated([bash("test -e a.txt")], tools);
    isError = true;
    expect(await acceptSpeculation(speculation)).toMatchObject({ reason: "a command's output changed" });
  });

  test("is not joined, since it would run again as its check", async () => {
    const started = Promise.withResolvers();
    const execute = () => new Promise(() => started.resolve());
    const { host, params } = await hostFor([bash("ls")], { bash: { execute } });
    const speculation = startSpeculation(host, params, "go on", { pipeline: false });
    await started.promise;
    expect((await acceptSpeculation(speculation)).pendingCalls).toHaveLength(1);
    expect(speculation.state).toMatchObject({ code: "quicker-live" });
  });

  test("is stopped at the time limit, even in a host's own tool that ignores its signal", async () => {
    let signal: AbortSignal;
    const execute = (_, context) => {
      signal = context.signal;
      return new Promise(() => {});
    };
    const { speculation } = await speculated([bash("cat a.txt")], { bash: { execute } }, {}, { "a.txt": "" });
    expect(speculation.state).toMatchObject({ code: "too-large", reason: "ran for over 5 s" });
    expect(signal.aborted).toBe(true);
  });

  test("leaves the user's own shell and prefix out until it is accepted, and is then checked with them", async () => {
    const { host, params } = await hostFor([bash("cat a.txt")], {}, { "a.txt": "a", "sub/a.txt": "other" });
    const shell = join(host.cwd, "zsh");
    writeFileSync(shell, '#!/bin/sh\necho shell >>ran\nexec bash "$@"\n', { mode: 0o755 });
    const accepted = async (prefix) => {
      host.tools.bash = shellWith({ shell, prefix });
      const speculation = startSpeculation(host, params, "go on", { sandbox: false, pipeline: false });
      await speculation.settled;
      const ranAhead = existsSync(join(host.cwd, "ran"));
      return [speculation.state.status, ranAhead, (await acceptSpeculation(speculation)).completed];
    };
    expect(await accepted("echo prefix >>ran")).toEqual(["completed", false, true]);
    expect(readFileSync(join(host.cwd, "ran"), "utf8")).toBe("shell\nprefix\n");
    expect((await accepted("cd sub")).at(-1)).toBe(false);
  });
});

test("a host that copies whole results into its messages is served the whole turn", async () => {
  const setup = await hostFor([{ name: "read_file", args: { file_path: "a.txt" } }], {}, { "a.txt": "a" });
  const { toolResults } = setup.host.messages;
  setup.host.messages = {
    ...setup.host.messages,
    toolResults: (results) =>
      toolResults(results).map((message, at) => ({ ...message, ...results[at].result })),
  };
  const speculation = startSpeculation(setup.host, setup.params, "go on", { pipeline: false });
  await speculation.settled;
  expect(await acceptSpeculation(speculation)).toMatchObject({ completed: true });
});

test.each([
  { env: { ...process.env, SHOP_TOKEN: "sesame-646464" } },
  { prefix: "export SHOP_TOKEN='sesame-646464'" },
])("a secret that only the command's own setting has holds the step (%#)", async (setting) => {
  const files = { "a.txt": "sesame-646464" };
  const { speculation } = await speculated([bash("cat a.txt")], { bash: shellWith(setting) }, {}, files);
  expect(speculation.state).toMatchObject({ code: "held", reason: expect.stringContaining("SHOP_TOKEN") });
});

test("an onDiscard that throws stops no other clean-up", async () => {
  const warned = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
  onTestFinished(() => warned.mockRestore());
  const [undone, copies] = [[], []];
  const write_file = {
    async execute({ args }, { onDiscard }) {
      writeFileSync(args.file_path, "new");
      copies.push(args.file_path);
      onDiscard(() => JSON.parse("{"));
      onDiscard(() => undone.push(args.content));
      return { text: "Written." };
    },
  };
  const steps = ["one", "two"].map((content) => ({
    name: "write_file",
    args: { file_path: content, content },
  }));
  const { speculation } = await speculated(steps, { write_file }, { approvalMode: "yolo" });
  await abortSpeculation(speculation);
  expect([undone, warned.mock.calls.length, copies.map(existsSync)]).toEqual([
    ["one", "two"],
    2,
    [false, false],
  ]);
});

describe("a host's veto", () => {
  const peek = (execute) => ({ peek: { kind: "pure", execute } });
  const call = { name: "peek", args: {} };

  test("keeps the call from running", async () => {
    const execute = vi.fn();
    const { forerun, stopped } = await offering([call], peek(execute), {
      extra: { veto: async () => ({ reason: "not on Fridays" }) },
    });
    await stopped();
    expect([forerun.status(), execute.mock.calls]).toEqual([expect.stringContaining("not on Fridays"), []]);
  });

  test("that holds lets inject leave the call to the host, which can still retire it", async () => {
    const execute = vi.fn(async () => ({ text: "private" }));
    const { forerun, stopped, requests } = await offering([call], peek(execute), {
      extra: { veto: () => ({ reason: "it may ask", hold: true }) },
    });
    await stopped();
    const accepted = await forerun.inject(forerun.input.accept());
    expect(accepted).toMatchObject({ pendingCalls: [call], reason: "result held back: it may ask" });
    expect(JSON.stringify([accepted, requests])).not.toContain("private");
    expect(await forerun.retire(accepted.pendingCalls[0])).toMatchObject({ text: "private" });
    expect(execute).toHaveBeenCalledOnce();
  });
});

test("the time saved counts calls that start together once, less what the host still waited", async () => {
  const slow = { kind: "pure", execute: () => new Promise((done) => setTimeout(done, 50, { text: "" })) };
  const calls = [1, 2].map((n) => ({ name: "slow", args: { n } }));
  const { forerun, stopped, firstCalls, events, until } = await offering([calls], { slow });
  await stopped();
  const results = await Promise.all((await firstCalls()).map((call) => forerun.retire(call)));
  forerun.turnEnded(undefined);
  const { savedMs } = await until(() => events.find(({ type }) => type === "replayed"));
  expect(savedMs).toBe(Math.round(Math.max(...results.map(({ ranMs }) => ranMs))));
  expect(savedMs).toBeGreaterThan(0);
});

describe.skipIf(!inject("sandbox"))("in the sandbox", () => {
  const tools = { bash: shellWith() };

  test("a step that read a denied path shows its effect, but no content until it is served", async () => {
    const { forerun, stopped, firstCalls, requests, events, read } = await offering(
      [bash("sh test.sh")],
      tools,
      { files: { ".env": "WORD=sesame\n", "test.sh": ". ./.env; echo $WORD | tee out.txt; exit 1" } },
    );
    await stopped();
    const shown = JSON.stringify([forerun.status(), await forerun.preview(), events, requests]);
    expect(shown).toContain("out.txt (added, +1 −0)");
    expect(shown).not.toContain("sesame");
    const [call] = await firstCalls();
    expect(await forerun.retire(call)).toMatchObject({ text: "sesame\n", isError: true });
    expect(read("out.txt")).toBe("sesame\n");
  });

  test("one Tab just after a command has deleted a file is not enough", async () => {
    const release = Promise.withResolvers();
    const gated = {
      files: "view",
      execute: (...args) => release.promise.then(() => tools.bash.execute(...args)),
    };
    const { forerun, events, until } = await offering(
      [bash("rm notes.txt")],
      { bash: gated },
      { files: { "notes.txt": "mine" } },
    );
    const tabs = [];
    events.push = ({ state, call }) =>
      state === "done" &&
      call &&
      queueMicrotask(() => queueMicrotask(() => tabs.push(forerun.input.accept())));
    release.resolve();
    await until(() => tabs.length > 0 && forerun.status()?.startsWith("Tab again to destroy"));
    expect(tabs).toEqual([undefined]);
  });

  test("earlier changes stop waiting for a joined command that is itself waiting for them", async () => {
    const write = { name: "write_file", args: { file_path: "request", content: "" } };
    const files = { "poll.sh": "sleep 0.4; touch x; while [ ! -e reply ]; do sleep 0.217; done" };
    const { forerun, firstCalls, clock, until, host } = await offering([[write, bash("sh poll.sh")]], tools, {
      files,
    });
    const isPolling = () => spawnSync("pgrep", ["-f", "^sleep 0.217$"]).status === 0;
    await until(() => forerun.status().startsWith("running · step 3") && isPolling());
    const [first, second] = await firstCalls();
    const written = forerun.retire(first);
    await until(() => {
      clock.advance(MAX_STALL_MS / 100);
      return existsSync(join(host.cwd, "request"));
    });
    await written;
    writeFileSync(join(host.cwd, "reply"), "");
    const retiring = forerun.retire(second);
    const ticking = setInterval(() => clock.advance(200), 5);
    expect(await retiring.finally(() => clearInterval(ticking))).toBeUndefined();
  });
});
