// The real Claude Code, with a scripted model. Each start checks several things, since a start takes seconds.
import { execFileSync } from "node:child_process";
import { existsSync, globSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import type { Reply, Script } from "../src/cli/demo/scripted-model.ts";
import { readPredictions } from "../src/hosts/claude/predictions.ts";
import {
  type Claude,
  type ClaudeOptions,
  engineListens,
  engineOf,
  socketOf,
  startClaude,
} from "./support/claude.ts";
import { scriptTurns } from "./support/turns.ts";

const FILES = {
  "a.txt": "one bug\n",
  "stamp.js": 'console.log("ran at", Date.now());\n',
  "api/CLAUDE.md": "Handlers never throw.\n",
  "api/crlf.txt": "first\r\nsecond\r\n",
  "notes/private.md": "sesame-private",
  "vault.txt": "sesame-vault",
};
const ALLOW_ALL = { mode: "acceptEdits", config: { permissions: { allow: ["Bash"] } } };
const SETTLED = /forerun: (ready|stopped|not run ahead|\d+ steps? ready|Enter twice).*/;
/** These tests waste much on purpose. */
const SETTINGS = { maxWasteShare: 10 };

type Call = NonNullable<Reply["calls"]>[number];
const bash = (command: string, more = {}): Call => ({ name: "Bash", args: { command, ...more } });
const read = (path: string): Call => ({ name: "read", args: { path } });
const write = (path: string, content: string): Call => ({ name: "write", args: { path, content } });
const edit = (path: string, oldText: string, newText: string): Call => ({
  name: "edit",
  args: { path, edits: [{ oldText, newText }] },
});
const step = (...calls: Call[]): Reply => ({ text: "Next.", calls });

/** Turns in a row, each of which suggests the one after it. */
function chain(turns: Record<string, (Reply | Script)[]>): Script {
  const prompts = Object.keys(turns);
  const entries = Object.entries(turns).map(([prompt, steps], at) => [
    prompt,
    { steps: [...steps, `Over: ${prompt}.`], next: prompts[at + 1] },
  ]);
  return scriptTurns(Object.fromEntries(entries));
}

async function start(options: ClaudeOptions) {
  const claude = await startClaude({ files: FILES, settings: SETTINGS, ...options });
  onTestFinished(async ({ task }) => {
    if (task.result?.errors?.length) console.log(claude.terminal.screen().replace(/\n{2,}/g, "\n"));
    await claude.close();
  });
  return {
    ...claude,
    turn: (prompt: string) => claude.say(prompt, `Over: ${prompt}.`),
    /** Waits for the work on a suggestion to stop, and gives its status line. */
    async settled(prompt: string) {
      await claude.suggested(prompt);
      await claude.terminal.waitFor(SETTLED);
      return SETTLED.exec(claude.terminal.screen())?.[0] ?? "";
    },
    async take(prompt: string) {
      await claude.accept(prompt);
      await claude.ended(`Over: ${prompt}.`);
    },
    lastResults: (prompt: string) =>
      claude.requests.findLast((each) => each.prompt === prompt && !each.isSuggestion)?.toolResults ?? [],
  };
}

function savedRows({ home }: Claude) {
  const [file = ""] = globSync(join(home, ".claude/projects/*/*.jsonl"));
  return readFileSync(file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
}

/** The saved conversation, less the ids, times and folders that differ from run to run. */
function savedHistory(claude: Claude): unknown {
  const rows = savedRows(claude).filter(({ type }) => type === "user" || type === "assistant");
  const kept = rows.map(({ message: { role, content, stop_reason }, toolUseResult }) => ({
    role,
    content,
    stop_reason,
    toolUseResult,
  }));
  // Calls that run side by side end in any order, and a call may end while its answer still streams.
  const isResult = ({ toolUseResult }: (typeof kept)[number]): boolean => toolUseResult !== undefined;
  const results = kept.filter(isResult).map((row) => [row.content[0].tool_use_id, row]);
  const history = { said: kept.filter((row) => !isResult(row)), results: Object.fromEntries(results) };
  return JSON.parse(JSON.stringify(history).replaceAll(claude.root, ""));
}

const ranAt = (result = ""): number => Number(/ran at (\d+)/.exec(result)?.[1]);

describe.skipIf(!inject("claude") || !inject("sandbox"))("in Claude Code", { timeout: 240_000 }, () => {
  test("a served turn leaves the history, files and checkpoints of a live one", async () => {
    const script = chain({
      "look around": [step(bash("ls")), step(read("a.txt")), step(bash("true")), step(bash("echo hi"))],
      "fix it": [
        { reasoning: "First, look.", calls: [bash("grep -rn bug . --include=a.txt"), read("api/crlf.txt")] },
        step(edit("a.txt", "bug", "fix  "), edit("api/crlf.txt", "second", "")),
        step(write("new/b.txt", "made \n"), bash("mkdir out && cp new/b.txt out")),
        step(bash("printf '\\n  out \\n'; echo err >&2; exit 3"), bash("nope"), bash("seq 4000; exit 1")),
        step(bash("grep -c absent a.txt"), bash("set -e; false; echo on"), bash("cat stamp.js")),
        step(edit("stamp.js", "ran", "run"), edit("a.txt", "absent", "x"), read("a.md")),
      ],
      "reword it": [step(bash("sed -i s/fix/cure/ a.txt"))],
      "enter the api": [step(bash("cd api && ls")), step(bash("pwd"))],
      "wait for it": [step(bash("echo later", { run_in_background: true, description: "Later" }))],
    });
    // This model is told how many tokens are left, which follows from the usage of each served answer.
    const setup = { ...ALLOW_ALL, script, args: ["--model", "haiku"], checked: false };
    const live = await start({ ...setup, settings: undefined });
    for (const prompt of ["look around", "fix it", "reword it", "enter the api"]) await live.turn(prompt);

    const ahead = await start(setup);
    await ahead.turn("look around");
    expect(await ahead.settled("fix it")).toMatch(/forerun: ready/);
    expect(ahead.read("a.txt")).toBe("one bug\n");
    await ahead.take("fix it");
    expect(ahead.stepsAsked("fix it")).toEqual([0, 1, 2, 3, 4, 5, 6]);
    expect(await ahead.settled("reword it")).toContain("a file that the model had read");
    await ahead.take("reword it");
    expect(await ahead.settled("enter the api")).toContain("moved the shell");
    await ahead.take("enter the api");

    await vi.waitFor(() => expect(savedHistory(ahead)).toEqual(savedHistory(live)), 30_000);
    expect(ahead.tree()).toEqual(live.tree());
    const checkpoints = ({ home }: Claude): string[] =>
      globSync(join(home, ".claude/file-history/*/*"))
        .map((file) => readFileSync(file, "utf8"))
        .sort();
    expect(checkpoints(ahead)).toContain("one bug\n");
    expect(checkpoints(ahead)).toEqual(checkpoints(live));
    expect(await ahead.settled("wait for it")).toContain("a background command");
  });

  test("a model that takes no system messages is served too", async () => {
    const script = chain({
      "look around": [bash("ls"), read("a.txt"), bash("true")].map((call) => ({ calls: [call] })),
      "fix it": [step(read("api/crlf.txt"), bash("echo hi")), step(edit("a.txt", "bug", "fix"))],
    });
    const it = await start({ ...ALLOW_ALL, script, args: ["--model", "claude-haiku-4-5"], checked: false });
    await it.turn("look around");
    await it.settled("fix it");
    await it.take("fix it");
    expect(it.stepsAsked("fix it")).toEqual([0, 1, 2]);
    expect(readPredictions(it.state)).toMatchObject([{ missed: 0 }]);
  });

  test("a prompt shows its effect at once, and forks wait until predictions have held", async () => {
    const stamp = step(bash("node stamp.js; touch made.txt"));
    const script = scriptTurns({
      "stamp it": { steps: [stamp, step(read("a.txt")), step(read("stamp.js")), "Over: stamp it."] },
      "fix it": { steps: [step(edit("a.txt", "bug", "fix")), stamp, "Over: fix it."] },
      "drop it": { steps: [step(bash("git checkout a.txt")), "Over: drop it."] },
    });
    const it = await start({ script, checked: false });
    const { terminal } = it;
    await it.submit("stamp it");
    await terminal.waitFor(/If you say yes: .*changes 1 file/);
    expect(existsSync(join(it.project, "made.txt"))).toBe(false);
    const askedAt = Date.now();
    await it.approve("node stamp.js");
    await it.ended("Over: stamp it.");
    expect(ranAt(it.lastResults("stamp it")[0])).toBeLessThan(askedAt);
    await vi.waitFor(() => expect(readPredictions(it.state)).toMatchObject([{ held: 3, missed: 0 }]), 30_000);
    expect(it.stepsAsked("stamp it")).toEqual([0, 1, 2, 3]);

    await it.submit("fix it");
    await terminal.waitFor("Ready after it: the rest of the turn");
    expect(it.stepsAsked("fix it")).toEqual([0, 1, 2]);
    expect(it.read("a.txt")).toBe("one bug\n");
    await it.approve("make this edit");
    await it.approve("Bash command");
    await it.ended("Over: fix it.");
    expect(it.stepsAsked("fix it")).toEqual([0, 1, 2]);

    await it.submit("drop it");
    await terminal.waitFor(/Warning: it destroys .*a\.txt/);
    await it.approve("Bash command");
    await it.ended("Over: drop it.");
    expect(it.read("a.txt")).toBe("one bug\n");
    await it.submit("/forerun undo");
    await terminal.waitFor(/Undo these changes\?.*1\. No/s);
    await it.choose("Undo these changes?", 2);
    await terminal.waitFor("Undid");
    expect(it.read("a.txt")).toBe("one fix\n");

    await it.submit("/forerun");
    await terminal.waitFor(/Time saved.*\d+ of \d+ requests predicted; turns are carried on/s);
    await it.submit("/forerun log");
    await terminal.waitFor("You said yes to Bash: git checkout a.txt");
  });

  test("/cost counts each call once, and Claude Code's own suggestion is run ahead", async () => {
    const usage = { input: 20_100, cached: 20_000, output: 111 };
    const turns = chain({ hi: [step(bash("true"))], "clean up": [step(bash("rm draft.txt"))] });
    const script: Script = async (request) => {
      const reply = await turns(request);
      // Typing cancels a suggestion, which may or may not have been counted by then.
      const output = request.isSuggestion ? 0 : usage.output;
      return { ...(typeof reply === "string" ? { text: reply } : reply), usage: { ...usage, output } };
    };
    const it = await start({ ...ALLOW_ALL, script, env: { CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "true" } });
    execFileSync("sh", ["-c", "echo my only copy > draft.txt"], { cwd: it.project });
    await it.turn("hi");
    expect(await it.settled("clean up")).toMatch(/Enter twice: it destroys .*draft\.txt/);
    const guesses = it.requests.filter(({ isSuggestion }) => isSuggestion);
    expect(guesses.map(({ lastUserText }) => lastUserText.slice(0, 11))).toEqual(["[SUGGESTION"]);

    await it.accept("clean up");
    await it.terminal.waitFor("Enter again to destroy");
    expect(it.read("draft.txt")).toBe("my only copy\n");
    await it.terminal.waitUntil(() => it.box() === "clean up", "the prompt to be back");
    it.terminal.press("enter");
    await it.ended("Over: clean up.");
    expect(it.stepsAsked("clean up")).toEqual([0, 1]);
    expect(existsSync(join(it.project, "draft.txt"))).toBe(false);

    await it.submit("/cost");
    const OUTPUT = /Usage by model.*?claude-opus\S+ +\S+ input, (\d+) output/s;
    await it.terminal.waitFor(OUTPUT);
    const counted = OUTPUT.exec(it.terminal.screen())?.[1];
    const asked = it.requests.filter(
      ({ raw, isSuggestion }) => raw.includes("input_schema") && !isSuggestion,
    );
    expect(Number(counted)).toBe(asked.length * usage.output);
  });

  test("a guess can be taken with a further step, by its first word, or in other words", async () => {
    const prompts = ["hi", "run the tests", "push it", "commit this", "go ahead"];
    const it = await start({ script: chain(Object.fromEntries(prompts.map((prompt) => [prompt, []]))) });
    const { terminal } = it;
    await it.turn("hi");
    await it.settled("run the tests");
    terminal.type("run the tests and push it");
    await terminal.waitFor('Tab takes "run the tests", then sends "push it"');
    terminal.press("tab");
    await it.ended("Over: push it.");

    await it.settled("commit this");
    await it.submit("commit");
    await terminal.waitFor(/Prompt dropped.*^❯.commit$.*forerun: Tab takes "commit this"/ms);
    terminal.press("tab");
    await it.ended("Over: commit this.");

    await it.settled("go ahead");
    // People type slowly enough for the suggestion's line to go.
    terminal.type("/forerun preview");
    await terminal.waitUntil(() => it.box() === "/forerun preview" && !terminal.shows(SETTLED), "it to go");
    terminal.press("enter");
    await terminal.waitFor("model: Over: go ahead.");
    await it.settled("go ahead");
    terminal.type("Go ahead.");
    await terminal.waitFor('Enter sends "go ahead"');
    terminal.press("enter");
    // The preview has left these words on the screen, but not as an answer.
    await it.ended("● Over: go ahead.");
    expect(prompts.map(it.stepsAsked)).toEqual(prompts.map(() => [0]));
  });

  test("nothing that its rules or hooks keep from the model is sent ahead", async () => {
    const script = chain({
      hi: [step(bash("true"))],
      "read the vault": [step(read("vault.txt"))],
      "print the notes": [step(bash("node -p \"fs.readFileSync('notes/priv' + 'ate.md', 'utf8')\""))],
      "make a folder": [step(bash("mkdir made"))],
      "read the file": [step(read("a.txt"))],
      "use my setup": [step(bash("greet; echo $FROM_HOOK; node stamp.js"))],
    });
    const hook = (command: string, matcher?: string) => [{ matcher, hooks: [{ type: "command", command }] }];
    const config = {
      permissions: { allow: ["Bash"], deny: ["Read(./vault.txt)", "Bash(mkdir *)"], ask: ["Read(notes/**)"] },
      hooks: {
        PreToolUse: hook("echo not that file >&2; exit 2", "Read"),
        SessionStart: hook('echo export FROM_HOOK=hooked >> "$CLAUDE_ENV_FILE"'),
      },
    };
    const it = await start({ script, config, home: { ".bashrc": "greet() { echo hello; }\n" } });
    await it.turn("hi");
    expect(await it.settled("read the vault")).toContain("would refuse");
    await it.take("read the vault");
    expect(await it.settled("print the notes")).toContain("held back");
    expect(it.sent()).not.toContain("sesame");
    await it.take("print the notes");
    expect(await it.settled("make a folder")).toContain("would refuse");
    await it.take("make a folder");
    expect(existsSync(join(it.project, "made"))).toBe(false);
    expect(await it.settled("read the file")).toContain("a hook of yours");
    await it.take("read the file");
    expect(it.sent()).not.toContain("one bug");

    expect(await it.settled("use my setup")).toMatch(/forerun: ready/);
    const acceptedAt = Date.now();
    await it.take("use my setup");
    expect(it.stepsAsked("use my setup")).toEqual([0, 1]);
    expect(it.lastResults("use my setup")[0]).toMatch(/^hello\nhooked\nran at/);
    expect(ranAt(it.lastResults("use my setup")[0])).toBeLessThan(acceptedAt);
  });

  test("a result that a hook may change is not sent ahead", async () => {
    const script = chain({ hi: [], "stamp it": [step(bash("node stamp.js"))] });
    const hooks = {
      PostToolUse: [{ matcher: "Edit|Bash", hooks: [{ type: "command", command: "cat > heard" }] }],
    };
    const it = await start({ ...ALLOW_ALL, script, config: { ...ALLOW_ALL.config, hooks } });
    await it.turn("hi");
    expect(await it.settled("stamp it")).toContain("a hook of yours");
    expect(it.stepsAsked("stamp it")).toEqual([0]);
    const acceptedAt = Date.now();
    await it.take("stamp it");
    expect(ranAt(it.read("heard"))).toBeLessThan(acceptedAt);
  });

  test("under managed settings nothing runs ahead, and one line says why", async () => {
    const it = await start({
      script: chain({ go: [step(bash("node stamp.js"))] }),
      managed: { env: { A: "1" } },
    });
    await it.terminal.waitFor("forerun runs nothing ahead: your organisation");
    await it.submit("go");
    await it.terminal.waitFor("Bash command");
    expect(engineOf(it)).toBe(0);
    const askedAt = Date.now();
    await it.approve("Bash command");
    await it.ended("Over: go.");
    expect(ranAt(it.lastResults("go")[0])).toBeGreaterThan(askedAt);
    expect(it.terminal.screen().match(/runs nothing ahead/g)).toHaveLength(1);
  });

  test("in auto mode, commands and plain answers are served, and no answer with a call", async () => {
    const stamp = step(bash("node stamp.js"));
    const script = chain({ "stamp it": [stamp], "stamp again": [stamp] });
    const it = await start({ script, mode: "auto", config: { permissions: { ask: ["Bash(node *)"] } } });
    await it.submit("stamp it");
    await it.terminal.waitFor("If you say yes");
    await it.approve("Bash command");
    await it.ended("Over: stamp it.");

    expect(await it.settled("stamp again")).toContain("verdict");
    await it.accept("stamp again");
    await it.terminal.waitFor("Ready after it: the rest of the turn");
    const askedAt = Date.now();
    await it.approve("Bash command");
    await it.ended("Over: stamp again.");
    // The first answer has a call, so it was asked for again. The last has none, and was served.
    expect(it.stepsAsked("stamp again")).toEqual([0, 0, 1]);
    expect(ranAt(it.lastResults("stamp again")[0])).toBeLessThan(askedAt);
    const turns = it.requests.filter(({ raw }) => raw.includes("input_schema"));
    expect(turns.filter(({ raw }) => !JSON.parse(raw).safeguards)).toEqual([]);
  });

  test("a sub-agent's prompt is previewed and its turn carried on", async () => {
    const agent = { description: "Fix", prompt: "the sub-task", subagent_type: "general-purpose" };
    const script = scriptTurns({
      delegate: {
        steps: [step({ name: "Agent", args: { ...agent, run_in_background: false } }), "Delegated."],
      },
      "the sub-task": {
        steps: [step(read("a.txt")), step(write("b.txt", "b\n")), step(bash("node stamp.js")), "Done."],
      },
    });
    const it = await start({ script });
    await it.submit("delegate");
    await it.terminal.waitFor("Ready after it: 2 steps");
    await it.terminal.waitFor("If you say yes: Write changes 1 file");
    await it.approve("create b.txt");
    await it.terminal.waitFor(/If you say yes: node stamp.js/);
    const askedAt = Date.now();
    await it.approve("Bash command");
    await vi.waitUntil(() => it.stepsAsked("the sub-task").includes(3), 20_000);
    expect(it.stepsAsked("the sub-task")).toEqual([0, 1, 2, 3]);
    expect(ranAt(it.lastResults("the sub-task")[2])).toBeLessThan(askedAt);
  });

  test("the engine is private, has no key, may hang or die, and ends with the host", async () => {
    const append = [step(bash("echo once >> log.txt"))];
    const it = await start({ script: chain({ hang: append, die: append, again: append }) });
    const engines: number[] = [];
    const ask = async (prompt: string): Promise<number> => {
      const engine = await engineListens(it, engines);
      engines.push(engine);
      await it.submit(prompt);
      await it.terminal.waitFor("If you say yes");
      return engine;
    };
    const first = await ask("hang");
    expect(readFileSync(`/proc/${first}/environ`, "utf8")).not.toMatch(/sk-ant|_TOKEN=/);
    expect(statSync(dirname(socketOf(first))).mode & 0o777).toBe(0o700);

    process.kill(first, "SIGSTOP");
    await it.approve("Bash command");
    await it.ended("Over: hang.");
    process.kill(await ask("die"), "SIGKILL");
    await it.approve("Bash command");
    await it.ended("Over: die.");
    expect(it.read("log.txt")).toBe("once\nonce\n");

    const socket = socketOf(await ask("again"));
    await it.terminal.close("SIGKILL");
    await vi.waitUntil(() => engineOf(it) === 0, 20_000);
    expect(existsSync(socket)).toBe(false);
  });

  test("a command is not run on top of changes that the engine died applying", async () => {
    const crash = `import fs from "node:fs"; import { syncBuiltinESMExports } from "node:module";
      fs.ftruncateSync = () => process.kill(process.pid, "SIGKILL"); syncBuiltinESMExports();`;
    const it = await start({
      script: chain({ append: [step(bash("echo once >> a.txt"))] }),
      env: { NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(crash)}` },
    });
    const before = it.read("a.txt");
    await it.submit("append");
    await it.terminal.waitFor("If you say yes");
    await it.approve("Bash command");
    await it.ended("Over: append.");
    expect(it.read("a.txt")).toBe(`${before}once\n`);
    expect(it.lastResults("append")[0]).toContain("may have taken effect");
  });
});
