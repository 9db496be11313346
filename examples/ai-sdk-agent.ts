// An AI SDK agent with forerun added. Its own loop runs, and an accepted turn is replayed into it.
//   node examples/ai-sdk-agent.ts
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { type ModelMessage, stepCountIs, streamText, tool } from "ai";
import { projectOf, withForerun } from "forerun/ai-sdk";
import { z } from "zod";
import { GhostPrompt, print } from "./ghost-prompt.ts";
import { setUp } from "./setup.ts";

const { cwd, url, model: modelId, key } = await setUp();
const provider = createOpenAICompatible({ name: "example", baseURL: url, apiKey: key, includeUsage: true });

// The view is the overlay while forerun runs ahead, and the real folder in a live turn.
const fileTools = {
  read_file: tool({
    description: "Read a file of the project, such as greeting.txt",
    inputSchema: z.object({ path: z.string() }),
    execute: async ({ path }, options) => (await projectOf(options).view.read(path)).toString(),
  }),
  write_file: tool({
    description: "Replace a file of the project",
    inputSchema: z.object({ path: z.string(), content: z.string() }),
    async execute({ path, content }, options) {
      await projectOf(options).view.write(path, content);
      return `Wrote ${path}`;
    },
  }),
};

const box = new GhostPrompt();
const { model, tools, forerun, endTurn } = withForerun({
  model: provider(modelId),
  tools: fileTools,
  speculate: { read_file: { files: "view" }, write_file: { files: "view" } },
  cwd,
  settings: { approvalMode: "auto-edit", history: false },
  onEvent: (event) => box.redraw(event),
});

const messages: ModelMessage[] = [];
for await (const prompt of box.prompts(forerun)) {
  const startedAt = Date.now();
  messages.push({ role: "user", content: prompt });
  const result = streamText({ model, tools, messages, stopWhen: stepCountIs(20), onError() {} });
  for await (const part of result.fullStream) {
    if (part.type === "text-delta") print(part.text);
    if (part.type === "tool-call") print(`  ${part.toolName} ${JSON.stringify(part.input)}\n`);
    if (part.type === "error") print(String(part.error));
  }
  messages.push(...(await Promise.resolve(result.responseMessages).catch(() => [])));
  await endTurn();
  print(`\n(${((Date.now() - startedAt) / 1000).toFixed(1)} s)\n\n`);
}
await forerun.close();
console.log(forerun.report().lines.join("\n"));
