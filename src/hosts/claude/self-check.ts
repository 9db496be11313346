import { readdir, readFile, stat } from "node:fs/promises";
import { Boundary } from "../../base/boundary.ts";
import { kindOf } from "../../base/files/node.ts";
import type { ToolCall, ToolResult } from "../../base/host.ts";
import { RequestShape } from "../../engine/match.ts";
import { saidIn } from "../../engine/said.ts";
import type { CallResult } from "../../engine/seed.ts";
import type { Messages } from "./messages.ts";
import type { Outcome } from "./mod/protocol.ts";
import { type Message, notesIn, type Request } from "./request.ts";
import { PREDICTED } from "./tools/ahead.ts";
import { KNOWN_FILE_CHANGED, SHELL_MOVED, successOf } from "./tools/bash.ts";
import type { Surroundings } from "./tools/tool.ts";

const MAX_FILE_BYTES = 4 << 20;
/** What follows a live command, but which forerun sees coming when it runs the command itself, and stops at. */
const FORESEEN: readonly [RegExp, string][] = [
  [/working directory: .* \(was |cwd was reset/, SHELL_MOVED],
  [/changed on disk|previously read/, KNOWN_FILE_CHANGED],
];

const REAL_TREE: Surroundings["view"] = {
  read: (path) => readFile(path),
  async stat(path) {
    const found = await stat(path).catch(() => undefined);
    if (found && found.size > MAX_FILE_BYTES) throw new Boundary("the file is too long to predict");
    return (
      found && { kind: found.isFile() ? "file" : found.isDirectory() ? "dir" : "special", mode: found.mode }
    );
  },
  list: async (path) =>
    (await readdir(path, { withFileTypes: true })).map((entry) => ({
      name: entry.name,
      kind: kindOf(entry),
    })),
  write: async () => {},
  mkdir: async () => {},
};

export interface Comparison {
  /** Undefined if the request was the predicted one. */
  cause?: string;
  /** Whether a fork would have been spent on the prediction. */
  wouldFork: boolean;
}

/** What forerun would have given the model for a file tool's call, from the files as they are. Never rejects. */
export async function foresee(call: ToolCall, around?: Omit<Surroundings, "view">): Promise<ToolResult> {
  const tool = PREDICTED.get(call.name);
  if (!tool || !around)
    return declined(call.name.startsWith("mcp__") ? "an MCP tool" : `the tool ${call.name}`);
  return tool
    .predict(call, { ...around, view: REAL_TREE })
    .catch((error: unknown) =>
      declined(`${call.name}: ${error instanceof Boundary ? error.message : "failed"}`),
    );
}

/** A command is not run twice for a check, so only the wording around its output is predicted. */
export function foreseeCommand({ args }: ToolCall, { text, isError, stdout, isSaved }: Outcome): ToolResult {
  if (args.run_in_background) return declined("a background command");
  if (isSaved) return declined("long output goes to a file with a random name");
  if (stdout !== undefined) return successOf(stdout);
  return /^Exit code \d+(\n|$)/.test(text) ? { text, isError } : declined("a command was refused or stopped");
}

function declined(unsure: string): ToolResult {
  return { text: "", data: { unsure } };
}

/** Compares a live request with what forerun would have sent after `before`: these results, or else this prompt. */
export function compare(
  live: Request,
  before: Request,
  after: readonly CallResult[] | string,
  messages: Messages,
): Comparison {
  const isPrompt = typeof after === "string";
  if (!isPrompt && after.length !== saidIn(before.history.at(-1), messages).calls.length)
    return { cause: "a call's end was not seen", wouldFork: false };
  const [expected] = (isPrompt ? [messages.user(after)] : messages.toolResults(after)) as [Message];
  if (expected.unsure) return { cause: expected.unsure, wouldFork: false };
  const shape = RequestShape.of(before, messages);
  if (!shape.plus([expected]).difference(live)) return { wouldFork: true };

  const earlier = shape.difference({ ...live, history: live.history.slice(0, -1) });
  if (earlier) return { cause: earlier.reason, wouldFork: earlier.code !== "host-changed" };
  if (isPrompt) return { cause: "Claude Code added to a prompt", wouldFork: true };
  const last = live.history.at(-1) as Message;
  const texts = new Map(last.parts.flatMap((part) => (part.type === "result" ? [[part.id, part.text]] : [])));
  const reworded = after.find(({ call, result }) => !texts.get(call.id)?.includes(result.text.trim()))?.call;
  const added = [...notesIn(last), ...texts.values()].join("\n");
  const foreseen =
    after.some(({ call }) => call.name === "Bash") && FORESEEN.find(([sign]) => sign.test(added));
  if (foreseen) return { cause: foreseen[1], wouldFork: false };
  return { cause: reworded ? `the wording of ${reworded.name}'s result` : "a reminder", wouldFork: true };
}
