import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import {
  createStage,
  FORERUN_BIN,
  openPi,
  type StageOptions,
  showsSuggestion,
  submit,
} from "../../src/cli/demo/stage.ts";
import type { Terminal } from "../../src/cli/demo/terminal.ts";
import { type Files, snapshotTree, writeFiles } from "../../src/cli/demo/tree.ts";
import { findPi } from "../../src/cli/pi-package.ts";
import { KEY_REPEAT_MS } from "../../src/hosts/kit/keys.ts";
import { withoutNamespaces } from "./no-namespaces.ts";

export type { Reply, Script, ScriptedRequest } from "../../src/cli/demo/scripted-model.ts";
export { scriptTurns } from "./turns.ts";

export interface PiOptions extends StageOptions {
  /** Other extensions, from file name to source. */
  extensions?: Record<string, string>;
  /** pi's arguments. */
  args?: string[];
  /** Plain pi, without forerun: the twin to compare with. */
  bare?: boolean;
  /** Another pi's command, which loads forerun as an installed package. */
  piBin?: string;
  /** Takes user namespaces away, so that commands run in a clone. */
  inClone?: boolean;
  columns?: number;
  rows?: number;
}

/** pi does not end at a signal while an extension's question is open. */
export function closePi(terminal: Terminal): Promise<void> {
  terminal.press("escape");
  return terminal.close();
}

/**
 * Real pi with forerun in a terminal, on a temp project and a scripted model; all gone when the test ends.
 *
 *     const pi = await startPi({ script: scriptTurns({ hi: { steps: ["Hello."], next: "run the tests" } }) });
 *     pi.submit("hi");
 *     await pi.waitForSuggestion("run the tests");
 *     pi.terminal.press("tab");
 */
export async function startPi(options: PiOptions) {
  const extensions = Object.entries(options.extensions ?? {}).map(([name, code]) => [
    `extensions/${name}`,
    code,
  ]);
  const stage = await createStage({
    ...options,
    settings: { ...(options.piBin && { packages: [join(FORERUN_BIN, "../..")] }), ...options.settings },
    agentFiles: { ...Object.fromEntries(extensions), ...options.agentFiles },
  });
  const bin = options.piBin ?? (options.bare ? findPi().bin : FORERUN_BIN);
  const wrapped = (argv: string[]) => (options.inClone ? withoutNamespaces(argv) : argv);
  const open = (args = options.args ?? []) =>
    openPi(stage, {
      argv: wrapped([process.execPath, bin, ...args]),
      columns: options.columns,
      rows: options.rows,
    });

  onTestFinished(() => stage.remove());
  const pi = {
    ...stage,
    terminal: await open(),
    requests: stage.model.requests,

    submit: (prompt: string) => submit(pi.terminal, prompt),

    /** Waits for the ghost text and its Tab hint, and until a Tab cannot pass for a repeat of the one before. */
    async waitForSuggestion(text: string) {
      await pi.terminal.waitUntil(() => showsSuggestion(pi.terminal, text), `the suggestion "${text}"`);
      await sleep(KEY_REPEAT_MS);
    },

    /** Call it once the first Tab's effect shows. One that follows sooner would pass for a key that is held down. */
    async tabAgain() {
      await sleep(2 * KEY_REPEAT_MS);
      pi.terminal.press("tab");
    },

    /** Waits until the turn that these words end is over. pi takes a prompt before that as a steering message. */
    ended: (closing: string) =>
      pi.terminal.waitUntil(
        () => pi.terminal.shows(closing) && !pi.terminal.shows("Working"),
        `the turn to end with ${closing}`,
      ),

    /** The requests that answer this prompt, speculated or live. */
    requestsFor: (prompt: string) =>
      pi.requests.filter((each) => !each.isSuggestion && each.prompt === prompt),

    /** Ends pi and starts it again in the same project and home. */
    async restart({ args, signal }: { args?: string[]; signal?: NodeJS.Signals } = {}) {
      await pi.terminal.close(signal);
      pi.terminal = await open(args);
    },

    read: (name: string) => readFileSync(join(stage.project, name), "utf8"),
    write: (files: Files) => writeFiles(stage.project, files),
    /** Bytes, modes and symlinks of the whole project, `.git` included unless it is skipped. */
    snapshot: (skip?: string[]) => snapshotTree(stage.project, skip),
    settings: () => JSON.parse(readFileSync(join(stage.agentDir, "settings.json"), "utf8")),

    /** Every line of the newest saved session. */
    sessionEntries() {
      const file = globSync("sessions/*/*.jsonl", { cwd: stage.agentDir }).sort().at(-1);
      const lines = file ? readFileSync(join(stage.agentDir, file), "utf8").split("\n").slice(0, -1) : [];
      return lines.map((line) => JSON.parse(line));
    },
    sessionMessages: () =>
      pi.sessionEntries().flatMap((entry) => (entry.type === "message" ? [entry.message] : [])),
  };
  onTestFinished(() => closePi(pi.terminal));
  return pi;
}

export type Pi = Awaited<ReturnType<typeof startPi>>;
