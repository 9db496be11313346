import { Boundary } from "../base/boundary.ts";
import { shortPath } from "../base/files/inside.ts";
import type { HostTool, ToolContext, ToolResult } from "../base/host.ts";
import type { ToolOutcome, ToolStep } from "../engine/step.ts";
import { judgeTool } from "../policy/verdict.ts";
import { StepCommands } from "./commands.ts";
import type { Guard } from "./guard.ts";
import { runWithRewrittenPaths } from "./unmodified/rewrite.ts";
import type { Overlay } from "./view/overlay.ts";
import { Recorder } from "./view/recorder.ts";
import { OverlayView } from "./view/view.ts";

export interface ToolSetting {
  guard: Guard;
  overlay: Overlay;
  signal: AbortSignal;
  /** Reads a file of the real tree, through a cache. */
  readReal?(path: string): Promise<Buffer>;
  onDiscard(undo: () => void): void;
}

/** Runs a step's call on the overlay and collects its effects, or throws a `Boundary`. */
export async function runTool(
  step: ToolStep,
  tool: HostTool | undefined,
  setting: ToolSetting,
): Promise<ToolOutcome> {
  const { guard, overlay, signal, readReal, onDiscard } = setting;
  const { call } = step;
  const verdict = judgeTool(call.name, tool, guard.mode);
  if (verdict.kind === "boundary") throw new Boundary(verdict.reason);
  if (!tool) throw new Boundary(`${call.name} is not a tool`);
  const { kind } = verdict;
  if (kind === "lsp" && overlay.entries.size > 0) throw new Boundary(`${call.name} cannot see the edits`);

  const runsCommands = tool.files === "view" && (kind === "shell" || kind === "search");
  // Until the sandbox has started the command, and can judge its pace, a live start loses nothing.
  if (runsCommands && kind === "shell") step.worthJoining = () => false;
  const status = runsCommands ? await guard.sandbox() : undefined;
  const sandbox = status?.kind === "ready" ? status.sandbox : undefined;
  const recorder = new Recorder(overlay);
  const commands = new StepCommands(guard, sandbox, recorder, step, signal);
  const view = new OverlayView(recorder, {
    denied: guard.denied,
    writable: kind === "write",
    signal,
    readReal,
  });
  const context: ToolContext = {
    signal,
    view,
    sandboxed: sandbox !== undefined,
    onDiscard,
    run(command) {
      if (runsCommands) return commands.run(command);
      commands.failure ??= new Boundary(`${call.name} may not run commands`);
      return Promise.reject(commands.failure);
    },
  };

  const execute = (): Promise<ToolResult> => {
    if (tool.files === "view" || kind === "pure") return tool.execute(call, context);
    if (kind === "shell") return commands.runUnmodified(tool, call, context);
    return runWithRewrittenPaths(tool, kind, call, context, { recorder, denied: guard.denied });
  };
  const rethrowSwallowed = (): void => {
    const failure = view.boundary ?? commands.failure;
    if (failure) throw failure;
  };
  signal.throwIfAborted();
  const result = await execute().finally(rethrowSwallowed);
  // A command is watched by the sandbox, or run again on accept.
  const touched = kind === "shell" ? undefined : await recorder.firstTouched();
  if (touched) throw new Boundary(`${shortPath(guard.root, touched)} changed while ${call.name} ran`);
  return { result, effects: recorder.effects(), rechecks: commands.rechecks, held: commands.held };
}
