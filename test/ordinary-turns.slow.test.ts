// To-do tools, reads beyond the project and questions with options, in the real hosts.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { writeFiles } from "../src/cli/demo/tree.ts";
import { startClaude } from "./support/claude.ts";
import { call, ECHO, EDIT, stepsAsked } from "./support/fix-story.ts";
import { type OpenCode, SETTINGS, shareOpenCode, shell } from "./support/opencode.ts";
import { startConversation } from "./support/pi-conversation.ts";
import { scriptTurns } from "./support/turns.ts";

const FILES = { "a.txt": "one bug\n" };
const OPTIONS = [
  { label: "Leave it", description: "No change" },
  { label: "Mend it (Recommended)", description: "Edit" },
];
const READY = 'Ready if you choose "Mend it (Recommended)": the rest of the turn · 1 file +1 −1';
/** Beside the project: a library, and a stand-in for gh that notes its calls. */
const HOME = {
  "lib/one.txt": "first\n",
  "lib/two.txt": "second\n",
  "bin/gh": { content: '#!/bin/sh\necho "$*" >> "$HOME/heard"\necho open\n', mode: 0o755 },
  heard: "",
};
const heard = ({ home }) => readFileSync(join(home, "heard"), "utf8");
const show = ({ terminal }) => process.env.SHOW_SCREENS && console.log(terminal.screen());

test("pi", async () => {
  const examples = new URL(
    "../node_modules/@earendil-works/pi-coding-agent/examples/extensions/",
    import.meta.url,
  );
  const extensions = Object.fromEntries(
    ["todo.ts", "question.ts"].map((name) => [name, readFileSync(new URL(name, examples), "utf8")]),
  );
  const pi = await startConversation({
    files: FILES,
    extensions,
    settings: {
      defaultTools: ["read", "edit", "bash", "todo", "question"],
      forerun: { maxWasteShare: 10 },
    },
    agentFiles: { "bin/gh": HOME["bin/gh"] },
  });
  writeFiles(pi.home, HOME);
  const todo = (action, more = {}) => call("todo", { action, ...more });
  const gh = call("bash", { command: "gh pr view 7" });

  await pi.live([todo("add", { text: "look" }), call("read", { path: "../lib/one.txt" })]);
  await pi.ahead(todo("add", { text: "dropped" }), gh, ECHO);
  await pi.ahead(todo("clear"), gh, ECHO);
  await pi.terminal.waitFor("/forerun allow gh pr view");
  show(pi);
  expect(heard(pi)).toBe("");
  pi.submit("/forerun allow gh pr view");
  await pi.terminal.waitFor("From now on");
  expect(pi.settings().forerun.networkCommands).toEqual(["gh pr view"]);

  const steps = [
    todo("add", { text: "mend" }),
    todo("toggle", { id: 1 }),
    call("read", { path: "../lib/two.txt" }),
    gh,
  ];
  const { prompt, status } = await pi.ahead(...steps, todo("list"), ECHO);
  expect(status).toMatch(/^ready/);
  pi.terminal.press("tab");
  await pi.ended("Saw: [x] #1: look|[ ] #2: mend");
  expect(stepsAsked(pi, prompt)).toEqual([0, 1, 2, 3, 4, 5]);

  await pi.live([call("question", { question: "The bug?", options: OPTIONS }), EDIT], async () => {
    await pi.terminal.waitFor(READY);
    show(pi);
    expect(pi.read("a.txt")).toBe("one bug\n");
    await pi.terminal.answer("1. Leave it", "down");
    pi.terminal.press("enter");
  });
  expect([pi.read("a.txt"), stepsAsked(pi, pi.requests.at(-1).prompt)]).toEqual(["one fix\n", [0, 1, 2]]);
  expect(pi.terminal.shows("Ready if")).toBe(false);
}, 180_000);

describe.skipIf(!inject("opencode"))("OpenCode", { timeout: 180_000 }, () => {
  const edit = call("edit", { path: "a.txt", oldString: "bug", newString: "fix" });
  const permissions = [
    { action: "shell", resource: "gh pr view *", effect: "allow" },
    { action: "shell", resource: "rm *", effect: "ask" },
    { action: "webfetch", resource: "*/docs", effect: "allow" },
    { action: "external_directory", resource: "*/lib/*", effect: "allow" },
  ];
  let oc: OpenCode;
  const config = { permissions, experimental: { todo: true } };
  shareOpenCode({ settings: SETTINGS, files: FILES, home: HOME, config }, (shared) => {
    oc = shared;
  });

  test("runs past its to-do tool, a folder that was read in, and the network reads that a rule names", async () => {
    const paths = [];
    const site = createServer((request, response) =>
      response.end(`page ${paths.push(request.url) && request.url}`),
    );
    await once(site.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void site.close());
    const fetch = (path) => call("webfetch", { url: `http://127.0.0.1:${site.address().port}${path}` });
    const read = (name) => call("read", { path: join(oc.home, "lib", name) });
    const todos = ["completed", "in_progress", "pending", "cancelled"].map((status) => ({
      content: `a "${status}" task`,
      status,
    }));
    const steps = [
      call("todowrite", { todos }),
      read("two.txt"),
      shell("gh pr view 7"),
      fetch("/docs"),
      fetch("/other"),
      "Over.",
    ];
    await oc.fresh(
      scriptTurns({ hi: { steps: [read("one.txt"), "Hello."], next: "fix it" }, "fix it": { steps } }),
    );
    await oc.say("hi", "Hello.");
    expect(await oc.settled("fix it")).toMatch(/^9 steps ready.*webfetch.*uses the network/);
    expect([paths, heard(oc), oc.terminal.shows("task")]).toEqual([["/docs"], "pr view 7\n", false]);
    oc.terminal.press("tab");
    await oc.ended("Over.");
    expect(stepsAsked(oc)).toEqual([0, 1, 2, 3, 4, 5]);
  });

  test.for([
    ["the recommended option is served", ["down", "enter"], [0, 1, 2]],
    ["another option runs live", ["enter"], [0, 1, 2, 1, 2]],
  ])("at a question, %s", async ([, keys, asked]) => {
    const question = call("question", {
      questions: [{ question: "The bug?", header: "Bug", options: OPTIONS }],
    });
    await oc.fresh(scriptTurns({ "fix it": { steps: [question, edit, "Over."] } }));
    await oc.submit("fix it");
    await oc.terminal.waitFor(READY);
    await oc.terminal.waitFor("1. Leave it");
    show(oc);
    expect(oc.read("a.txt")).toBe("one bug\n");
    for (const key of keys) oc.terminal.press(key);
    await oc.ended("Over.");
    expect([oc.read("a.txt"), stepsAsked(oc), oc.terminal.shows("Ready if")]).toEqual([
      "one fix\n",
      asked,
      false,
    ]);
  });

  test.skipIf(!inject("sandbox"))(
    "a sub-agent's question has its preview, and the yes can be undone",
    async () => {
      const subagent = call("subagent", { agent: "general", description: "Tidy", prompt: "tidy up" });
      const tidying = ({ step }) => (step === 0 ? shell("rm notes.txt") : "Tidied.");
      await oc.fresh(scriptTurns({ "fix it": { steps: [subagent, "Over."] } }, tidying));
      writeFiles(oc.project, { "notes.txt": "mine\n" });
      await oc.submit("fix it");
      await oc.terminal.waitFor(/If you say yes: rm .*Warning: it destroys .*notes\.txt/s);
      show(oc);
      expect(oc.read("notes.txt")).toBe("mine\n");
      await oc.approve();
      await oc.ended("Over.");
      expect(oc.tree()).not.toHaveProperty(["notes.txt"]);
      await oc.command("/forerun undo");
      await oc.terminal.answer("Tab yes", "tab");
      await oc.terminal.waitFor("Undid");
      expect(oc.read("notes.txt")).toBe("mine\n");
    },
  );
});

describe.skipIf(!inject("claude"))("Claude Code", { timeout: 240_000 }, () => {
  const say = (name, args = {}) => ({ text: "Next.", ...call(name, args) });
  const edit = say("edit", { path: "a.txt", edits: [{ oldText: "bug", newText: "fix" }] });

  /** The model gives these answers in order. Claude Code puts texts of its own among the prompts, so none is looked at. */
  async function start(answers, guesses, options) {
    const placeOf = ({ messages }) => messages.filter(({ role }) => role === "assistant").length;
    const claude = await startClaude({
      files: FILES,
      home: HOME,
      settings: { maxWasteShare: 10 },
      script(request) {
        const guess = guesses[answers[placeOf(request) - 1]];
        if (request.isSuggestion) return guess ? `0.9 ${guess}` : "";
        const answer = answers[placeOf(request)] ?? "OK.";
        return typeof answer === "function" ? answer(request) : answer;
      },
      ...options,
    });
    onTestFinished(claude.close);
    /** The places of the answers that the model was asked for more than once. */
    const repeated = () =>
      claude.requests
        .filter(({ isSuggestion }) => !isSuggestion)
        .map(placeOf)
        .filter((place, at, all) => all.indexOf(place) < at);
    return { ...claude, repeated };
  }

  test("runs past its task tools, a folder that was read in, an allowed gh and a question", async () => {
    const read = (name) => say("read", { path: `../lib/${name}` });
    const task = (subject) => call("TaskCreate", { subject, description: "Soon" }).calls;
    const answers = [
      say("ToolSearch", { query: "select:TaskCreate,TaskUpdate,TaskList,TaskGet", max_results: 5 }),
      { text: "Next.", calls: task("Look") },
      ...Array(5).fill(read("one.txt")),
      "Hello.",
      { text: "Next.", calls: [...task("Mend"), ...task("Test")] },
      say("TaskUpdate", { taskId: "1", status: "completed", subject: "Look" }),
      read("two.txt"),
      say("TaskUpdate", { taskId: "3", addBlockedBy: ["1", "2"], owner: "me" }),
      say("Bash", { command: "gh pr view 7" }),
      say("TaskList"),
      say("TaskGet", { taskId: "2" }),
      say("AskUserQuestion", {
        questions: [{ question: "The bug?", header: "Bug", multiSelect: false, options: OPTIONS }],
      }),
      edit,
      "Over.",
    ];
    const allow = ["Bash(gh pr view:*)", "Read(~/lib/**)"];
    const claude = await start(
      answers,
      { "Hello.": "fix it" },
      {
        mode: "acceptEdits",
        env: { CLAUDE_CODE_ENABLE_TODO_TOOLS: "1" },
        config: { permissions: { allow } },
      },
    );
    writeFiles(claude.root, { "bin/gh": HOME["bin/gh"] });
    await claude.say("hi", "Hello.");
    await claude.suggested("fix it");
    await claude.terminal.waitFor(/16 steps ready, then AskUserQuestion/);
    expect([heard(claude), claude.terminal.shows("Mend")]).toEqual(["pr view 7\n", false]);
    await claude.accept("fix it");
    await claude.terminal.waitFor(READY);
    show(claude);
    expect(claude.read("a.txt")).toBe("one bug\n");
    await claude.choose("The bug?", 2);
    await claude.ended("Over.");
    expect([claude.read("a.txt"), claude.repeated()]).toEqual(["one fix\n", []]);
  });

  test("guesses after a switch out of plan mode, and works ahead of a plan's approval", async () => {
    const planFile = ({ raw }) => /\/[^\s"\\]*plans\/[\w-]+\.md/.exec(raw)?.[0];
    const answers = [
      say("ToolSearch", { query: "select:EnterPlanMode,ExitPlanMode", max_results: 5 }),
      "Hello.",
      say("EnterPlanMode"),
      (request) => say("Write", { file_path: planFile(request), content: "# Plan\n\nMend it.\n" }),
      say("ExitPlanMode"),
      say("read", { path: "a.txt" }),
      edit,
      "Over.",
    ];
    const claude = await start(answers, { "Hello.": "plan it" }, { mode: "plan" });
    await claude.say("hi", "Hello.");
    await claude.submit("/forerun");
    await claude.terminal.waitFor("plan mode is on");
    const mode = () => /(?:⏸|⏵⏵) .*? on\b/.exec(claude.terminal.screen())?.[0];
    while (!mode()?.includes("manual")) {
      const before = mode();
      claude.terminal.press("shift+tab");
      await claude.terminal.waitUntil(() => ![before, undefined].includes(mode()), "the next mode");
      await claude.suggested("plan it");
    }
    await claude.accept("plan it");
    await claude.terminal.waitFor('Ready if you choose "Yes, manually approve edits": the rest of the turn');
    show(claude);
    await claude.choose("Would you like to proceed?", 2);
    await claude.approve("a.txt");
    await claude.ended("Over.");
    expect([claude.read("a.txt"), claude.repeated()]).toEqual(["one fix\n", []]);
  });
});
