import { resolve } from "node:path";
import { type Json, object, objects, string } from "../../hosts/wire/json.ts";
import type { Reply, ScriptedRequest } from "./script.ts";

/** For each of pi's tools, Claude Code's name and its arguments apart from the file. */
const TOOLS: Record<string, { name: string; argsOf(args: Json): Json }> = {
  bash: { name: "Bash", argsOf: ({ command }) => ({ command }) },
  read: { name: "Read", argsOf: () => ({}) },
  write: { name: "Write", argsOf: ({ content }) => ({ content }) },
  edit: {
    name: "Edit",
    argsOf: ({ edits }) => ({
      old_string: objects(edits)[0]?.oldText,
      new_string: objects(edits)[0]?.newText,
    }),
  },
};

/** Lets a script that was written for pi play in Claude Code, whose tools take whole paths. */
export function withClaudeTools(reply: Reply, { raw }: ScriptedRequest): Reply {
  const project = /orking directory: (.+?)\\n/.exec(raw)?.[1] ?? "";
  const calls = reply.calls?.map((call) => {
    const tool = TOOLS[call.name];
    if (!tool) return call;
    const args = object(call.args);
    const file = "path" in args && { file_path: resolve(JSON.parse(`"${project}"`), string(args.path)) };
    return { ...call, name: tool.name, args: { ...file, ...tool.argsOf(args) } };
  });
  return { ...reply, calls };
}
