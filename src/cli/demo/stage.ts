import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { rgPath } from "@vscode/ripgrep";
import { cacheFolder } from "../../base/files/folders.ts";
import { type Script, type ScriptedModel, startScriptedModel } from "./scripted-model.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";
import { type Files, writeFiles } from "./tree.ts";

export const FORERUN_BIN = fileURLToPath(new URL("../../../bin/forerun.js", import.meta.url));

export interface StageOptions {
  script: Script;
  /** The project's files. */
  files?: Files;
  /** Makes the project a repository, with its files committed. */
  git?: boolean;
  /** The project folder's name. */
  name?: string;
  /** Added to pi's settings.json. */
  settings?: Record<string, unknown>;
  /** Files for pi's agent folder, such as `extensions/guard.ts`. */
  agentFiles?: Files;
  env?: Record<string, string | undefined>;
}

/** A project, a home folder and a scripted model for pi to run in, none of them the user's. */
export interface Stage {
  root: string;
  project: string;
  home: string;
  agentDir: string;
  env: Record<string, string | undefined>;
  model: ScriptedModel;
  /** Runs git in the project and returns what it printed. */
  git(...args: string[]): string;
  remove(): Promise<void>;
}

/** The provider is `scripted`; the first model is the default. */
const MODELS = ["scripted-model", "scripted-fast", "scripted-other"];

/** Nothing else is passed on, so that no key, proxy or git setting of the user's takes part. */
const INHERITED =
  /^(PATH|LANG|LC_\w+|TERM\w*|COLORTERM|TMPDIR|NODE_COMPILE_CACHE|FORERUN_SANDBOX|SystemRoot)$/;

export async function createStage(options: StageOptions): Promise<Stage> {
  const root = realpathSync.native(mkdtempSync(join(tmpdir(), "forerun-")));
  const home = join(root, "home");
  const project = join(home, options.name ?? "project");
  const agentDir = join(home, ".pi", "agent");
  const model = await startScriptedModel(options.script);
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => INHERITED.test(name))),
    HOME: home,
    USERPROFILE: home,
    PI_OFFLINE: "1",
    PI_SKIP_VERSION_CHECK: "1",
    GIT_CONFIG_NOSYSTEM: "1",
    // The user's own cache folder, because pi and the sandbox programs are installed there.
    FORERUN_CACHE_DIR: cacheFolder(),
    FORERUN_STATE_DIR: join(root, "state"),
    FORERUN_SCRATCH_DIR: process.env.FORERUN_SCRATCH_DIR,
    ...options.env,
  };
  const stage: Stage = {
    root,
    project,
    home,
    agentDir,
    env: Object.fromEntries(Object.entries(env).filter(([, value]) => value !== undefined)),
    model,
    git: (...args) => execFileSync("git", args, { cwd: project, env, encoding: "utf8", stdio: "pipe" }),
    async remove() {
      await model.close();
      rmSync(root, { recursive: true, force: true, maxRetries: 3 });
    },
  };
  try {
    furnish(stage, options);
  } catch (error) {
    await stage.remove();
    throw error;
  }
  return stage;
}

export async function onStage<T>(options: StageOptions, use: (stage: Stage) => Promise<T>): Promise<T> {
  const stage = await createStage(options);
  try {
    return await use(stage);
  } finally {
    await stage.remove();
  }
}

function furnish({ root, home, project, agentDir, model, git }: Stage, options: StageOptions): void {
  const cost = { input: 3, output: 15, cacheRead: 0.3, cacheWrite: 0 };
  const models = MODELS.map((id) => ({ id, contextWindow: 1_000_000, cost }));
  const scripted = { baseUrl: model.url, api: "openai-completions", apiKey: "none", models };
  const settings = { defaultProvider: "scripted", defaultModel: MODELS[0], quietStartup: true };
  writeFiles(agentDir, {
    "models.json": JSON.stringify({ providers: { scripted } }),
    "settings.json": JSON.stringify({ ...settings, ...options.settings }),
    // Offline, pi cannot download the ripgrep that its grep tool runs.
    [`bin/${basename(rgPath)}`]: { content: readFileSync(rgPath), mode: 0o755 },
    ...options.agentFiles,
  });
  writeFiles(home, {
    ".gitconfig": "[user]\nname = forerun\nemail = forerun@example.com\n[init]\ndefaultBranch = main\n",
  });
  // This is not the user's first start, so nothing is said about the sandbox.
  writeFiles(root, { "state/started": "" });
  mkdirSync(project, { recursive: true });
  writeFiles(project, options.files ?? {});
  if (!options.git) return;
  git("init");
  git("add", "--all");
  git("commit", "--allow-empty", "--message", "Start");
}

/** Starts pi on the stage, with forerun unless `argv` says otherwise, and waits until it takes input. */
export async function openPi(stage: Stage, options: Partial<TerminalOptions> = {}): Promise<Terminal> {
  const terminal = new Terminal({
    argv: [process.execPath, FORERUN_BIN],
    cwd: stage.project,
    env: stage.env,
    ...options,
  });
  try {
    // pi draws its editor before it listens to it, and sets the title once its extensions have started.
    await terminal.waitUntil(() => terminal.title, "pi to start");
  } catch (error) {
    await terminal.close();
    throw error;
  }
  return terminal;
}

/** Types a prompt and sends it. */
export function submit(terminal: Terminal, prompt: string): void {
  terminal.type(prompt);
  terminal.press("enter");
}

/** Whether the editor holds this ghost text, followed by its Tab hint. */
export function showsSuggestion(terminal: Terminal, text: string): boolean {
  const lines = terminal.screen().split("\n");
  return lines.some((line) => line.trimStart().startsWith(text) && /\bTab\b/.test(line));
}

/** The status line, once the speculation has finished or reached a boundary. */
export function settledStatus(terminal: Terminal): string | undefined {
  return /^ *((?:ready|\d+ steps? ready)\b.*)$/m.exec(terminal.screen())?.[1];
}
