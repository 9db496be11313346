// An agent with its own loop and a Gemini-style history. An accepted turn is injected into that history.
//   node examples/own-loop.ts
import { Forerun, type ToolCall, type ToolResult } from "forerun";
import { GhostPrompt, print } from "./ghost-prompt.ts";
import { conversation, execute, generate, history, host } from "./own-host.ts";

const box = new GhostPrompt();
const forerun = new Forerun(host, {
  settings: { approvalMode: "auto-edit", history: false },
  onEvent: (event) => box.redraw(event),
});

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
