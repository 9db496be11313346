import { Boundary } from "../../base/boundary.ts";
import type { CallResult, HostTool, ToolCall, ToolResult } from "../../base/host.ts";

/**
 * A tool that changes only the host's own state, such as its to-do list. It is never run ahead: `predict` says what
 * it will answer, and the host's own run confirms that after the Tab. `predict` throws a `Boundary` where it cannot tell.
 */
export function predictedTool(
  predict: (call: ToolCall, earlier: readonly CallResult[]) => Pick<ToolResult, "text" | "data">,
): HostTool {
  return {
    kind: "pure",
    execute: async (call, { earlier = [] }) => ({ ...predict(call, earlier), provisional: true }),
  };
}

/** A tool that never runs ahead, whatever the user lists. */
export function boundaryTool(reason: string): HostTool {
  return { kind: "boundary", reason, execute: () => Promise.reject(new Boundary(reason)) };
}
