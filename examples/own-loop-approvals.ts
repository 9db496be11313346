// An agent with its own loop that asks before each write. forerun shows what a yes will do, and works on meanwhile.
//   node examples/own-loop-approvals.ts
import { Forerun, type ToolCall, type ToolResult } from "forerun";
import { confirm, print } from "./ghost-prompt.ts";
import { conversation, execute, generate, history, host } from "./own-host.ts";

const forerun = new Forerun(host, { settings: { suggestions: false, history: false } });

async function run(call: ToolCall, results: { call: ToolCall; result: ToolResult }[]): Promise<ToolResult> {
  if (call.name === "write_file") {
    // The freer mode is for this work alone, of which only `retire` applies anything.
    await forerun.asking({ conversation, call, results, approvalMode: "auto-edit" });
    for (const { text } of forerun.effect(call) ?? []) print(`  ${text}\n`);
    if (!(await confirm(`Allow ${call.name}?`))) {
      forerun.refused(call);
      return { text: "The user said no.", isError: true };
    }
  }
  const recorded = await forerun.retire(call);
  print(`  ${call.name} (${recorded ? "ran ahead" : "live"})\n`);
  return recorded ?? execute(call);
}

await forerun.ready;
print("> fix it\n");
history.push(host.messages.user("fix it"));
for (;;) {
  const recorded = await forerun.answer(conversation);
  const { message, usage } = recorded ?? (await generate(conversation));
  if (!recorded) forerun.recordCall({ request: conversation, usage });
  history.push(message);
  const answer = host.messages.read(message);
  if (answer.role !== "assistant" || answer.calls.length === 0) {
    print(`${"text" in answer ? answer.text : ""}\n`);
    break;
  }
  const results: { call: ToolCall; result: ToolResult }[] = [];
  for (const call of answer.calls) results.push({ call, result: await run(call, [...results]) });
  history.push(...host.messages.toolResults(results));
}
await forerun.close();
console.log(`\n${forerun.report().lines.join("\n")}`);
