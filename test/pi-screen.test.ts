import { createServer } from "node:net";
import { dirname, join } from "node:path";
import { describe, expect, inject, test, vi } from "vitest";
import { findPi } from "../src/cli/pi-package.ts";
import { call, ECHO, EDIT, READ, stepsAsked, suggesting } from "./support/fix-story.ts";
import { scriptTurns, startPi } from "./support/pi.ts";

const READY = /^ready/m;
const HINT = /\bTab\b/;

const prompts = (pi) =>
  pi.sessionMessages().flatMap(({ role, content }) => (role === "user" ? content[0].text : []));

describe("keys", () => {
  test("Tab, Tab, Tab: each pipelined suggestion is shown and run ahead, and asked for once", async () => {
    const turns = {
      "fix it": { steps: [EDIT, "Fixed."], next: "read it back" },
      "read it back": { steps: [READ, "Read."], next: "say bye" },
      "say bye": { steps: ["Bye."] },
    };
    const pi = await suggesting([], { turns });
    expect(pi.terminal.isDim("fix it")).toBe(true);
    for (const prompt of Object.keys(turns)) {
      await pi.waitForSuggestion(prompt);
      await pi.terminal.waitFor(READY);
      pi.terminal.press("tab");
      await pi.ended(turns[prompt].steps.at(-1));
    }
    await pi.terminal.waitUntil(() => pi.requests.filter(({ isSuggestion }) => isSuggestion).length >= 4);
    expect(
      pi.requests.map(({ prompt, step, isSuggestion }) => (isSuggestion ? "?" : `${prompt} ${step}`)),
    ).toEqual([
      "hi 0",
      "?",
      "fix it 0",
      "fix it 1",
      "?",
      "read it back 0",
      "read it back 1",
      "?",
      "say bye 0",
      "?",
    ]);
  });

  test("Enter on an empty line does nothing, and Right fills the editor for extending", async () => {
    const pi = await suggesting(["Fixed."]);
    pi.terminal.press("enter");
    pi.terminal.press("right");
    await pi.terminal.waitUntil(() => !pi.terminal.isDim("fix it"));
    pi.submit(" gently");
    await pi.terminal.waitFor("OK.");
    expect(prompts(pi)).toEqual(["hi", "fix it gently"]);
  });

  test("Enter accepts with acceptOnEnter", async () => {
    const pi = await suggesting(["Fixed."], { settings: { forerun: { acceptOnEnter: true } } });
    pi.terminal.press("enter");
    await pi.terminal.waitFor("Fixed.");
    expect(stepsAsked(pi)).toEqual([0]);
  });

  test("Esc, a paste and typing dismiss, and the suggestion comes back with its work in an emptied editor", async () => {
    const pi = await suggesting([EDIT, "Fixed."]);
    const { terminal } = pi;
    for (const dismiss of [
      () => terminal.press("escape"),
      () => terminal.paste("fix"),
      () => terminal.type("z"),
    ]) {
      await terminal.waitFor(READY);
      dismiss();
      await terminal.waitForGone(HINT);
      terminal.type("z");
      terminal.press("ctrl+u");
      await pi.waitForSuggestion("fix it");
    }
    expect(pi.read("a.txt")).toBe("one bug\n");
    terminal.press("tab");
    await terminal.waitFor("Fixed.");
    expect(stepsAsked(pi)).toEqual([0, 1]);
  });

  test("a Tab that comes before the next suggestion opens no file list", async () => {
    const gate = Promise.withResolvers();
    const turns = { "fix it": { steps: [{ text: "Fixed.", gate: gate.promise }], next: "say bye" } };
    const pi = await suggesting([], { turns, files: { "a.txt": "", "b.txt": "" } });
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Working");
    pi.terminal.press("tab");
    gate.resolve();
    await pi.waitForSuggestion("say bye");
    expect(pi.terminal.shows("b.txt")).toBe(false);
  });

  test("Up recalls earlier prompts after /new", async () => {
    const pi = await suggesting(["Fixed."]);
    pi.terminal.paste("/new");
    pi.terminal.press("enter");
    await pi.terminal.waitFor(/New session/i);
    await pi.terminal.waitUntil(() => pi.terminal.press("up") ?? pi.terminal.shows(/^hi/m));
  });

  test("an editor that another extension installs later gets ghost text too", async () => {
    const late = `import { CustomEditor } from "@earendil-works/pi-coding-agent";
      class Mine extends CustomEditor { render(width) { return [...super.render(width), "my editor"]; } }
      export default (pi) => pi.registerCommand("mine", { handler: async (_, ctx) => ctx.ui.setEditorComponent((...args) => new Mine(...args)) });`;
    const pi = await suggesting(["Fixed."], {
      extensions: { "late.ts": late },
      settings: { forerun: { maxWasteShare: 10 } },
    });
    pi.terminal.paste("/mine");
    pi.terminal.press("enter");
    await pi.terminal.waitFor("my editor");
    pi.submit("hi");
    await pi.waitForSuggestion("fix it");
    expect(pi.terminal.shows("my editor")).toBe(true);
  });

  test("pi's own Tab completion still works", async () => {
    const pi = await suggesting(["Fixed."]);
    pi.terminal.type("see ./a.t");
    pi.terminal.press("tab");
    await pi.terminal.waitFor("see ./a.txt");
  });

  test("Down cycles, typing a start selects, Tab completes it, and speculation follows without repeating a call", async () => {
    const turns = { "commit this": { steps: ["Committed."] }, "run the tests": { steps: ["Passed."] } };
    const pi = await suggesting(["Fixed."], {
      guess: "fix it\n0.3 commit this\n0.1 run the tests",
      turns,
      // A guess made ahead that Down cuts short is waste, and would use up the default budget.
      settings: { forerun: { maxWasteShare: 10 } },
    });
    await pi.terminal.waitFor(READY);
    pi.terminal.press("down");
    await pi.waitForSuggestion("commit this");
    await pi.terminal.waitFor("↓ 2/3");
    await pi.terminal.waitUntil(() => pi.requestsFor("commit this")[0]?.answered);
    pi.terminal.press("down");
    await pi.terminal.waitFor("not run ahead · the guess is unsure (10%)");
    pi.terminal.type("fi");
    await pi.waitForSuggestion("fix it");
    expect([pi.terminal.isDim("fi"), pi.terminal.isDim("x it")]).toEqual([false, true]);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Tab accept");
    expect([pi.terminal.isDim("x it"), prompts(pi)]).toEqual([false, ["hi"]]);
    await pi.tabAgain();
    await pi.ended("Fixed.");
    expect(["fix it", ...Object.keys(turns)].map((prompt) => stepsAsked(pi, prompt))).toEqual([[0], [0], []]);
  });

  test("ghost text coexists with another extension's editor", async () => {
    const editor = `import { CustomEditor } from "@earendil-works/pi-coding-agent";
      class Mine extends CustomEditor { render(width) { return [...super.render(width), "my editor"]; } }
      export default (pi) => pi.on("session_start", (_, ctx) => ctx.ui.setEditorComponent((...args) => new Mine(...args)));`;
    const pi = await suggesting(["Fixed."], { extensions: { "editor.ts": editor } });
    expect(pi.terminal.shows("my editor")).toBe(true);
    pi.terminal.press("tab");
    await pi.terminal.waitFor("Fixed.");
  });
});

describe("what Tab will do", () => {
  test("Left and /forerun preview show the steps and the diff, and dismiss nothing", async () => {
    const write = call("write", { path: "b.txt", content: "\x1b]0;owned\x07\x1b[2Jplain\n" });
    const pi = await suggesting([EDIT, write, "Fixed."], { columns: 60, env: { NO_COLOR: "1" } });
    await pi.terminal.waitFor(/^ready · 2 files \+2 −1 · saves/m);
    pi.terminal.press("left");
    await pi.terminal.waitFor(/edit: a\.txt.*-one bug\s+\+one fix.*\+plain/s);
    expect(pi.terminal.title).not.toBe("owned");
    pi.terminal.press("escape");
    await pi.terminal.waitForGone("+one fix");
    pi.submit("/forerun preview");
    await pi.terminal.waitFor("+one fix");
    await pi.waitForSuggestion("fix it");
    pi.terminal.press("tab");
    await pi.terminal.waitForGone("Preview");
    await pi.ended("Fixed.");
    expect(stepsAsked(pi)).toEqual([0, 1, 2]);

    pi.submit("/forerun");
    await pi.terminal.waitFor(
      /Offers +1, of which 1 accepted.*Time saved.*Used +\$.*Suggestions.*Prompt cache +\d+%.*hit rate/s,
    );
  });

  test("a long suggestion is wholly on a narrow screen", async () => {
    const guess = "rename internationalisation helpers throughout the configuration documentation afterwards";
    const pi = await startPi({
      columns: 60,
      script: scriptTurns({ hi: { steps: ["Hello."], next: guess } }),
    });
    pi.submit("hi");
    await pi.terminal.waitFor(HINT);
    expect(pi.terminal.screen().replaceAll("\n", "")).toContain(guess);
  });

  test("without a sandbox a command is a boundary, and the status line says so once", async () => {
    const steps = [call("bash", { command: "touch made" }), "Made."];
    const turns = { "fix it": { steps, next: "once more" }, "once more": { steps } };
    const pi = await suggesting([], { turns, env: { FORERUN_SANDBOX: "off" } });
    await pi.terminal.waitFor("1 step ready, then touch made runs live · no sandbox");
    pi.terminal.press("tab");
    await pi.waitForSuggestion("once more");
    await pi.terminal.waitFor("1 step ready, then touch made runs live");
    expect(pi.terminal.shows("sandbox")).toBe(false);
    expect(pi.read("made")).toBe("");
  });

  test.skipIf(!inject("sandbox"))(
    "a Tab during a command runs it exactly once, after the edit before it",
    async () => {
      const files = { "a.txt": "one bug\n", "slow.sh": "sleep 2; cat a.txt >> log.txt\n" };
      const pi = await suggesting([EDIT, call("bash", { command: "sh slow.sh" }), "Ran."], { files });
      await pi.terminal.waitFor(/^running · step 4/m);
      pi.terminal.press("tab");
      await pi.terminal.waitFor("Ran.");
      expect(pi.read("log.txt")).toBe("one fix\n");
      expect(stepsAsked(pi)).toEqual([0, 1, 2]);
    },
  );
});

describe.skipIf(!inject("sandbox"))("a joined command", () => {
  /** A command that has only just begun is started again instead, so Tab is pressed later. */
  async function joined(script) {
    const files = { "slow.sh": script };
    const pi = await suggesting([call("bash", { command: "sh slow.sh" }), ECHO], { files });
    await pi.terminal.waitFor(/^running · step 2/m);
    await new Promise((resolve) => setTimeout(resolve, 2000));
    pi.terminal.press("tab");
    return pi;
  }

  test("shows its output while it runs", async () => {
    const pi = await joined("echo $((6 * 7))nd line; sleep 600");
    await pi.terminal.waitFor(/^ +42nd line/m);
    pi.terminal.press("escape");
    await pi.terminal.waitFor("aborted");
  });

  test("goes live once it serves a port, so that the user can reach it", async () => {
    const probe = createServer();
    await new Promise((resolve) => probe.listen(0, "127.0.0.1", resolve));
    const { port } = probe.address();
    await new Promise((resolve) => probe.close(resolve));
    const server = `require("http").createServer((_, r) => r.end("mine", process.exit)).listen(${port}, "127.0.0.1", () => console.log(6 * 7))`;
    const pi = await joined(`sleep 4; node -e '${server}'`);
    await vi.waitFor(
      async () => expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe("mine"),
      { timeout: 40_000, interval: 200 },
    );
    await pi.terminal.waitFor("Saw: 42.");
  });
});

describe("no suggestion", () => {
  const guesses = (pi) => pi.requests.filter(({ isSuggestion }) => isSuggestion);
  const why = async (pi, reason) => {
    await pi.terminal.waitForGone("Working");
    pi.submit("/forerun");
    await pi.terminal.waitFor(reason);
    expect(guesses(pi)).toEqual([]);
  };

  test("after an error", async () => {
    const pi = await startPi({ script: () => ({ status: 400 }) });
    pi.submit("hi");
    await pi.terminal.waitFor("scripted error");
    await why(pi, "the turn failed");
  });

  test("in plan mode", async () => {
    const pi = await startPi({ script: () => "Hello.", settings: { forerun: { approvalMode: "plan" } } });
    pi.submit("hi");
    await pi.terminal.waitFor("Hello.");
    await why(pi, "plan mode");
  });

  test("under pi's example plan-mode extension, until the user leaves it", async () => {
    const example = join(dirname(findPi().bin), "../../examples/extensions/plan-mode/index.ts");
    const pi = await startPi({
      script: ({ isSuggestion }) => (isSuggestion ? "0.9 build it" : "Hello."),
      args: ["-e", example, "--plan"],
    });
    pi.submit("hi");
    await pi.terminal.waitFor("Hello.");
    await why(pi, "plan mode is on");
    pi.submit("/plan");
    await pi.waitForSuggestion("build it");
    expect(pi.requestsFor("build it")).toEqual([]);
  });

  test("with a dialog open", async () => {
    const dialog = `export default (pi) => pi.on("agent_end", (_, ctx) => void ctx.ui.confirm("Sure?", "Really"));`;
    const pi = await startPi({ script: () => "Hello.", extensions: { "dialog.ts": dialog } });
    pi.submit("hi");
    await pi.terminal.answer("Sure?", "enter");
    await pi.terminal.waitForGone("Sure?");
    await why(pi, "a dialog was open");
  });
});
