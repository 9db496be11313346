import type { Assembly, Format, Part } from "../format.ts";
import { append, type Json, number, object, objects, string, without } from "../json.ts";
import { anthropicUsage } from "../usage.ts";
import {
  argumentsOf,
  callPart,
  contentParts,
  isCutOff,
  otherFields,
  resultParts,
  roleOf,
  textOrOther,
} from "./parts.ts";

/** The types of tool that Anthropic defines and the client runs. The client's own tools need no type. */
const LOCAL_TOOLS = /^(custom$|bash_|text_editor_|computer_|memory_)/;

export const anthropic: Format = {
  name: "anthropic",
  // The second form is Vertex AI's.
  path: /\/messages$|\/anthropic\/models\/(?<model>[^/:]+):(streamR|r)awPredict$/,
  conversation: "messages",
  // The limit is required here, which tells this format from other services' `/messages`.
  accepts: (body) => typeof body.max_tokens === "number" && !body.thread,
  read(entry) {
    const parts = [...contentParts(entry.content, readBlock), ...otherFields(entry, /^(role|content)$/)];
    return { role: parts.some(({ type }) => type === "result") ? "tool" : roleOf(entry.role), parts };
  },
  user: (text) => ({ role: "user", content: [{ type: "text", text }] }),
  results: (results) => [
    {
      role: "user",
      content: results.map(({ id, text, isError }) => ({
        type: "tool_result",
        tool_use_id: id,
        content: text,
        is_error: isError || undefined,
      })),
    },
  ],
  remoteTool(body) {
    const tool = objects(body.tools).find((each) => !isLocal(each));
    if (tool) return string(tool.name ?? tool.type);
    return objects(body.mcp_servers).length > 0 ? "MCP tools" : undefined;
  },
  forGuess(body) {
    const isForced = ["any", "tool"].includes(string(object(body.tool_choice).type));
    return {
      ...without(body, /^(mcp_servers|output_format)$/),
      tools: body.tools && objects(body.tools).filter(isLocal),
      tool_choice: isForced ? { type: "auto" } : body.tool_choice,
      output_config: body.output_config && without(object(body.output_config), /^format$/),
    };
  },
  // An edit that clears thinking is refused when thinking is off.
  unthinking: (body) => ({
    ...without(body, /^(thinking|context_management)$/),
    output_config: body.output_config && without(object(body.output_config), /^effort$/),
  }),
  thinks: (body) => (object(body.thinking).type ?? "disabled") !== "disabled" && budgetOf(body) === 0,
  limit: (body) => Number(body.max_tokens) - budgetOf(body),
  // The budget is part of the cached prompt, so it stays, and the limit must be above it.
  limited: (body, tokens) => ({ ...body, max_tokens: budgetOf(body) + tokens }),
  assemble: () => new AnthropicAssembly(),
};

function budgetOf(body: Json): number {
  return number(object(body.thinking).budget_tokens) ?? 0;
}

function isLocal({ type }: Json): boolean {
  return LOCAL_TOOLS.test(string(type ?? "custom"));
}

function readBlock(block: Json): Part[] {
  if (block.type === "tool_use") return [callPart(block.id, block.name, block.input)];
  if (block.type === "tool_result") return resultParts(block.tool_use_id, block.content);
  return string(block.type).endsWith("thinking") ? [{ type: "reasoning" }] : textOrOther(block);
}

class AnthropicAssembly implements Assembly {
  begun = false;
  end: Assembly["end"];
  usage: Assembly["usage"];
  readonly #blocks = new Map<unknown, Json>();
  readonly #counts: Record<string, number | undefined> = {};
  #reason: unknown;

  add(event: Json): void {
    const message = event.type === "message" ? event : object(event.message);
    const delta = object(event.delta);
    this.#count(object(message.usage ?? event.usage));
    for (const [at, block] of objects(message.content).entries()) this.#blocks.set(at, block);
    if (event.type === "content_block_start") this.#blocks.set(event.index, object(event.content_block));
    const block = this.#blocks.get(event.index);
    if (block && event.type === "content_block_delta")
      for (const key of ["text", "thinking", "signature", "partial_json", "content"])
        append(block, key, delta[key]);
    this.begun ||= event.type === "content_block_delta" || block?.type === "tool_use";
    this.#reason = delta.stop_reason ?? message.stop_reason ?? this.#reason;
    if (this.#reason === "refusal") throw new Error("the answer ended with refusal");
    if (this.#reason && (event.type === "message_stop" || event.type === "message"))
      this.end = isCutOff(this.#reason) ? "length" : "stop";
  }

  entries(): Json[] {
    const content = [...this.#blocks.values()].flatMap(({ partial_json, ...block }): Json[] => {
      // The provider refuses a text block that is blank, though it sends such blocks itself.
      if (block.type === "text") return string(block.text).trim() ? [{ type: "text", text: block.text }] : [];
      const input = partial_json ? argumentsOf(partial_json) : block.input;
      return [
        block.type === "tool_use"
          ? { type: block.type, id: block.id, name: block.name, input }
          : { ...block, input },
      ];
    });
    return [{ role: "assistant", content }];
  }

  /** Each event has only some of the counts. */
  #count(usage: Json): void {
    for (const [key, count] of Object.entries(usage)) this.#counts[key] = number(count) ?? this.#counts[key];
    if (Object.keys(usage).length > 0) this.usage = anthropicUsage(this.#counts);
  }
}
