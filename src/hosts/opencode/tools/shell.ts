import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import type { ToolResult } from "../../../base/host.ts";
import type { Outcome, ShellStart } from "../api.ts";
import type { AheadContext } from "./tool.ts";

/** From here on, an exit code may stand for a signal, which OpenCode would name. git's 129 is a usage error. */
const FIRST_SIGNAL_CODE = 130;

export const SHELL_ARGUMENTS = {
  command: v.string(),
  workdir: v.optional(v.string()),
  timeout: v.optional(v.pipe(v.number(), v.safeInteger(), v.minValue(0))),
  background: v.optional(v.boolean()),
};

/** A command's result is served, so it is put as OpenCode's shell tool puts it. */
export async function runCommand(start: ShellStart, context: AheadContext): Promise<ToolResult> {
  const { command, shell, cwd, env, timeout } = start;
  const ran = await context.run({ script: command, shell, cwd, env, timeoutMs: timeout || undefined });
  const exit = ran.exitCode;
  if (exit >= FIRST_SIGNAL_CODE) throw new Boundary("the command may have been killed");
  const { output, truncated } = await endOf(ran.output, context);
  const text = exit === 0 ? output : `${output}\nExited with code ${exit}`;
  const metadata = { status: "completed", truncated, exit };
  return { text, data: { output: { output, ...metadata }, content: text, metadata } satisfies Outcome };
}

/** Long output is cut to its end, and the whole is left in a file for the model to read. */
async function endOf(
  bytes: Buffer,
  { host, onDiscard }: AheadContext,
): Promise<{ output: string; truncated: boolean }> {
  const linesOf = (text: string): string[] => text.replace(/\n$/, "").split("\n");
  const tail = bytes.subarray(-host.maxBytes).toString();
  const lines = linesOf(tail);
  if (bytes.length <= host.maxBytes && lines.length <= host.maxLines)
    return { output: tail || "(no output)", truncated: false };

  // OpenCode lets the model read this folder unasked.
  const folder = join(tmpdir(), "opencode");
  const file = join(folder, `forerun-${randomUUID()}.out`);
  await mkdir(folder, { recursive: true });
  await writeFile(file, bytes, { flag: "wx", mode: 0o600 });
  onDiscard(() => rmSync(file, { force: true }));
  const total = linesOf(bytes.toString("latin1")).length;
  const shown = lines.length > host.maxLines ? lines.slice(-host.maxLines).join("\n") : tail;
  const first = total - Math.min(lines.length, host.maxLines) + 1;
  return {
    output: `${shown}\n\n[showing lines ${first}-${total} of ${total}; full output saved to ${file}]`,
    truncated: true,
  };
}
