import type { ProjectView, ToolCall, ToolResult } from "../../../base/host.ts";
import type { Facts } from "../mod/protocol.ts";
import type { Request } from "../request.ts";

/** What a call's result is predicted from. */
export interface Surroundings {
  /** The overlay, or for the self-check the real tree with its writes left out. */
  view: Pick<ProjectView, "read" | "stat" | "list" | "write" | "mkdir">;
  /** It ends in the answer that has the call. */
  conversation: Request;
  facts: Facts;
}

/** A quick tool that Claude Code always runs itself. `predict` throws a boundary where it cannot know the result. */
export interface PredictedTool {
  kind: "read" | "write" | "pure";
  predict(call: ToolCall, surroundings: Surroundings): Promise<ToolResult>;
}
