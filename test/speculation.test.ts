import { execFileSync } from "node:child_process";
import { utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { snapshotTree } from "../src/cli/demo/tree.ts";
import {
  abortSpeculation,
  acceptSpeculation,
  ensureToolResultPairing,
  runForkedQuery,
  startSpeculation,
} from "../src/index.ts";
import { smallHost } from "./support/small-host.ts";
import { scriptTurns } from "./support/turns.ts";

const write = (file_path, content) => ({ name: "write_file", args: { file_path, content } });
const read = (file_path) => ({ name: "read_file", args: { file_path } });
const EDITS = { approvalMode: "auto-edit" };

async function speculated(steps, options = EDITS, files = { "a.txt": "old" }) {
  const script = typeof steps === "function" ? steps : scriptTurns({ go: { steps, next: "push it" } });
  const setup = await smallHost(script, files);
  const speculation = startSpeculation(setup.host, setup.params, "go", options);
  return { ...setup, speculation };
}

describe("inject", () => {
  test("applies a finished turn and returns its messages, items and next guess, with no overlay path", async () => {
    const steps = [{ text: "Writing.", calls: [write("a.txt", "new"), read("a.txt")] }, "Done now."];
    const { speculation, read: contents, host, requests } = await speculated(steps);
    await speculation.settled;
    expect([speculation.state.status, speculation.usage.length, contents("a.txt")]).toEqual([
      "completed",
      3,
      "old",
    ]);
    const accepted = await acceptSpeculation(speculation);
    expect(contents("a.txt")).toBe("new");
    expect(accepted).toMatchObject({ completed: true, pendingCalls: [], pipelinedSuggestion: "push it" });
    expect(accepted.messages.map(({ role }) => role)).toEqual([
      "user",
      "assistant",
      "tool",
      "tool",
      "assistant",
    ]);
    expect(accepted.items).toEqual([
      { type: "user", text: "go" },
      { type: "assistant", text: "Writing." },
      {
        type: "tool_group",
        tools: [
          {
            name: "write_file",
            summary: "a.txt",
            result: expect.stringMatching(`^Wrote (${host.cwd}/)?a.txt$`),
            status: "success",
          },
          { name: "read_file", summary: "a.txt", result: "new", status: "success" },
        ],
      },
      { type: "assistant", text: "Done now." },
    ]);
    expect(requests).toHaveLength(3);
    await expect(acceptSpeculation(speculation)).rejects.toMatchObject({
      name: "ForerunError",
      code: "already-accepted",
    });
  });

  test("returns the calls from a boundary on as pending, to be resumed or stripped", async () => {
    const { speculation, host } = await speculated([
      { calls: [write("a.txt", "1"), { name: "web_fetch", args: {} }, write("b.txt", "2")] },
    ]);
    await speculation.settled;
    const accepted = await acceptSpeculation(speculation);
    expect(accepted).toMatchObject({ completed: false, reason: "web_fetch uses the network" });
    expect(accepted.pendingCalls.map(({ name }) => name)).toEqual(["web_fetch", "write_file"]);
    expect(Object.keys(snapshotTree(host.cwd))).toEqual(["a.txt"]);
    expect(
      accepted
        .resume([{ text: "x" }, { text: "y" }])
        .slice(3)
        .map(({ content }) => content),
    ).toEqual(["x", "y"]);
    expect(() => accepted.resume([])).toThrow("takes 2 results");
    expect(ensureToolResultPairing(accepted.messages, host.messages)[1].calls).toMatchObject([
      write("a.txt", "1"),
    ]);
  });

  test("a write to a file that changed since is left pending", async () => {
    const {
      speculation,
      host,
      read: contents,
    } = await speculated([{ calls: [write("a.txt", "new")] }, "Done now."]);
    await speculation.settled;
    writeFileSync(join(host.cwd, "a.txt"), "mine");
    const accepted = await acceptSpeculation(speculation);
    expect(accepted).toMatchObject({
      completed: false,
      reason: expect.stringContaining("a.txt"),
      pendingCalls: [write("a.txt", "new")],
    });
    expect([contents("a.txt"), accepted.pipelinedSuggestion]).toEqual(["mine", undefined]);
  });

  test("serves nothing to a conversation that has moved on", async () => {
    const { speculation, params } = await speculated(["Done now."]);
    await speculation.settled;
    const accepted = await acceptSpeculation(speculation, { current: { ...params, model: "other" } });
    expect(accepted).toMatchObject({ messages: [{ role: "user" }], reason: "the model changed" });
  });

  test("joins a running call", async () => {
    const gate = Promise.withResolvers();
    const { speculation, requests } = await speculated([{ text: "Done now.", gate: gate.promise }]);
    await vi.waitUntil(() => requests.length === 1, 20_000);
    const accepting = acceptSpeculation(speculation);
    gate.resolve();
    expect((await accepting).completed).toBe(true);
    expect(requests).toHaveLength(1);
  });
});

describe("the loop", () => {
  test.each([
    ["20 turns", () => ({ calls: [read("a.txt")] }), {}, 20, 41],
    ["100 messages", () => ({ calls: Array(30).fill(read("a.txt")) }), {}, 4, 100],
    [
      "2500 tokens",
      () => ({ calls: [read("a.txt")], usage: { input: 9000, cached: 8100, output: 100 } }),
      { maxTokens: 2500 },
      3,
      7,
    ],
  ])("reaching the limit of %s is a boundary", async (limit, script, options, calls, messages) => {
    const { speculation, requests } = await speculated(script, options);
    await speculation.settled;
    expect(speculation.state).toMatchObject({ status: "boundary", reason: `reached the limit of ${limit}` });
    const accepted = await acceptSpeculation(speculation);
    expect([requests.length, accepted.messages.length, accepted.completed]).toEqual([calls, messages, false]);
  });

  test("a tool that throws, and a listener that does, end in a boundary and nothing worse", async () => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const onEvent = () => JSON.parse("{");
    const { speculation } = await speculated([{ calls: [read("missing.txt")] }], { onEvent });
    await speculation.settled;
    expect(speculation.state).toMatchObject({ status: "boundary", call: read("missing.txt") });
    expect((await acceptSpeculation(speculation)).pendingCalls).toHaveLength(1);
    expect(warn).toHaveBeenCalled();
  });

  test("edits need a mode that allows them", async () => {
    const { speculation } = await speculated([{ calls: [write("a.txt", "new")] }], {});
    await speculation.settled;
    expect(speculation.state).toMatchObject({ reason: "write_file needs your approval" });
    await abortSpeculation(speculation);
  });

  test("a signal aborts the request, and nothing is applied afterwards", async () => {
    const controller = new AbortController();
    const steps = [{ calls: [write("a.txt", "new")] }, { fault: "hang" }];
    const {
      speculation,
      requests,
      read: contents,
    } = await speculated(steps, { ...EDITS, signal: controller.signal });
    await vi.waitUntil(() => requests.length === 2, 20_000);
    controller.abort();
    await vi.waitUntil(() => requests[1].aborted, 20_000);
    expect(speculation.state.status).toBe("aborted");
    expect((await acceptSpeculation(speculation)).messages).toHaveLength(1);
    expect(contents("a.txt")).toBe("old");
  });

  test("options.model runs the turn and the next guess", async () => {
    const { speculation, requests } = await speculated(["Done now."], { model: "fast" });
    await speculation.settled;
    expect(requests.map(({ model }) => model)).toEqual(["fast", "fast"]);
    expect((await acceptSpeculation(speculation)).completed).toBe(true);
  });

  test("an unmodified shell tool runs only read-only commands, and git writes no index", async () => {
    const shell = (command) => ({ calls: [{ name: "run_shell_command", args: { command } }] });
    const { host, params } = await smallHost(
      scriptTurns({ go: { steps: [shell("git status --short"), shell("touch x")] } }),
      { a: "a" },
    );
    execFileSync("bash", ["-c", "git init -q && git add a"], { cwd: host.cwd });
    utimesSync(join(host.cwd, "a"), 1000, 1000);
    const before = snapshotTree(host.cwd);
    const speculation = startSpeculation(host, params, "go", { approvalMode: "yolo" });
    await speculation.settled;
    expect(snapshotTree(host.cwd)).toEqual(before);
    const { messages, pendingCalls } = await acceptSpeculation(speculation);
    expect([messages[2].content, pendingCalls.length]).toEqual(["$ git status --short\nA  a\n", 1]);
  });

  test.each([
    [" ", {}],
    ["go", { approvalMode: "anything" }],
    ["go", { maxTokens: Number.NaN }],
    ["go", { deniedPaths: "secrets" }],
  ])("refuses the prompt %j with %j", async (prompt, options) => {
    const { host, params } = await smallHost(() => "");
    expect(() => startSpeculation(host, params, prompt, options)).toThrow(
      expect.objectContaining({ code: "invalid-argument" }),
    );
  });
});

describe("a fork", () => {
  const turn = (n, calls) => [
    { role: "user", content: `prompt ${n}` },
    ...Array.from({ length: calls }).flatMap(() => [
      { role: "assistant", content: "" },
      { role: "tool", content: "" },
    ]),
    { role: "assistant", content: `answer ${n}` },
  ];
  async function sent(turns, model?) {
    const { host, params, requests } = await smallHost(() => "An answer.");
    const history = [params.history[0], ...turns.flat()];
    expect((await runForkedQuery(host, { ...params, history }, "aside", { model })).text).toBe("An answer.");
    return { history, messages: requests[0].messages };
  }
  const many = Array.from({ length: 30 }, (_, n) => turn(n, 2));

  test("on the main model has the whole history", async () => {
    const { history, messages } = await sent(many);
    expect(messages).toEqual([...history, { role: "user", content: "aside" }]);
  });

  test("on a fast model has the system prompt and the last whole turns that fit 40 entries", async () => {
    const { history, messages } = await sent(many, "fast");
    expect(messages.slice(0, -1)).toEqual([history[0], ...history.slice(-36)]);
  });

  test("on a fast model has the prompt and the end of one long turn", async () => {
    const { history, messages } = await sent([turn(0, 50)], "fast");
    expect(messages.slice(0, -1)).toEqual([history[0], history[1], ...history.slice(-39)]);
  });
});
