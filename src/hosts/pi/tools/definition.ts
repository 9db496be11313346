import type { ToolDefinition } from "@earendil-works/pi-coding-agent";

/** One of pi's tools, its parameter and detail types forgotten. */
export type Definition = Omit<ToolDefinition, "renderCall" | "renderResult">;

/** What pi builds its own tools from. */
export interface ToolSetup {
  cwd: string;
  shellPath: string | undefined;
  commandPrefix: string | undefined;
  autoResizeImages: boolean;
}
