import { contentText, type Message } from "@earendil-works/pi-ai";
import type { AgentToolResult, ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { ToolCall } from "../../../base/host.ts";
import type { Forerun } from "../../../conversation/forerun.ts";
import type { SearchOrder } from "../../kit/search-order.ts";
import type { PiConfig } from "../model/forks.ts";
import type { Approvals } from "../permissions/approvals.ts";
import type { Hooks } from "../permissions/hooks.ts";
import { assumedAnswer, isExampleQuestion } from "./question.ts";
import type { Definition, Registry } from "./registry.ts";
import { isSearch } from "./search.ts";

export interface LiveCallOptions {
  forerun: Forerun<Message, PiConfig>;
  registry: Registry;
  hooks: Hooks;
  order: SearchOrder;
  approvals: Approvals;
}

/** Retires each of pi's calls just before pi executes it, which is after every extension's checks. */
export function followCalls(
  pi: ExtensionAPI,
  { forerun, registry, hooks, order, approvals }: LiveCallOptions,
): void {
  /** How long each served command ran ahead, by its id. pi would show only the time that serving took. */
  const ranMs = new Map<string, number>();
  /** The calls that a tool has made, as a codemode script does. They are no steps of the model's. */
  const nested = new Set<string>();

  const retiring =
    (tool: Definition): Definition["execute"] =>
    (id, args, signal, onUpdate, ctx) => {
      const call = { id, name: tool.name, args: args as ToolCall["args"] };
      return hooks.run(id, call, async () => {
        if (nested.has(id)) return tool.execute(id, args, signal, onUpdate, ctx);
        if (isExampleQuestion(tool)) {
          approvals.choosing(id, assumedAnswer(call));
          return tool.execute(id, args, signal, onUpdate, ctx).finally(async () => {
            approvals.closed();
            await forerun.retire(call, signal);
            forerun.ran(call);
          });
        }
        const served = await forerun.retire(call, signal, (text) =>
          onUpdate?.({ content: [{ type: "text", text }], details: undefined }),
        );
        if (served?.ranMs !== undefined) ranMs.set(id, Math.round(served.ranMs));
        if (served) return served.data as AgentToolResult<unknown>;
        try {
          const result = await tool.execute(id, args, signal, onUpdate, ctx);
          const text =
            isSearch(tool.name) &&
            result?.content?.length === 1 &&
            order.arranged(contentText(result.content));
          return text ? { ...result, content: [{ type: "text", text }] } : result;
        } finally {
          forerun.ran(call);
        }
      });
    };

  pi.on("tool_execution_start", ({ toolCallId: id, toolName: name, args, parentToolCallId }) => {
    // Some providers use an id again in a later turn.
    ranMs.delete(id);
    if (parentToolCallId) nested.add(id);
    registry.intercept(name, retiring);
    hooks.started(id, registry.validated({ type: "toolCall", id, name, arguments: args }));
  });
  pi.on("ui_prompt_start", () => hooks.dialogOpened());
  pi.on("tool_execution_end", ({ toolCallId, result }, ctx) => {
    nested.delete(toolCallId);
    return hooks.ended(toolCallId, result, ctx.signal?.aborted === true);
  });
  pi.on("message_end", ({ message }) => {
    if (message.role !== "toolResult" || !ranMs.has(message.toolCallId)) return undefined;
    return { message: { ...message, durationMs: ranMs.get(message.toolCallId) } };
  });
  pi.on("agent_settled", () => order.clear());
  pi.on("session_shutdown", () => registry.restore());

  pi.registerToolRenderer((name, next) => {
    const renderers = next();
    const render = renderers?.renderResult;
    if (name !== "bash" || !render) return renderers;
    return {
      ...renderers,
      renderResult(result, options, theme, context) {
        const durationMs = ranMs.get(context.toolCallId) ?? context.durationMs;
        return render(result, options, theme, { ...context, durationMs });
      },
    };
  });
}
