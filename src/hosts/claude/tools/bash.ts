import { Boundary } from "../../../base/boundary.ts";
import type { ToolCall, ToolContext, ToolResult } from "../../../base/host.ts";
import { invocationsOf } from "../../../policy/shell/invocations.ts";
import { number, string } from "../../wire/json.ts";
import type { Details } from "../messages.ts";
import type { Block } from "../mod/protocol.ts";
import { filesShownBy, KnownFiles } from "./known-files.ts";
import { MOVED, shellFor } from "./shell.ts";
import type { Surroundings } from "./tool.ts";

export const SHELL_MOVED = "a command moved the shell to another folder";
export const KNOWN_FILE_CHANGED = "a file that the model had read has changed";

const DEFAULT_TIMEOUT_MS = 120_000;
const MAX_OUTPUT = Number(process.env.BASH_MAX_OUTPUT_LENGTH) || 30_000;
/** What a reply to the mod can hold. */
const MAX_SERVED = 1_000_000;
/** A longer error loses its middle. */
const MAX_ERROR = 10_000;
/** From here on, an exit code may stand for a signal. git's 129 is a usage error. */
const FIRST_SIGNAL_CODE = 130;
/** Claude Code takes their exit code 1 for an answer, where one comes last. */
const ANSWERING = /^([ef]?grep|rg|find|diff|test|\[|git (diff|grep))( |$)/;
const SILENT = /^(mv|cp|rm|mkdir|rmdir|chmod|chown|chgrp|touch|ln|cd|export|unset|wait)$/;

/** The text of a command that succeeded, from the output that Claude Code keeps of it. */
export function successOf(stdout: string): ToolResult {
  const unsure = stdout.length >= MAX_OUTPUT ? "long output goes to a file with a random name" : undefined;
  return { text: stdout || "(Bash completed with no output)", data: { unsure } satisfies Details };
}

/** A result is `provisional` wherever Claude Code would do more than run the command, so that it runs it itself. */
export async function runCommand(
  call: ToolCall,
  context: ToolContext,
  around: Pick<Surroundings, "conversation" | "facts">,
): Promise<ToolResult> {
  const script = string(call.args.command);
  if (call.args.run_in_background) throw new Boundary("a background command outlives its call");
  if (around.facts.sandboxed) throw new Boundary("Claude Code runs commands in a sandbox of its own");
  const { command, isExact } = shellFor(script, around.facts);
  const timeoutMs =
    number(call.args.timeout) || Number(process.env.BASH_DEFAULT_TIMEOUT_MS) || DEFAULT_TIMEOUT_MS;
  const { output, stderr, exitCode, changed = [] } = await context.run({ ...command, timeoutMs });
  if (exitCode >= FIRST_SIGNAL_CODE) throw new Boundary("the command may have been killed");

  const moved = stderr.includes(MOVED);
  const printed = output.toString().replace(`${MOVED}\n`, "");
  const known = new KnownFiles(call, around);
  const more = moved ? SHELL_MOVED : changed.some((path) => known.mayHave(path)) && KNOWN_FILE_CHANGED;
  const invocations = invocationsOf(script);
  const words = invocations.map(({ program, args }) => `${program} ${args[0]?.text ?? ""}`);
  const isAnswer = exitCode === 1 && ANSWERING.test(words.at(-1) ?? "");
  const isSilent = invocations.length > 0 && invocations.every(({ program }) => SILENT.test(program));
  const result =
    exitCode === 0 || isAnswer ? succeeded(printed, script, isSilent) : failed(printed, exitCode);
  const provisional =
    Boolean(more) ||
    !isExact ||
    isAnswer ||
    printed.length > (exitCode === 0 ? MAX_SERVED : MAX_OUTPUT) ||
    printed.startsWith("data:image/") ||
    filesShownBy(script, around.facts.cwd).length > 0;
  return { ...result, provisional, data: { ...result.data, ...(more && { unsure: more }) } };
}

function succeeded(printed: string, script: string, isSilent: boolean): ToolResult & { data: Details } {
  const stdout = printed.replace(/^\s*\n/, "").trimEnd();
  const { text, data } = successOf(stdout);
  const result = { stdout, stderr: "", interrupted: false, isImage: false, noOutputExpected: isSilent };
  return { text, data: { ...Object(data), served: { result: { ...result, ...commitIn(script, stdout) } } } };
}

function failed(printed: string, exitCode: number): ToolResult & { data: Details } {
  const whole = `Exit code ${exitCode}\n${printed}`;
  const half = MAX_ERROR / 2;
  const cut = `\n\n... [${whole.trim().length - MAX_ERROR} characters truncated] ...\n\n`;
  const kept = whole.trim();
  const text = kept.length > MAX_ERROR ? kept.slice(0, half) + cut + kept.slice(-half) : kept;
  const unsure = printed.length > MAX_OUTPUT ? "long output is cut in Claude Code's own way" : undefined;
  return { text, isError: true, data: { served: { deny: kept }, unsure } };
}

/** What Claude Code draws a commit's row from. */
function commitIn(script: string, stdout: string): Block {
  const [, branch, sha] = /^\[(\S+)(?: \(root-commit\))? ([\da-f]{7,})\]/m.exec(stdout) ?? [];
  const kind = /--amend\b/.test(script) ? "amended" : "committed";
  return sha && /\bgit\b.*\bcommit\b/.test(script) ? { gitOperation: { commit: { sha, kind, branch } } } : {};
}
