// An agent with its own loop and a Gemini-style history. An accepted turn is injected into that history.
//   node examples/own-loop.ts
import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { Forerun, type Host, type ModelRequest, type ToolCall, type ToolResult } from "forerun";
import { GhostPrompt, print } from "./ghost-prompt.ts";
import { setUp } from "./setup.ts";

interface Content {
  role: "user" | "model";
  parts?: { text?: string; functionCall?: ToolCall; functionResponse?: { name: string; response: object } }[];
}
interface GeminiResponse {
  candidates: [{ content: Content }];
  usageMetadata?: { promptTokenCount: number; totalTokenCount: number; cachedContentTokenCount?: number };
}

const { cwd, url, model, key } = await setUp();

// Ordinary tools that know nothing of forerun: ahead of the user, their `path` points at the overlay.
const TOOLS: Record<string, (args: Record<string, unknown>) => Promise<string>> = {
  read_file: ({ path }) => readFile(resolve(cwd, String(path)), "utf8"),
  write_file: ({ path, content }) =>
    writeFile(resolve(cwd, String(path)), String(content)).then(() => "Done"),
  notify: async () => "Sent",
};
const declare = (name: string, ...args: string[]): object => ({
  name,
  parameters: {
    type: "object",
    properties: Object.fromEntries(args.map((arg) => [arg, { type: "string" }])),
  },
});
const functionDeclarations = [
  declare("read_file", "path"),
  declare("write_file", "path", "content"),
  declare("notify", "message"),
];

async function execute({ name, args }: ToolCall): Promise<ToolResult> {
  try {
    return { text: (await TOOLS[name]?.(args)) ?? `There is no tool named ${name}` };
  } catch (error) {
    return { text: String(error), isError: true };
  }
}

async function generate(request: ModelRequest<Content, object>, signal?: AbortSignal) {
  const response = await fetch(`${url}/models/${request.model}:generateContent`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-goog-api-key": key },
    body: JSON.stringify({ ...request.generationConfig, contents: request.history }),
    signal,
  });
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  const { candidates, usageMetadata: counts } = (await response.json()) as GeminiResponse;
  const usage = counts && {
    input: counts.promptTokenCount,
    output: counts.totalTokenCount - counts.promptTokenCount,
    cached: counts.cachedContentTokenCount,
  };
  return { message: candidates[0].content, usage };
}

const host: Host<Content, object> = {
  cwd,
  callModel: (request, { signal }) => generate(request, signal),
  // The gate knows the first two by name. `notify` cannot be undone, so it waits for the accept.
  tools: {
    read_file: { execute },
    write_file: { execute },
    notify: { kind: "boundary", reason: "it sends a message", execute },
  },
  messages: {
    user: (text) => ({ role: "user", parts: [{ text }] }),
    toolResults: (results) => [
      {
        role: "user",
        parts: results.map(({ call, result }) => ({
          functionResponse: { id: call.id, name: call.name, response: { output: result.text } },
        })),
      },
    ],
    read({ role, parts = [] }) {
      const text = parts.map((part) => part.text ?? "").join("");
      const calls = parts.flatMap((part) => part.functionCall ?? []);
      const results = parts.flatMap((part) => (part.functionResponse ? {} : []));
      if (role === "model") return { role: "assistant", text, calls };
      return results.length > 0 ? { role: "tool", results } : { role: "user", text };
    },
  },
};

const box = new GhostPrompt();
const forerun = new Forerun(host, {
  settings: { approvalMode: "auto-edit", history: false },
  onEvent: () => box.redraw(),
});
const history: Content[] = [];
const conversation = { model, generationConfig: { tools: [{ functionDeclarations }] }, history };

async function runLive(calls: ToolCall[]): Promise<ToolResult[]> {
  const results: ToolResult[] = [];
  for (const call of calls) {
    // After the host's own checks, if it has any: a call that read a secret has run ahead, and waits for them.
    const held = await forerun.retire(call);
    print(`  ${call.name} (${held ? "ran ahead" : "live"})\n`);
    results.push(held ?? (await execute(call)));
  }
  return results;
}

async function turn(prompt: string): Promise<void> {
  // As much of the turn as is done. For a prompt that was not guessed, that is the prompt alone.
  const accepted = await forerun.inject(prompt, { current: conversation });
  for (const item of accepted.items) {
    if (item.type === "assistant") print(`${item.text}\n`);
    if (item.type === "tool_group") for (const { name } of item.tools) print(`  ${name} (ran ahead)\n`);
  }
  history.push(...accepted.resume(await runLive(accepted.pendingCalls)));

  while (!accepted.completed) {
    const { message, usage } = await generate(conversation);
    forerun.recordCall({ request: conversation, usage });
    history.push(message);
    const answer = host.messages.read(message);
    if (answer.role !== "assistant") return;
    if (answer.text) print(`${answer.text}\n`);
    if (answer.calls.length === 0) return;
    const results = await runLive(answer.calls);
    const pairs = answer.calls.map((call, at) => ({ call, result: results[at] as ToolResult }));
    history.push(...host.messages.toolResults(pairs));
  }
}

await forerun.ready;
for await (const prompt of box.prompts(forerun)) {
  try {
    await turn(prompt);
    forerun.turnEnded(conversation);
  } catch (error) {
    print(`${error}\n`);
    forerun.turnEnded(undefined);
  }
  print("\n");
}
await forerun.close();
console.log(forerun.report().lines.join("\n"));
