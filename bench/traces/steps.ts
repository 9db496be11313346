// A recorded turn as the steps of a trace, each with the shipped gate's verdict.

import { posix } from "node:path";
import { MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "../../src/engine/limits.ts";
import { todoTool } from "../../src/hosts/opencode/tools/todo.ts";
import { ReadFolders } from "../../src/policy/read-folders.ts";
import { networkReadsIn } from "../../src/policy/shell/network-reads.ts";
import { isShellCommandReadOnlyAST } from "../../src/policy/shell/read-only.ts";
import { judgeCommand, judgeTool } from "../../src/policy/verdict.ts";
import { type Call, projectPath, type Turn } from "../data.ts";
import { DENIED, isDenied, namesOutside, whyFolderRefuses, whySandboxStops } from "./unseen-stops.ts";

/** The recordings' `tool_ms` includes waits for permission, some of them hours long. */
export const MAX_RECORDED_MS = 10 * 60_000;

const READS_OUTSIDE = "a command is held: it reads outside the project";

/** The gate's names for the recordings' kinds of tool. */
const TOOL_NAMES: Readonly<Record<string, string>> = {
  web: "web_fetch",
  ask: "ask_user",
  other: "an MCP or unknown tool",
};

export interface TimedStep {
  /** How long it took live. */
  ms: number;
  runs: "model" | "view" | "sandbox" | "direct" | "on accept";
  /** Why speculation stops before it. */
  boundary?: string;
  /** For a command: whether running it again on the same files is taken to print the same. */
  repeats?: boolean;
  /** Undefined for a model step. */
  call?: Call;
}

/** What the user has listed in the settings. */
export interface OptIns {
  networkCommands?: readonly string[];
}

export const OPT_INS: OptIns = {
  networkCommands: [
    ...["view", "list", "diff", "checks", "status"].map((verb) => `gh pr ${verb}`),
    ...["issue", "run", "release"].flatMap((noun) => [`gh ${noun} view`, `gh ${noun} list`]),
    "gh repo view",
    "gh api repos/*",
  ],
};

/** `spec` lets a read-only command run after an edit, where it sees the tree without that edit. */
export type Tier = "spec" | "no sandbox" | "sandbox";

/** `earlier` are the conversation's turns before this one. */
export function stepsOf(
  turn: Turn,
  tier: Tier,
  optIns: OptIns = {},
  earlier: readonly Turn[] = [],
): TimedStep[] {
  const readFolders = foldersReadIn(earlier);
  let written = false;
  const judge = (call: Call): Omit<TimedStep, "ms"> => {
    const name = call.sub === "ask" ? "ask" : call.tool;
    const verdict = judgeTool(
      TOOL_NAMES[name] ?? name,
      name === "todo" && tier !== "spec" ? todoTool : {},
      "yolo",
    );
    if (verdict.kind === "boundary") return { runs: "view", boundary: verdict.boundary.message };
    if (verdict.kind === "pure") return { runs: "on accept" };
    if (verdict.kind === "shell") {
      const allowed = tier === "spec" ? [] : allowedByRules(call, turn);
      const networkCommands = [...(optIns.networkCommands ?? []), ...allowed];
      return judgeShell(call, tier, written && tier !== "spec", { networkCommands });
    }
    written ||= verdict.kind === "write";
    return { runs: "view", boundary: whyPathStops(call, verdict.kind === "write" ? undefined : readFolders) };
  };
  const isHeld = ({ command }: Call): boolean =>
    tier === "sandbox" && command !== undefined && namesOutside(command);
  return turn.steps.flatMap(({ model_ms, calls }, at): TimedStep[] => [
    {
      ms: model_ms,
      runs: "model",
      boundary: turn.steps[at - 1]?.calls.some(isHeld) ? READS_OUTSIDE : undefined,
    },
    ...calls.map((call) => ({ ms: Math.min(call.tool_ms ?? 0, MAX_RECORDED_MS), call, ...judge(call) })),
  ]);
}

/** The steps of one speculation, with a boundary where they pass a limit. A guessed prompt is a message too. */
export function limited(steps: readonly TimedStep[], seed: "guess" | "approval"): TimedStep[] {
  let modelCalls = 0;
  return steps.map((step, index) => {
    if (index + (seed === "guess" ? 2 : 1) > MAX_SPECULATION_MESSAGES)
      return { ...step, boundary: `the limit of ${MAX_SPECULATION_MESSAGES} messages` };
    const isOver = step.runs === "model" && ++modelCalls > MAX_SPECULATION_TURNS;
    return isOver ? { ...step, boundary: `the limit of ${MAX_SPECULATION_TURNS} turns` } : step;
  });
}

/** A file tool that took longer was probably waiting for a permission that the recording does not mark. */
export function withFileToolsCapped(steps: readonly TimedStep[], maxMs: number): TimedStep[] {
  const isFileTool = ({ call }: TimedStep): boolean => /^(read|edit|write|grep|glob)$/.test(call?.tool ?? "");
  return steps.map((step) => (isFileTool(step) ? { ...step, ms: Math.min(step.ms, maxMs) } : step));
}

/** The recordings hide which outside paths share a folder, so each is taken to have one of its own. */
function placeOf(path: string): string {
  return posix.join("/recorded", path, "file");
}

function foldersReadIn(turns: readonly Turn[]): ReadFolders {
  const folders = new ReadFolders("/home/user");
  for (const call of turns.flatMap(({ steps }) => steps).flatMap(({ calls }) => calls))
    if (
      /^(read|grep|glob)$/.test(call.tool) &&
      call.path &&
      !projectPath(call) &&
      !call.approval &&
      !call.error
    )
      folders.add(posix.dirname(placeOf(call.path)));
  return folders;
}

/** In a mode that asks about commands, one that passed with no question was named by a rule of the user's. */
function allowedByRules({ command = "", approval }: Call, { mode }: Turn): string[] {
  const isNamed = !approval && (mode === "default" || mode === "acceptEdits");
  return isNamed ? networkReadsIn(command).map(({ entry }) => entry) : [];
}

function whyPathStops(call: Call, readFolders: ReadFolders | undefined): string | undefined {
  if (!call.path) return undefined;
  const path = projectPath(call);
  if (path === undefined)
    return !call.approval && readFolders?.has(placeOf(call.path))
      ? undefined
      : "a file tool aimed outside the project";
  return isDenied(path) ? DENIED : undefined;
}

function judgeShell(
  { command }: Call,
  tier: Tier,
  written: boolean,
  { networkCommands }: OptIns,
): Omit<TimedStep, "ms"> {
  if (command === undefined) return { runs: "sandbox", boundary: "a command that was not recorded" };
  const verdict = judgeCommand(command, {
    mode: "yolo",
    sandboxed: tier === "sandbox",
    written,
    networkCommands,
  });
  if (verdict.kind === "boundary") return { runs: "sandbox", boundary: verdict.boundary.message };
  // A commit prints a hash that depends on the time, and a test run prints how long it took.
  const repeats = isShellCommandReadOnlyAST(command);
  if (verdict.kind === "sandbox") return { runs: "sandbox", boundary: whySandboxStops(command), repeats };
  return {
    runs: "direct",
    boundary: tier === "spec" ? undefined : whyFolderRefuses(command, networkCommands),
  };
}
