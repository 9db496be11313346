// An AI SDK agent that asks before each write. forerun shows what a yes will do, and works on meanwhile.
//   node examples/ai-sdk-approvals.ts
import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { type ModelMessage, stepCountIs, streamText, type ToolApprovalResponse, tool } from "ai";
import { withForerun } from "forerun/ai-sdk";
import { z } from "zod";
import { confirm, print } from "./ghost-prompt.ts";
import { setUp } from "./setup.ts";

const { cwd, url, model: modelId, key } = await setUp();
const provider = createOpenAICompatible({ name: "example", baseURL: url, apiKey: key, includeUsage: true });

const { model, tools, forerun, asking } = withForerun({
  model: provider(modelId),
  tools: {
    read_file: tool({
      inputSchema: z.object({ path: z.string() }),
      execute: ({ path }) => readFile(resolve(cwd, path), "utf8"),
    }),
    write_file: tool({
      inputSchema: z.object({ path: z.string(), content: z.string() }),
      execute: ({ path, content }) => writeFile(resolve(cwd, path), content).then(() => "Done"),
    }),
  },
  speculate: { read_file: true, write_file: true },
  cwd,
  settings: { suggestions: false, history: false },
});

print("> fix it\n");
const messages: ModelMessage[] = [{ role: "user", content: "fix it" }];
for (;;) {
  const toolApproval = { write_file: "user-approval" } as const;
  const result = streamText({ model, tools, toolApproval, messages, stopWhen: stepCountIs(20) });
  for await (const text of result.textStream) print(text);
  messages.push(...(await result.responseMessages));

  const answers: ToolApprovalResponse[] = [];
  for (const part of await result.content) {
    if (part.type !== "tool-approval-request") continue;
    const { toolCallId, toolName } = part.toolCall;
    const effect = await asking(toolCallId, { approvalMode: "auto-edit" });
    for (const { text } of effect ?? []) print(`  ${text}\n`);
    const approved = await confirm(`Allow ${toolName}?`);
    answers.push({ type: "tool-approval-response", approvalId: part.approvalId, approved });
  }
  if (answers.length === 0) break;
  messages.push({ role: "tool", content: answers });
}
await forerun.close();
console.log(`\n\n${forerun.report().lines.join("\n")}`);
