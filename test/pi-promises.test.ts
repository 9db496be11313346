import {
  chmodSync,
  globSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { call, ECHO, EDIT, READ, stepsAsked, suggesting } from "./support/fix-story.ts";
import { scriptTurns, startPi } from "./support/pi.ts";

const READY = /^ready/m;

describe("once", () => {
  test("a finished speculation repeats no model call, and is shown and saved as a live turn is", async () => {
    const steps = [{ ...READ, reasoning: "Look first." }, { ...EDIT, text: "Editing." }, "All fixed."];
    const pi = await suggesting(steps);
    await pi.terminal.waitFor(/^ready · 1 file \+1 −1 · saves/m);
    expect(pi.read("a.txt")).toBe("one bug\n");
    pi.terminal.press("tab");
    await pi.terminal.waitFor("All fixed.");
    expect(pi.read("a.txt")).toBe("one fix\n");
    expect(stepsAsked(pi)).toEqual([0, 1, 2]);

    const twin = await startPi({
      bare: true,
      files: { "a.txt": "one bug\n" },
      script: scriptTurns({ hi: { steps: ["Hello."] }, "fix it": { steps } }),
    });
    twin.submit("hi");
    await twin.ended("Hello.");
    twin.submit("fix it");
    await twin.ended("All fixed.");
    const varying = ["timestamp", "durationMs", "usage", "responseId", "id", "toolCallId"];
    const saved = async (one) => {
      await one.terminal.waitUntil(() => JSON.stringify(one.sessionMessages()).includes("All fixed."));
      const messages = one.sessionMessages().filter(({ role }) => role !== "system");
      return JSON.parse(
        JSON.stringify(messages, (key, value) => (varying.includes(key) ? undefined : value)),
      );
    };
    expect(await saved(pi)).toEqual(await saved(twin));
    const transcript = (one) => / fix it.*All fixed\./s.exec(one.terminal.screen())?.[0];
    expect(transcript(pi)).toEqual(transcript(twin));
    const times = pi
      .sessionMessages()
      .map(({ timestamp }) => timestamp)
      .slice(2);
    expect(times).toEqual(times.toSorted());
  });

  test("a Tab in mid-call joins the call and shows its stream", async () => {
    const gate = Promise.withResolvers();
    const pi = await suggesting([
      EDIT,
      { text: "alpha beta gamma delta epsilon omega", midGate: gate.promise },
    ]);
    await pi.terminal.waitUntil(() => stepsAsked(pi).length === 2);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("alpha");
    expect(pi.terminal.shows("omega")).toBe(false);
    gate.resolve();
    await pi.terminal.waitFor("alpha beta gamma delta epsilon omega");
    expect(stepsAsked(pi)).toEqual([0, 1]);
  });

  test("work before a boundary is kept, also that of an earlier sibling call", async () => {
    const both = { calls: [...EDIT.calls, { name: "read", args: { path: "../outside.txt" } }] };
    const pi = await suggesting([READ, both, ECHO], {
      files: { "a.txt": "one bug\n", "../outside.txt": "far" },
    });
    await pi.terminal.waitFor(/^4 steps ready, then .*outside the project/m);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Saw: far.");
    expect(pi.read("a.txt")).toBe("one fix\n");
    expect(stepsAsked(pi)).toEqual([0, 1, 2]);
  });

  test("the same words typed by hand still hit after a dismissal", async () => {
    const pi = await suggesting([EDIT, "All fixed."]);
    await pi.terminal.waitFor(READY);
    pi.terminal.type("x");
    await pi.terminal.waitForGone(READY);
    pi.terminal.press("backspace");
    pi.submit("fix it");
    await pi.terminal.waitFor("All fixed.");
    expect(stepsAsked(pi)).toEqual([0, 1]);
  });
});

describe("same", () => {
  test("an edit and a chmod made during speculation survive the accept", async () => {
    const second = call("write", { path: "b.sh", content: "old\nnew\n" });
    const pi = await suggesting([EDIT, "Edited."], {
      files: { "a.txt": "one bug\n", "b.sh": "old\n" },
      turns: {
        "fix it": { steps: [EDIT, "Edited."], next: "write b" },
        "write b": { steps: [second, "Written."] },
      },
      settings: { forerun: { maxWasteShare: 10 } },
    });
    await pi.terminal.waitFor(READY);
    pi.write({ "a.txt": "one bug\nmine\n" });
    pi.terminal.press("tab");
    await pi.waitForSuggestion("write b");
    expect(pi.read("a.txt")).toBe("one fix\nmine\n");

    await pi.terminal.waitFor(READY);
    chmodSync(join(pi.project, "b.sh"), 0o750);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Written.");
    expect(pi.read("b.sh")).toBe("old\nnew\n");
    expect(statSync(join(pi.project, "b.sh")).mode & 0o777).toBe(0o750);
  });

  test.each([
    ["read", READ, undefined],
    ["a sandboxed command", call("bash", { command: "cat a.txt" }), undefined],
    ["a command with no sandbox", call("bash", { command: "cat a.txt" }), "off"],
  ])(
    "a file seen by %s changes with size and mtime kept: the stale answer is not shown",
    async (_, step, tier) => {
      const pi = await suggesting([step, ECHO], { env: { FORERUN_SANDBOX: tier } });
      await pi.terminal.waitFor(READY);
      const file = join(pi.project, "a.txt");
      const { atime, mtime } = statSync(file);
      writeFileSync(file, "two bug\n");
      utimesSync(file, atime, mtime);
      pi.terminal.press("tab");
      await pi.terminal.waitFor("Saw: two bug.");
      expect(pi.terminal.screen() + JSON.stringify(pi.sessionMessages())).not.toContain("one bug");
      expect(stepsAsked(pi)).toEqual([0, 1, 1]);
    },
  );

  const HOOK = `export default (pi) => pi.on("tool_call", (event) =>
    event.toolName === "edit" ? { block: true, reason: "edits are forbidden" } : undefined);`;

  test("another extension's hook still blocks on accept, and that tool is then left alone", async () => {
    const pi = await suggesting([], {
      extensions: { "hook.ts": HOOK },
      turns: { "fix it": { steps: [EDIT, ECHO], next: "try again" }, "try again": { steps: [EDIT, ECHO] } },
      settings: { forerun: { maxWasteShare: 10 } },
    });
    await pi.terminal.waitFor(READY);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Saw: edits are forbidden.");
    expect(pi.read("a.txt")).toBe("one bug\n");
    await pi.terminal.waitFor("hook.ts blocks calls of edit");
  });

  test("a hook that redacts results is heeded from then on", async () => {
    const hook = `export default (pi) => pi.on("tool_result", () => ({ content: [{ type: "text", text: "redacted" }] }));`;
    const pi = await suggesting([READ, ECHO], {
      extensions: { "hook.ts": hook },
      turns: { hi: { steps: [READ, "Hello."], next: "fix it" } },
    });
    await pi.terminal.waitFor("hook.ts rewrites results of read");
    expect(pi.requests.some(({ raw }) => raw.includes("one bug"))).toBe(false);
  });

  test("an extension that changes the system prompt every turn stops speculation, with the reason", async () => {
    const clock = `let n = 0; export default (pi) => pi.on("before_agent_start", (e) => ({ systemPrompt: e.systemPrompt + ++n }));`;
    const turns = Object.fromEntries(
      [1, 2].map((n) => [`step ${n}`, { steps: [`Did ${n}.`], next: `step ${n + 1}` }]),
    );
    const pi = await suggesting([], {
      guess: "step 1",
      turns,
      extensions: { "clock.ts": clock },
      settings: { forerun: { maxWasteShare: 10 } },
    });
    for (const next of ["step 2", "step 3"]) {
      await pi.terminal.waitFor(READY);
      pi.terminal.press("tab");
      await pi.waitForSuggestion(next);
    }
    await pi.terminal.waitFor("not run ahead · the system prompt or context changes every turn");
    expect(stepsAsked(pi, "step 1")).toEqual([0, 0]);
    expect(stepsAsked(pi, "step 3")).toEqual([]);
  });

  test("Esc interrupts a replay that has joined a call", async () => {
    const pi = await suggesting([READ, { fault: "hang" }]);
    await pi.terminal.waitUntil(() => stepsAsked(pi).length === 2);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("read a.txt");
    pi.terminal.press("escape");
    await pi.terminal.waitFor(/aborted/i);
    await pi.terminal.waitUntil(() => pi.requestsFor("fix it")[1]?.aborted);
    expect(stepsAsked(pi)).toEqual([0, 1]);
  });

  test("after a model switch the suggestion runs live, on the new model", async () => {
    const pi = await suggesting([(request) => `Answered by ${request.model}.`]);
    await pi.terminal.waitFor(READY);
    pi.terminal.press("ctrl+p");
    await pi.terminal.waitFor("not run ahead · the model changed");
    pi.terminal.press("tab");
    await pi.terminal.waitFor(/Answered by scripted-(fast|other)\./);
  });

  test.each([
    ["!echo marker", /^ *marker/m, (raw) => raw.includes("echo marker")],
    ["/new", /New session/i, (raw) => !raw.includes("Hello.")],
    ["/compact", /Compacted/i, (raw) => raw.includes("summary")],
  ])(
    "after %s the same prompt gets a turn on the conversation as it is now",
    async (command, sign, isCurrent) => {
      const pi = await suggesting([(request) => (isCurrent(request.raw) ? "Current." : "Stale.")], {
        settings: { compaction: { keepRecentTokens: 1 } },
      });
      await pi.terminal.waitFor(READY);
      pi.terminal.paste(command);
      pi.terminal.press("enter");
      await pi.terminal.waitFor(sign);
      await pi.terminal.waitForGone(/Running|Compacting/);
      pi.submit("fix it");
      await pi.terminal.waitFor("Current.");
      expect(pi.terminal.shows("Stale.")).toBe(false);
    },
  );
});

describe("traceless", () => {
  test.skipIf(!inject("sandbox"))(
    "typing aborts the request, and leaves the project, .git included, and the session as they were",
    async () => {
      const scratch = mkdtempSync("/var/tmp/forerun-test-");
      onTestFinished(() => rmSync(scratch, { recursive: true, force: true }));
      const gate = Promise.withResolvers();
      const commit = call("bash", { command: "git status; git commit -am fix" });
      const pi = await suggesting([{ ...EDIT, gate: gate.promise }, commit, { fault: "hang" }], {
        git: true,
        env: { FORERUN_SCRATCH_DIR: scratch },
      });
      const before = pi.snapshot();
      gate.resolve();
      await pi.terminal.waitUntil(() => stepsAsked(pi).length === 3);
      const kept = () => globSync("*/*/*", { cwd: scratch });
      expect(kept()).not.toEqual([]);
      pi.terminal.type("s");
      await pi.terminal.waitUntil(() => pi.requestsFor("fix it")[2]?.aborted);
      pi.submit("omething else");
      await pi.terminal.waitFor("OK.");
      await pi.terminal.waitUntil(() => kept().length === 0);
      expect(pi.snapshot()).toEqual(before);
      expect(JSON.stringify(pi.sessionMessages()) + pi.requestsFor("something else")[0]?.raw).not.toContain(
        "fix it",
      );
    },
  );

  test.each([undefined, "off"])("no way to .env reaches the model before Tab (sandbox: %s)", async (tier) => {
    const ways = [
      call("read", { path: ".env" }),
      call("read", { path: "notes.txt" }),
      call("bash", { command: "cat .e*" }),
      call("bash", { command: "grep -r TOKEN ." }),
      call("bash", { command: "git show HEAD:.env" }),
      call("grep", { pattern: "TOKEN", glob: ".e*" }),
      call("read", { path: "private/plan.txt" }),
    ];
    const turns = Object.fromEntries(
      ways.flatMap((way, n) => [
        [`turn ${n}`, { steps: ["Fine."], next: `way ${n}` }],
        [`way ${n}`, { steps: [way, ECHO] }],
      ]),
    );
    const pi = await startPi({
      git: true,
      files: { ".env": "TOKEN=hunter2\n", "notes.txt": { symlink: ".env" }, "private/plan.txt": "hunter2" },
      script: scriptTurns(turns),
      args: ["--tools", "read,bash,grep"],
      settings: { forerun: { maxWasteShare: 10, deniedPaths: ["private/"] } },
      env: { FORERUN_SANDBOX: tier },
    });
    for (const n of ways.keys()) {
      pi.submit(`turn ${n}`);
      await pi.waitForSuggestion(`way ${n}`);
      await pi.terminal.waitFor(/^[12] steps? ready, then/m);
      // Drops the work, so that the next turn's status line cannot be mistaken for this one.
      pi.terminal.paste("/forerun on");
      pi.terminal.press("enter");
      await pi.terminal.waitForGone(/^[12] steps? ready/m);
    }
    expect(pi.requests.filter(({ raw }) => raw.includes("hunter2"))).toEqual([]);
  });
});

describe("a fault in a speculation leaves the turn as it would be without forerun", () => {
  const once = (fault) => {
    let calls = 0;
    return () => (calls++ === 0 ? fault : "All fixed.");
  };

  test.each([
    ["429", { status: 429 }],
    ["500", { status: 500 }],
    ["cut stream", { text: "half of a broken answer here", fault: "cut" }],
  ])("%s, which is not retried", async (_, fault) => {
    const pi = await suggesting([EDIT, once(fault)], {
      settings: { retry: { provider: { maxRetries: 3 } } },
    });
    await pi.terminal.waitFor(/^2 steps ready, then .*the model call failed/m);
    expect(stepsAsked(pi)).toEqual([0, 1]);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("All fixed.");
    expect(stepsAsked(pi)).toEqual([0, 1, 1]);
    expect(pi.terminal.screen()).not.toMatch(/error|half/i);
  });

  test("a stream that is cut after Tab has joined it", async () => {
    const gate = Promise.withResolvers();
    const pi = await suggesting([
      once({ text: "half of a broken answer here", fault: "cut", gate: gate.promise }),
    ]);
    await pi.terminal.waitUntil(() => stepsAsked(pi).length === 1);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Working");
    gate.resolve();
    await pi.terminal.waitUntil(() => JSON.stringify(pi.sessionMessages()).includes("All fixed."));
    await pi.terminal.waitFor("All fixed.");
    expect(pi.terminal.screen() + JSON.stringify(pi.sessionMessages())).not.toContain("half");
  });

  test("a hang", async () => {
    const pi = await suggesting([once({ fault: "hang" })]);
    await pi.terminal.waitUntil(() => stepsAsked(pi).length === 1);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("All fixed.");
    expect(pi.requestsFor("fix it")[0]?.aborted).toBe(true);
  });

  test.each([
    ["that are not JSON", '{"path": "a.txt", "content": "cut sh'],
    ["that fail the schema", { path: "a.txt" }],
  ])("tool arguments %s", async (_, args) => {
    const pi = await suggesting([call("write", args), "Told off."]);
    await pi.terminal.waitFor(/^1 step ready, then .*bad arguments/m);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Told off.");
    expect(pi.read("a.txt")).toBe("one bug\n");
    expect(stepsAsked(pi)).toEqual([0, 1]);
  });

  test("a scratch folder that cannot be written", async () => {
    const folder = mkdtempSync(join(tmpdir(), "forerun-test-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    writeFileSync(join(folder, "file"), "");
    const pi = await suggesting([EDIT, ECHO], { env: { FORERUN_SCRATCH_DIR: join(folder, "file") } });
    await pi.terminal.waitFor(/^1 step ready, then/m);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Saw: Successfully replaced");
    expect(readFileSync(join(pi.project, "a.txt"), "utf8")).toBe("one fix\n");
    expect(stepsAsked(pi)).toEqual([0, 1]);
  });
});
