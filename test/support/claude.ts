import { readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { testedClaude } from "../../src/cli/claude-package.ts";
import { createStage } from "../../src/cli/demo/stage.ts";
import { Terminal } from "../../src/cli/demo/terminal.ts";
import { type Files, snapshotTree, writeFiles } from "../../src/cli/demo/tree.ts";
import { type ClaudeScript, startClaudeModel } from "./claude-model.ts";

const PLUGIN = fileURLToPath(new URL("../../src/hosts/claude/mod", import.meta.url));
const RELAY = fileURLToPath(new URL("claude-relay.ts", import.meta.url));
const PORT = 8642;
const KEY = "sk-ant-fake-key-for-a-scripted-model";
const START_MS = 90_000;
/** The managed settings go on a layer over /etc that only this mount namespace has. */
const ENTER = `ip link set lo up || exit
[ -z "$0" ] || mount -t overlay overlay -o "lowerdir=$0:/etc" /etc || exit
exec "$@"`;

export interface ClaudeOptions {
  script: ClaudeScript;
  files?: Files;
  /** Files for the home folder. */
  home?: Files;
  /** forerun's settings. Without them, Claude Code has no forerun. */
  settings?: Record<string, unknown>;
  /** Claude Code's own settings.json. */
  config?: Record<string, unknown>;
  /** An organisation's managed settings. */
  managed?: Record<string, unknown>;
  /** Files for forerun's state folder. */
  state?: Files;
  mode?: string;
  args?: string[];
  env?: Record<string, string>;
  rows?: number;
}

/** Real Claude Code in a terminal, with a fake key, in a namespace that has only loopback. The caller must `close` it. */
export async function startClaude(options: ClaudeOptions) {
  const program = await testedClaude(console.error);
  const stage = await createStage({ files: options.files, git: true, script: () => "" });
  const socket = join(stage.root, "model.sock");
  const model = await startClaudeModel(socket, options.script);
  writeFiles(stage.home, {
    ".claude.json": JSON.stringify({
      hasCompletedOnboarding: true,
      customApiKeyResponses: { approved: [KEY.slice(-20)], rejected: [] },
      projects: { [stage.project]: { hasTrustDialogAccepted: true } },
    }),
    ".claude/settings.json": JSON.stringify(options.config ?? {}),
    ".claude/forerun.json": JSON.stringify(options.settings ?? {}),
    ...options.home,
  });
  writeFiles(join(stage.root, "state"), options.state ?? {});
  const etc = options.managed ? join(stage.root, "etc") : "";
  if (etc) writeFiles(etc, { "claude-code/managed-settings.json": JSON.stringify(options.managed) });
  const env = {
    ...stage.env,
    PATH: [dirname(process.execPath), stage.env.PATH].join(delimiter),
    SHELL: "/bin/bash",
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${PORT}`,
    ANTHROPIC_API_KEY: KEY,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    CLAUDE_CODE_TMPDIR: stage.root,
    ...options.env,
  };
  const terminal = new Terminal({
    argv: [
      "unshare",
      ...["--user", "--map-root-user", "--net", "--mount", "sh", "-c", ENTER, etc],
      ...[process.execPath, RELAY, String(PORT), socket, program],
      ...["--permission-mode", options.mode ?? "manual"],
      ...(options.settings ? ["--plugin-dir", PLUGIN] : []),
      ...(options.args ?? []),
    ],
    cwd: stage.project,
    env,
    columns: 110,
    rows: options.rows ?? 60,
  });
  const { requests } = model;

  const it = {
    ...stage,
    env,
    terminal,
    requests,

    /** The prompt box's text, ghost text included. */
    box: () => [...terminal.screen().matchAll(/^─+.*\n❯\s?(.*)/gm)].at(-1)?.[1] ?? "",

    async submit(prompt: string) {
      terminal.type(prompt);
      await terminal.waitUntil(() => it.box().includes(prompt), `"${prompt}" in the prompt box`);
      terminal.press("enter");
    },

    ended: (closing: string) =>
      terminal.waitUntil(
        () => terminal.shows(closing) && !terminal.shows("esc to interrupt"),
        `the turn to end with ${closing}`,
      ),

    /** Sends a prompt, and waits for the words that end its turn. */
    async say(prompt: string, closing: string) {
      await it.submit(prompt);
      await it.ended(closing);
    },

    /** Says yes to the dialog that shows these words. Claude Code ignores keys just after a dialog has opened. */
    async approve(words: string | RegExp) {
      await terminal.waitFor(words);
      await terminal.waitFor("❯ 1. Yes");
      terminal.type("1");
      const again = setInterval(() => terminal.shows(words) && terminal.type("1"), 1500);
      await terminal.waitForGone(words).finally(() => clearInterval(again));
    },

    requestsFor: (prompt: string) =>
      requests.filter((each) => each.kind === "turn" && each.prompt === prompt),
    read: (name: string) => readFileSync(join(stage.project, name), "utf8"),
    tree: () => snapshotTree(stage.project, [".git"]),

    async close() {
      await terminal.close();
      await model.close();
      await stage.remove();
    },
  };
  await terminal.waitFor(/^❯/m, START_MS).catch(async (error) => {
    await it.close();
    throw error;
  });
  return it;
}

export type Claude = Awaited<ReturnType<typeof startClaude>>;
