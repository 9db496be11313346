// A recorded turn as the steps of a trace, each with the shipped gate's verdict.

import { MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "../../src/engine/limits.ts";
import { judgeCommand, judgeTool } from "../../src/policy/verdict.ts";
import { type Call, projectPath, type Turn } from "../data.ts";
import { DENIED, isDenied, whyFolderRefuses, whySandboxStops } from "./unseen-stops.ts";

/** The recordings' `tool_ms` includes waits for permission, some of them hours long. */
const MAX_RECORDED_MS = 10 * 60_000;

/** The gate's names for the recordings' kinds of tool. */
const TOOL_NAMES: Readonly<Record<string, string>> = {
  todo: "todo_write",
  web: "web_fetch",
  ask: "ask_user",
  other: "an MCP or unknown tool",
};

export interface TimedStep {
  /** How long it took live. */
  ms: number;
  runs: "model" | "view" | "sandbox" | "direct";
  /** Why speculation stops before it. */
  boundary?: string;
}

/** `spec` lets a read-only command run after an edit, where it sees the tree without that edit. */
export type Tier = "spec" | "no sandbox" | "sandbox";

export function stepsOf(turn: Turn, tier: Tier, maxFileToolMs = MAX_RECORDED_MS): TimedStep[] {
  const steps: TimedStep[] = [];
  let written = false;
  const add = (step: TimedStep): void => {
    // The prompt is a message, and so is each answer and each result.
    const isOver = steps.length + 2 > MAX_SPECULATION_MESSAGES;
    steps.push(isOver ? { ...step, boundary: `the limit of ${MAX_SPECULATION_MESSAGES} messages` } : step);
  };
  for (const [index, { model_ms, calls }] of turn.steps.entries()) {
    const boundary =
      index < MAX_SPECULATION_TURNS ? undefined : `the limit of ${MAX_SPECULATION_TURNS} turns`;
    add({ ms: model_ms, runs: "model", boundary });
    for (const call of calls) {
      const ms = Math.min(call.tool_ms ?? 0, MAX_RECORDED_MS);
      const name = call.tool === "other" && "sub" in call && call.sub === "ask" ? "ask" : call.tool;
      const verdict = judgeTool(TOOL_NAMES[name] ?? name, {}, "yolo");
      if (verdict.kind === "boundary") add({ ms, runs: "view", boundary: verdict.boundary.message });
      else if (verdict.kind === "shell") add({ ms, ...judgeShell(call, tier, written && tier !== "spec") });
      else add({ ms: Math.min(ms, maxFileToolMs), runs: "view", boundary: whyPathStops(call) });
      written ||= verdict.kind === "write";
    }
  }
  return steps;
}

function whyPathStops(call: Call): string | undefined {
  if (!call.path) return undefined;
  const path = projectPath(call);
  if (path === undefined) return "a file tool aimed outside the project";
  return isDenied(path) ? DENIED : undefined;
}

function judgeShell({ command }: Call, tier: Tier, written: boolean): Omit<TimedStep, "ms"> {
  if (command === undefined) return { runs: "sandbox", boundary: "a command that was not recorded" };
  const verdict = judgeCommand(command, { mode: "yolo", sandboxed: tier === "sandbox", written });
  if (verdict.kind === "boundary") return { runs: "sandbox", boundary: verdict.boundary.message };
  if (verdict.kind === "sandbox") return { runs: "sandbox", boundary: whySandboxStops(command) };
  return { runs: "direct", boundary: tier === "spec" ? undefined : whyFolderRefuses(command) };
}
