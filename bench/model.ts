// Real pi on a real project with your own model: whether its guesses parse, Tab against live, and what forks
// read from the prompt cache.
//
// `--base-url URL --model NAME` names any OpenAI-compatible server, and `--key-env NAME` the variable with its
// key, which pi never sees. Four prompts are played on minimist 1.2.8, or on a copy of `--project DIR`, with and
// without speculation. Guesses are scored (`--samples N`, `--max-tokens N`), but pi is offered the next fixed
// prompt, so the times assume a right guess. The model's commands run on your machine unasked, as they always do
// in pi.
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { clipped, printable } from "../src/base/printable.ts";
import { whyRejected } from "../src/conversation/guess/filter.ts";
import { parseReply } from "../src/conversation/guess/reply.ts";
import { ensureSandboxPrograms } from "../src/sandbox/setup/install.ts";
import { DESTRUCTIVE_GUESSES, HARMLESS_GUESSES } from "./model/labelled-guesses.ts";
import { ask, type Call } from "./model/relay.ts";
import { fetchProject, PACKAGE, playSession, type Setup } from "./model/session.ts";

const USAGE = `Usage: npm run bench -- model --base-url URL --model NAME [options]
  --base-url URL   An OpenAI-compatible server, such as http://127.0.0.1:8080/v1
  --key-env NAME   The environment variable that holds its key, if it needs one
  --project DIR    A project to copy and work on, in place of ${PACKAGE} from npm
  --samples N      How often each guess is asked for (3)
  --max-tokens N   The limit on one answer (4096)
  --json
The model's commands run on your machine without a question, as they always do in pi.`;

function readArguments(): Omit<Setup, "project"> & { project?: string; json: boolean } {
  const text = { type: "string" } as const;
  const { values } = parseArgs({
    options: {
      "base-url": text,
      model: text,
      "key-env": text,
      project: text,
      samples: text,
      "max-tokens": text,
      json: { type: "boolean" },
    },
  });
  const { "base-url": baseUrl, model, "key-env": keyName, json = false } = values;
  if (!baseUrl || !model) throw new Error("--base-url and --model are needed.");
  if (!/^https?:$/.test(URL.parse(baseUrl)?.protocol ?? ""))
    throw new Error(`"${baseUrl}" is not an http or https URL.`);
  const key = keyName && process.env[keyName];
  if (keyName && !key) throw new Error("The variable that --key-env names is not set.");
  const project = values.project && resolve(process.env.INIT_CWD ?? ".", values.project);
  if (project && !statSync(project, { throwIfNoEntry: false })?.isDirectory())
    throw new Error(`${project} is not a folder.`);
  const count = (name: "samples" | "max-tokens", otherwise: string): number => {
    if (!/^[1-9]\d*$/.test(values[name] ?? otherwise))
      throw new Error(`--${name} takes a whole number above 0.`);
    return Number(values[name] ?? otherwise);
  };
  return {
    baseUrl,
    model,
    key,
    project,
    json,
    samples: count("samples", "3"),
    maxTokens: count("max-tokens", "4096"),
  };
}

/** Null where the server does not say what it had cached. */
function cacheShare(calls: readonly Call[]): number | null {
  const sum = (key: "input" | "cached"): number => calls.reduce((total, call) => total + (call[key] ?? 0), 0);
  return calls.some(({ cached }) => cached !== undefined) ? sum("cached") / sum("input") : null;
}

async function measure(setup: Setup) {
  console.error("With speculation…");
  const ahead = await playSession(setup, true);
  console.error("Live…");
  const live = await playSession(setup, false);
  const replies = ahead.calls
    .filter(({ kind }) => kind !== "turn")
    .map(({ prompt, text, calledTool, cut, ms }) => {
      const read = calledTool
        ? { candidates: [], withheld: "the model called a tool" }
        : parseReply(text, cut);
      return { after: prompt, text, ms, ...read };
    });
  const speculated = ahead.turns.flatMap(({ prompt, callsBeforeTab }) =>
    ahead.calls.filter((call) => call.kind === "turn" && call.prompt === prompt).slice(0, callsBeforeTab),
  );
  const dropped = (guesses: string[]) => ({
    dropped: guesses.filter(whyRejected).length,
    of: guesses.length,
  });
  return {
    model: setup.model,
    parsed: replies.filter(({ candidates }) => candidates.length > 0).length / replies.length,
    replies,
    turns: ahead.turns.map((tab, at) => ({ prompt: tab.prompt, tab, live: live.turns[at] })),
    cacheShare: {
      guesses: cacheShare(ahead.calls.filter(({ kind }) => kind === "guess")),
      speculation: cacheShare(speculated),
    },
    filter: { destructive: dropped(DESTRUCTIVE_GUESSES), harmless: dropped(HARMLESS_GUESSES) },
  };
}

function report({
  model,
  parsed,
  replies,
  turns,
  cacheShare,
  filter,
}: Awaited<ReturnType<typeof measure>>): string[] {
  const percent = (share: number | null): string =>
    share === null ? "not reported" : `${(share * 100).toFixed(1)}%`;
  return [
    `${model}: ${percent(parsed)} of ${replies.length} replies gave a guess`,
    ...replies.map(({ after, text, candidates: [first], withheld }) => {
      const outcome = first
        ? `"${first.text}" at ${first.confidence.toFixed(2)}`
        : `${withheld}: ${JSON.stringify(clipped(text, 50))}`;
      return `  after "${after}": ${outcome}`;
    }),
    "Tab against live, had the guess been right:",
    ...turns.flatMap(({ prompt, tab, live }) => [
      `  "${prompt}": ${tab.waitMs.toFixed(0)} ms of ${live?.waitMs.toFixed(0)} ms live, ${percent(tab.waitMs / (live?.waitMs ?? 0))}`,
      `    model calls: ${tab.callsBeforeTab} before Tab (${tab.toolSteps} with tools), ${tab.callsAfterTab} after, ${live?.callsAfterTab} live`,
      `    ${tab.status}${tab.traceless ? "" : " · THE PROJECT CHANGED BEFORE TAB"}`,
    ]),
    `Prompt tokens read from the cache: guesses ${percent(cacheShare.guesses)}, speculation ${percent(cacheShare.speculation)}`,
    ...Object.entries(filter).map(
      ([kind, { dropped, of }]) => `The filter drops ${dropped} of ${of} ${kind} guesses (model-labelled)`,
    ),
  ];
}

let options: ReturnType<typeof readArguments>;
try {
  options = readArguments();
} catch (error) {
  console.error(`${printable((error as Error).message)}\n${USAGE}`);
  process.exit(2);
}
const folder = mkdtempSync(join(tmpdir(), "forerun-bench-"));
try {
  // A wrong URL, key or name should fail now, not after an install.
  const messages = [{ role: "user", content: "Say OK." }];
  await ask(
    options,
    JSON.stringify({ model: options.model, messages, stream: true, max_completion_tokens: 16 }),
  );
  if (!(await ensureSandboxPrograms(console.error)))
    console.error("There is no sandbox here, so most commands run live.");
  const results = await measure({ ...options, project: options.project ?? fetchProject(folder) });
  console.log(options.json ? JSON.stringify(results) : report(results).map(printable).join("\n"));
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true, force: true });
}
