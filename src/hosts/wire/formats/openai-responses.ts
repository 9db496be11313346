import type { Assembly, Format, Part, Reading } from "../format.ts";
import { type Json, number, object, objects, string, without } from "../json.ts";
import { openAiUsage } from "../usage.ts";
import { argumentsOf, callPart, contentParts, otherFields, respelled, resultParts, roleOf } from "./parts.ts";

const LOCAL_TOOLS = /^(function|custom|namespace|local_shell|apply_patch)$/;

export const openAiResponses: Format = {
  name: "openai-responses",
  path: /\/responses$/,
  conversation: "input",
  accepts: (body) => !body.previous_response_id && !body.conversation && !body.background,
  splitsAnswers: true,
  read(item, body) {
    const reading = readItem(item);
    // Where the provider stores answers, a client may send a message's id in place of its text.
    const stored = body.store !== false && item.id && item.role === "assistant";
    return stored ? { ...reading, identity: [reference(item)] } : reading;
  },
  user: (text) => ({ role: "user", content: [{ type: "input_text", text }] }),
  results: (results, answer) =>
    results.map(({ id, text }) => {
      const call = answer.find((item) => item.call_id === id);
      return { type: `${call?.type ?? "function_call"}_output`, call_id: id, output: text };
    }),
  remoteTool: (body) => string(objects(body.tools).find((tool) => !isLocal(tool))?.type) || undefined,
  forGuess: (body) => ({
    ...body,
    tools: body.tools && objects(body.tools).filter(isLocal),
    tool_choice: body.tool_choice && (body.tool_choice === "none" ? "none" : "auto"),
    text: body.text && without(object(body.text), /^format$/),
  }),
  unthinking: (body) => without(body, /^reasoning$/),
  thinks: (body) => Boolean(body.reasoning),
  limit: (body) => number(body.max_output_tokens),
  limited: (body, tokens) => ({ ...body, max_output_tokens: tokens }),
  assemble: () => new ResponsesAssembly(),
};

function isLocal({ type }: Json): boolean {
  return LOCAL_TOOLS.test(string(type));
}

function reference({ id }: Json): Part {
  return { type: "other", value: { id } };
}

function readItem(item: Json): Reading {
  const said = (part: Part): Reading => ({ role: "assistant", parts: [part] });
  const name = [item.namespace, item.name].filter(Boolean).join(".");
  switch (item.type ?? "message") {
    case "message": {
      const rest = otherFields(item, /^(type|role|content|id|status|phase)$/);
      return { role: roleOf(item.role), parts: [...contentParts(item.content), ...rest] };
    }
    case "reasoning":
      return said({ type: "reasoning" });
    case "item_reference":
      return said(string(item.id).startsWith("rs_") ? { type: "reasoning" } : reference(item));
    case "function_call":
      return said(callPart(item.call_id, name, argumentsOf(item.arguments)));
    case "custom_tool_call":
      return said(callPart(item.call_id, name, { input: item.input }));
    case "function_call_output":
    case "custom_tool_call_output":
      return { role: "tool", parts: resultParts(item.call_id, item.output) };
    case "configuration_update":
      return { role: "system", parts: [{ type: "other", value: item }] };
  }
  if (string(item.type).endsWith("_output")) return { role: "tool", parts: [{ type: "other", value: item }] };
  // Any other item with a `call_id` waits for the client too, so the turn is not over.
  const rest = without(item, /^(id|status)$/);
  return said(item.call_id ? callPart(item.call_id, item.type, rest) : { type: "other", value: rest });
}

class ResponsesAssembly implements Assembly {
  begun = false;
  end: Assembly["end"];
  usage: Assembly["usage"];
  #items: Json[] = [];

  add(event: Json): void {
    if (event.type === "response.output_item.done") this.#items.push(object(event.item));
    this.begun ||= Boolean(event.delta || object(event.item).call_id) || this.#items.length > 0;
    const response = event.object === "response" ? event : object(event.response);
    const status = event === response ? response.status : string(event.type).replace("response.", "");
    this.usage = openAiUsage(object(response.usage)) ?? this.usage;
    if (status === "failed") throw new Error(string(object(response.error).message) || "the answer failed");
    if (status !== "completed" && status !== "incomplete") return;
    const { reason = "max_output_tokens" } = object(response.incomplete_details);
    if (reason !== "max_output_tokens") throw new Error(`the answer ended with ${reason}`);
    this.end = status === "completed" ? "stop" : "length";
    // Clients go by the items as they were streamed, and some providers leave the final list empty.
    if (this.#items.length === 0) this.#items = objects(response.output);
  }

  entries(): Json[] {
    return this.#items.flatMap((item) => {
      if (item.type === "function_call") return [{ ...item, arguments: respelled(item.arguments) }];
      if (item.type !== "reasoning") return [item];
      // With neither a summary nor encrypted content, it is only an id that the provider may not have kept.
      const isEmpty =
        !item.encrypted_content && objects(item.summary).length + objects(item.content).length === 0;
      return isEmpty ? [] : [without(item, /^status$/)];
    });
  }
}
