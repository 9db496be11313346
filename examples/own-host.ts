// A host with a Gemini-style history and ordinary tools, which the two own-loop examples share.
import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import type { Host, ModelRequest, ToolCall, ToolResult } from "forerun";
import { setUp } from "./setup.ts";

export interface Content {
  role: "user" | "model";
  parts?: { text?: string; functionCall?: ToolCall; functionResponse?: { name: string; response: object } }[];
}
interface GeminiResponse {
  candidates: [{ content: Content }];
  usageMetadata?: { promptTokenCount: number; totalTokenCount: number; cachedContentTokenCount?: number };
}

const { cwd, url, model, key } = await setUp();

// Ordinary tools that know nothing of forerun: ahead of the user, their `path` points at the overlay.
const TOOLS: Record<string, (args: Record<string, unknown>) => Promise<string>> = {
  read_file: ({ path }) => readFile(resolve(cwd, String(path)), "utf8"),
  write_file: ({ path, content }) =>
    writeFile(resolve(cwd, String(path)), String(content)).then(() => "Done"),
  notify: async () => "Sent",
};
const declare = (name: string, ...args: string[]): object => ({
  name,
  parameters: {
    type: "object",
    properties: Object.fromEntries(args.map((arg) => [arg, { type: "string" }])),
  },
});
const functionDeclarations = [
  declare("read_file", "path"),
  declare("write_file", "path", "content"),
  declare("notify", "message"),
];

export async function execute({ name, args }: ToolCall): Promise<ToolResult> {
  try {
    return { text: (await TOOLS[name]?.(args)) ?? `There is no tool named ${name}` };
  } catch (error) {
    return { text: String(error), isError: true };
  }
}

export async function generate(request: ModelRequest<Content, object>, signal?: AbortSignal) {
  const response = await fetch(`${url}/models/${request.model}:generateContent`, {
    method: "POST",
    headers: { "content-type": "application/json", "x-goog-api-key": key },
    body: JSON.stringify({ ...request.generationConfig, contents: request.history }),
    signal,
  });
  if (!response.ok) throw new Error(`${response.status} ${await response.text()}`);
  const { candidates, usageMetadata: counts } = (await response.json()) as GeminiResponse;
  const usage = counts && {
    input: counts.promptTokenCount,
    output: counts.totalTokenCount - counts.promptTokenCount,
    cached: counts.cachedContentTokenCount,
  };
  return { message: candidates[0].content, usage };
}

export const host: Host<Content, object> = {
  cwd,
  callModel: (request, { signal }) => generate(request, signal),
  // The gate knows the first two by name. `notify` cannot be undone, so it waits for the accept.
  tools: {
    read_file: { execute },
    write_file: { execute },
    notify: { kind: "boundary", reason: "it sends a message", execute },
  },
  messages: {
    user: (text) => ({ role: "user", parts: [{ text }] }),
    toolResults: (results) => [
      {
        role: "user",
        parts: results.map(({ call, result }) => ({
          functionResponse: { id: call.id, name: call.name, response: { output: result.text } },
        })),
      },
    ],
    read({ role, parts = [] }) {
      const text = parts.map((part) => part.text ?? "").join("");
      const calls = parts.flatMap((part) => part.functionCall ?? []);
      const results = parts.flatMap((part) => (part.functionResponse ? {} : []));
      if (role === "model") return { role: "assistant", text, calls };
      return results.length > 0 ? { role: "tool", results } : { role: "user", text };
    },
  },
};

export const history: Content[] = [];
export const conversation = { model, generationConfig: { tools: [{ functionDeclarations }] }, history };
