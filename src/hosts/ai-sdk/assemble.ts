import type { Generated, StreamPart } from "./model.ts";

type Block = Extract<Generated["content"][number], { type: "text" | "reasoning" }>;

/** What `doGenerate` would have given for a stream's parts. Undefined if the stream did not finish. */
export function assemble(parts: readonly StreamPart[]): Generated | undefined {
  const result: Pick<Generated, "content" | "warnings" | "response"> = { content: [], warnings: [] };
  const open = new Map<string, Block>();
  const extend = (
    part: Extract<StreamPart, { type: `${Block["type"]}-${"start" | "delta" | "end"}` }>,
  ): void => {
    const type = part.type.startsWith("text") ? "text" : "reasoning";
    const key = `${type} ${part.id}`;
    if (part.type.endsWith("start")) {
      const block: Block = { type, text: "" };
      open.set(key, block);
      result.content.push(block);
    }
    const block = open.get(key);
    if (!block) return;
    if ("delta" in part) block.text += part.delta;
    if ("citations" in part) Object.assign(block, { citations: part.citations });
    block.providerMetadata = part.providerMetadata ?? block.providerMetadata;
  };

  for (const part of parts) {
    switch (part.type) {
      case "text-start":
      case "text-delta":
      case "text-end":
      case "reasoning-start":
      case "reasoning-delta":
      case "reasoning-end":
        extend(part);
        break;
      case "tool-call":
      case "tool-result":
      case "tool-approval-request":
      case "custom":
      case "file":
      case "reasoning-file":
      case "source":
        result.content.push(part);
        break;
      case "stream-start":
        result.warnings = part.warnings;
        break;
      case "response-metadata":
        result.response = { id: part.id, modelId: part.modelId, timestamp: part.timestamp };
        break;
      case "error":
        return undefined;
      case "finish":
        return {
          ...result,
          finishReason: part.finishReason,
          usage: part.usage,
          providerMetadata: part.providerMetadata,
        };
    }
  }
  return undefined;
}

/** False for a cut answer. Provider clients report a dropped stream as `other` with no `raw` reason. */
export function isWhole({ finishReason: { unified, raw } }: Generated): boolean {
  return unified !== "error" && unified !== "interrupted" && (unified !== "other" || raw !== undefined);
}
