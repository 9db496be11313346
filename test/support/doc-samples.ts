// What the samples in the docs `declare`, for real: a host and tools on the working directory, and a client for
// the scripted model at ANTHROPIC_BASE_URL. It runs in the sample's process.
import { readFile, writeFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { anthropic } from "@ai-sdk/anthropic";
import { tool } from "ai";
import { z } from "zod";
import { readRequest, WireForks, wireMessages } from "../../src/hosts/wire/index.ts";
import { Forerun } from "../../src/index.ts";

export const model = anthropic("claude-sonnet-4-5");
const read_file = tool({
  inputSchema: z.object({ path: z.string() }),
  execute: ({ path }) => readFile(path, "utf8"),
});
export const patch = tool({
  inputSchema: z.object({ path: z.string(), content: z.string() }),
  execute: ({ path, content }) => writeFile(path, content),
});
export const myTools = { read_file, grep: read_file, write_file: patch };

const forks = new WireForks();
export const host = {
  cwd: process.cwd(),
  messages: wireMessages,
  callModel: (request, options) => forks.call(request, options),
  tools: {},
};
export const conversation = readRequest({
  url: `${process.env.ANTHROPIC_BASE_URL}/messages`,
  headers: {},
  body: JSON.stringify({
    model: "claude-sonnet-4-5",
    max_tokens: 4096,
    messages: [
      { role: "user", content: "hello" },
      { role: "assistant", content: "Heard hello." },
    ],
  }),
});
export const runTools = async (calls) => calls.map(() => ({ text: "ran" }));
export async function finishTurn() {
  const options = { signal: new AbortController().signal, purpose: "speculation", onChunk() {} };
  const { message } = await host.callModel(conversation, options);
  conversation.history.push(message);
  console.log(wireMessages.read(message).text);
}

export const forerun = new Forerun(host, { settings: { speculation: false } });
export const submit = (prompt: string) => console.log(`submitted ${prompt}`);
export const userAccepts = sleep(0, true);

export const drawn: string[] = [];
export const drawGhost = (text?: string) => text && drawn.push(text);

export async function until(check: () => unknown) {
  while (!check()) await sleep(10);
}
