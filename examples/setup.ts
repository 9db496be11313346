// What the examples need in order to run with no key: a throwaway project, and a scripted model on loopback.
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { SUGGESTION_PROMPT } from "forerun";

type Reply = { text: string; calls?: { name: string; args: object }[] };
type Said = { role: string; content?: unknown; parts?: { text?: string }[] };

const THINKING_MS = 1000;
const READ = { name: "read_file", args: { path: "greeting.txt" } };
const WRITE = { name: "write_file", args: { path: "greeting.txt", content: "Hello, world!\n" } };
const NOTIFY = { name: "notify", args: { message: "The greeting is fixed." } };

/** Set EXAMPLE_URL, EXAMPLE_MODEL and EXAMPLE_KEY to use a real model instead. */
export async function setUp(): Promise<{ cwd: string; url: string; model: string; key: string }> {
  const cwd = mkdtempSync(join(tmpdir(), "forerun-example-"));
  writeFileSync(join(cwd, "greeting.txt"), "Helo, world!\n");
  process.on("exit", () => rmSync(cwd, { recursive: true, force: true }));
  const { EXAMPLE_URL: url, EXAMPLE_MODEL: model = "scripted", EXAMPLE_KEY: key = "none" } = process.env;
  console.log(`Project: ${cwd} (removed on exit)`);
  console.log(`Model: ${url ? model : "a scripted model on loopback, which takes 1 s a call"}`);
  return { cwd, url: url || (await startScriptedModel()), model, key };
}

function script(prompts: string[], step: number, canNotify: boolean): Reply {
  const [prompt = "", before = ""] = prompts.toReversed();
  if (prompt.startsWith(SUGGESTION_PROMPT)) return { text: /^check/i.test(before) ? "0.9 fix it" : "" };
  const check = [{ text: "", calls: [READ] }, { text: "greeting.txt should say Hello. Shall I fix it?" }];
  const fix = [
    { text: "", calls: canNotify ? [WRITE, NOTIFY] : [WRITE] },
    { text: "", calls: [READ] },
    { text: "Fixed: it now says Hello, world!" },
  ];
  const steps = /^check/i.test(prompt) ? check : /^fix/i.test(prompt) ? fix : [];
  return steps[step] ?? { text: 'I am scripted, and know only "check the greeting" and "fix it".' };
}

/** Speaks Gemini's `generateContent` and OpenAI's streamed chat completions. */
async function startScriptedModel(): Promise<string> {
  const server = createServer(async (request, response) => {
    const body = await readText(request);
    const { contents, messages } = JSON.parse(body) as { contents?: Said[]; messages?: Said[] };
    const said = contents ?? messages ?? [];
    const texts = said.map(({ role, content, parts }) => role === "user" && (content ?? parts?.[0]?.text));
    const turn = said.slice(texts.findLastIndex(Boolean));
    const step = turn.filter(({ role }) => role === "assistant" || role === "model").length;
    const { text, calls = [] } = script(texts.filter(Boolean).map(String), step, body.includes('"notify"'));
    await sleep(THINKING_MS, undefined, { ref: false });

    if (contents) {
      const parts = calls.length > 0 ? calls.map((functionCall) => ({ functionCall })) : [{ text }];
      return void response.end(JSON.stringify({ candidates: [{ content: { role: "model", parts } }] }));
    }
    const tool_calls = calls.map(({ name, args }, index) => ({
      index,
      id: `call_${said.length}_${index}`,
      function: { name, arguments: JSON.stringify(args) },
    }));
    const choice = { delta: { content: text, tool_calls }, finish_reason: text ? "stop" : "tool_calls" };
    response.end(`data: ${JSON.stringify({ choices: [choice] })}\n\ndata: [DONE]\n\n`);
  });
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
