import { Boundary, boundary } from "../base/boundary.ts";
import type { HostTool, ToolCall, ToolKind } from "../base/host.ts";
import { whyNeedsOutside } from "./shell/outside.ts";
import { asListed, whyNotReadOnly } from "./shell/read-only.ts";
import { waits } from "./shell/waits.ts";

/** From the strictest to the freest. */
export const APPROVAL_MODES = ["plan", "default", "auto-edit", "yolo"] as const;
export type ApprovalMode = (typeof APPROVAL_MODES)[number];

type Stop = { kind: "boundary"; boundary: Boundary };
/** The kinds of tool that can run ahead. */
export type RunnableKind = Exclude<ToolKind, "boundary">;
export type ToolVerdict = { kind: RunnableKind } | Stop;
/** `direct` runs on the real tree, which only a read-only command may do. So does `network`, which is listed. */
export type CommandVerdict = { kind: "sandbox" | "direct" | "network" } | Stop;

const WELL_KNOWN_TOOLS: readonly {
  names: readonly string[];
  kind?: RunnableKind;
  /** Why it never runs ahead, to follow its name. */
  stop?: string;
}[] = [
  { names: ["read", "read_file"], kind: "read" },
  { names: ["grep", "grep_search", "glob", "find", "ls", "list_directory"], kind: "search" },
  { names: ["lsp"], kind: "lsp" },
  { names: ["edit", "write", "write_file"], kind: "write" },
  { names: ["bash", "shell", "run_shell_command"], kind: "shell" },
  { names: ["web_fetch", "web_search"], stop: "uses the network" },
  { names: ["agent", "task", "skill"], stop: "starts work of its own" },
  { names: ["memory", "save_memory", "todo_write"], stop: "changes the host's state" },
  { names: ["ask_user", "ask_user_question", "exit_plan_mode"], stop: "needs your answer" },
];

const stopAt = (boundary: Boundary): Stop => ({ kind: "boundary", boundary });

export function judgeTool(
  name: string,
  tool: Pick<HostTool, "kind" | "reason"> | undefined,
  mode: ApprovalMode,
): ToolVerdict {
  const known = WELL_KNOWN_TOOLS.find((row) => row.names.includes(name));
  const kind = tool ? (tool.kind ?? known?.kind ?? "boundary") : "boundary";
  if (kind === "boundary")
    return stopAt(
      tool?.reason
        ? new Boundary(tool.reason)
        : boundary("unknown-tool", `${name} ${known?.stop ?? "is not known to be safe"}`),
    );
  if (kind === "write" && (mode === "plan" || mode === "default"))
    return stopAt(boundary("needs-approval", `${name} needs your approval`));
  return { kind };
}

interface CommandSetting {
  mode: ApprovalMode;
  sandboxed: boolean;
  /** Whether the overlay has changes. */
  written: boolean;
  networkCommands?: readonly string[];
}

export function judgeCommand(
  script: string,
  { mode, sandboxed, written, networkCommands = [] }: CommandSetting,
): CommandVerdict {
  if (waits(script)) return stopAt(boundary("waits"));
  const writes = whyNotReadOnly(script);
  if (writes === undefined) {
    if (sandboxed) return { kind: "sandbox" };
    return written
      ? stopAt(boundary("no-sandbox", "no sandbox to show a command the edits"))
      : { kind: "direct" };
  }
  const listed = networkCommands.length > 0 ? asListed(script, networkCommands) : undefined;
  if (listed)
    return written && listed.readsProject
      ? stopAt(boundary("blind-tool", "a network command cannot see the edits"))
      : { kind: "network" };
  const outside = whyNeedsOutside(script);
  if (outside) return stopAt(boundary("needs-outside", outside));
  if (mode !== "yolo") return stopAt(boundary("needs-approval", `needs your approval: ${writes}`));
  return sandboxed ? { kind: "sandbox" } : stopAt(boundary("no-sandbox", `no sandbox, and ${writes}`));
}

export function kindOfCall({ name }: ToolCall, tool: Pick<HostTool, "kind"> | undefined): ToolKind {
  return tool ? (tool.kind ?? kindOfTool(name)) : "boundary";
}

/** Whether a call is known to change no file. */
export function onlyReads(call: ToolCall, tool: Pick<HostTool, "kind"> | undefined): boolean {
  const kind = kindOfCall(call, tool);
  const { args } = call;
  if (kind === "shell") return typeof args.command === "string" && whyNotReadOnly(args.command) === undefined;
  return kind === "read" || kind === "search" || kind === "lsp" || kind === "pure";
}

/**
 * Whether a tool's name says that it fetches a page or searches the web. Claude Code's `WebFetch` and `WebSearch` are
 * left out: a model words their results, so the run on accept would never agree with the one ahead.
 */
export function isWebTool(name: string): boolean {
  return /^web_?(fetch|search)$/.test(name);
}

/** The kind of a tool that declares none. */
export function kindOfTool(name: string): ToolKind {
  return WELL_KNOWN_TOOLS.find((row) => row.names.includes(name))?.kind ?? "boundary";
}
