import type { HostTool, ToolKind } from "../base/host.ts";
import { whyNeedsOutside } from "./shell/outside.ts";
import { whyNotReadOnly } from "./shell/read-only.ts";

/** From the strictest to the freest. */
export const APPROVAL_MODES = ["plan", "default", "auto-edit", "yolo"] as const;
export type ApprovalMode = (typeof APPROVAL_MODES)[number];

/** How every reason starts that a sandbox would remove. */
export const NO_SANDBOX = "no sandbox";

type Stop = { kind: "boundary"; reason: string };
export type ToolVerdict = { kind: Exclude<ToolKind, "boundary"> } | Stop;
/** `direct` runs on the real tree, which only a read-only command may do. */
export type CommandVerdict = { kind: "sandbox" | "direct" } | Stop;

const WELL_KNOWN_TOOLS: readonly { names: readonly string[]; kind: ToolKind; because?: string }[] = [
  { names: ["read", "read_file"], kind: "read" },
  { names: ["grep", "grep_search", "glob", "find", "ls", "list_directory"], kind: "search" },
  { names: ["lsp"], kind: "lsp" },
  { names: ["edit", "write", "write_file"], kind: "write" },
  { names: ["bash", "shell", "run_shell_command"], kind: "shell" },
  { names: ["web_fetch", "web_search"], kind: "boundary", because: "uses the network" },
  { names: ["agent", "task", "skill"], kind: "boundary", because: "starts work of its own" },
  { names: ["memory", "save_memory", "todo_write"], kind: "boundary", because: "changes the host's state" },
  {
    names: ["ask_user", "ask_user_question", "exit_plan_mode"],
    kind: "boundary",
    because: "needs your answer",
  },
];

export function judgeTool(
  name: string,
  tool: Pick<HostTool, "kind" | "reason"> | undefined,
  mode: ApprovalMode,
): ToolVerdict {
  const known = WELL_KNOWN_TOOLS.find((row) => row.names.includes(name));
  const kind = tool ? (tool.kind ?? known?.kind ?? "boundary") : "boundary";
  if (kind === "boundary") {
    return { kind, reason: tool?.reason ?? `${name} ${known?.because ?? "is not known to be safe"}` };
  }
  if (kind === "write" && (mode === "plan" || mode === "default")) {
    return { kind: "boundary", reason: `${name} needs approval in ${mode} mode` };
  }
  return { kind };
}

export function judgeCommand(
  script: string,
  { mode, sandboxed, written }: { mode: ApprovalMode; sandboxed: boolean; written: boolean },
): CommandVerdict {
  const writes = whyNotReadOnly(script);
  if (writes === undefined) {
    if (sandboxed) return { kind: "sandbox" };
    if (!written) return { kind: "direct" };
    return { kind: "boundary", reason: `${NO_SANDBOX} to show a command the edits` };
  }
  const outside = whyNeedsOutside(script);
  if (outside) return { kind: "boundary", reason: outside };
  if (mode !== "yolo") return { kind: "boundary", reason: `needs approval in ${mode} mode: ${writes}` };
  return sandboxed ? { kind: "sandbox" } : { kind: "boundary", reason: `${NO_SANDBOX}, and ${writes}` };
}
