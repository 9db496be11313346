// biome-ignore-all lint/suspicious/noExplicitAny: tests pass the SDK whatever options they are about.
import { readFile, writeFile } from "node:fs/promises";
import { resolve } from "node:path";
import { createAlibaba } from "@ai-sdk/alibaba";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, type ModelMessage, stepCountIs, streamText, ToolLoopAgent, tool } from "ai";
import { expect, onTestFinished, vi } from "vitest";
import { z } from "zod";
import { type WithForerunOptions, withForerun } from "../../src/hosts/ai-sdk/index.ts";
import type { ForerunEvent } from "../../src/index.ts";
import { type Files, project } from "./overlay-project.ts";
import { startWire, type WireFormat, type WireReply, type WireScript } from "./wire.ts";

const MODELS = {
  "openai-chat": (to, id = "gpt-5") => createOpenAI(to).chat(id),
  "openai-responses": (to, id = "gpt-5") => createOpenAI(to).responses(id),
  anthropic: (to, id = "claude-sonnet-4-5") => createAnthropic(to)(id),
  gemini: (to, id = "gemini-3-pro-preview") => createGoogleGenerativeAI(to)(id),
  dashscope: (to, id = "qwen3-max") => createAlibaba(to)(id),
} satisfies Record<WireFormat, (to: { baseURL: string; apiKey: string }, id?: string) => unknown>;

/** The provider's real client, pointed at a scripted model. */
export const clientFor = (format: WireFormat, baseURL: string, id?: string) =>
  MODELS[format]({ baseURL, apiKey: "scripted" }, id);

export const until = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 30_000, interval: 10 });

export const call = (name: string, args: object = {}) => ({ name, args });

/** Answers "hello" in a word, guesses "fix it" after that, and answers "fix it" with these steps. */
export const story =
  (...steps: (WireReply | string)[]): WireScript =>
  ({ isSuggestion, prompt, step }) => {
    if (isSuggestion) return prompt === "hello" ? "0.9 fix it" : "0.9 commit this";
    return (prompt === "fix it" && steps[step]) || `Heard ${prompt}.`;
  };

/** Tools as a program would have them before it met forerun. */
export const plainTools = (root: string) => ({
  read_file: tool({
    inputSchema: z.object({ path: z.string(), encoding: z.enum(["utf8", "latin1"]).default("utf8") }),
    execute: ({ path, encoding }) => readFile(resolve(root, path), encoding),
  }),
  write_file: tool({
    inputSchema: z.object({ path: z.string(), content: z.string() }),
    async execute({ path, content }) {
      await writeFile(resolve(root, path), content);
      return { wrote: resolve(root, path) };
    },
  }),
});

export type Driver = "streamText" | "generateText" | "ToolLoopAgent";

export interface AgentOptions extends Omit<WithForerunOptions<any>, "model" | "tools"> {
  script: WireScript;
  format?: WireFormat;
  files?: Files;
  driver?: Driver;
  /** On top of `plainTools`. */
  tools?(root: string): object;
  /** For every call to the SDK. */
  sdk?: any;
}

/** An AI SDK program with forerun added, in a project of its own. */
export async function agent({ script, format = "openai-chat", files, ...options }: AgentOptions) {
  const folder = project(files ?? { "a.txt": "old\n" });
  const { url, requests } = await startWire(format, script);
  const events: ForerunEvent[] = [];
  vi.stubGlobal("AI_SDK_LOG_WARNINGS", false);
  const wrapped = withForerun<any>({
    ...options,
    cwd: folder.root,
    model: clientFor(format, url),
    tools: { ...plainTools(folder.root), ...options.tools?.(folder.root) },
    speculate: { read_file: true, write_file: true, ...options.speculate },
    settings: { approvalMode: "auto-edit", history: false, maxWasteShare: 10, ...options.settings },
    onEvent: (event) => events.push(event),
  });
  const { model, tools, forerun } = wrapped;
  onTestFinished(() => forerun.close());
  const messages: ModelMessage[] = [];
  /** What a streamed turn has shown so far. */
  const parts: any[] = [];

  async function say(prompt: string | ModelMessage, { driver = options.driver, ...more }: any = {}) {
    messages.push(typeof prompt === "string" ? { role: "user", content: prompt } : prompt);
    parts.length = 0;
    const settings = {
      model,
      tools,
      instructions: "Be brief.",
      stopWhen: stepCountIs(9),
      ...options.sdk,
      ...more,
    };
    const result =
      driver === "generateText"
        ? await generateText({ ...settings, messages })
        : driver === "ToolLoopAgent"
          ? await new ToolLoopAgent(settings).stream({ messages })
          : streamText({ onError() {}, ...settings, messages });
    if ("fullStream" in result) for await (const part of result.fullStream) parts.push(part);
    messages.push(...(await result.responseMessages));
    return { text: await result.text, steps: await result.steps };
  }

  const eventOf = (type: ForerunEvent["type"], more: object = {}): Promise<any> =>
    until(() => {
      expect(events).toContainEqual(expect.objectContaining({ type, ...more }));
      return events.findLast((event) => event.type === type);
    });
  return {
    ...folder,
    ...wrapped,
    url,
    requests,
    events,
    messages,
    parts,
    say,
    eventOf,
    /** Says "hello", and gives the state in which the speculation of "fix it" stopped. */
    async speculate() {
      await say("hello");
      return (await eventOf("stopped", { prompt: "fix it" })).state;
    },
    /** The step of each request for this prompt, live or ahead. */
    asked: (prompt = "fix it") =>
      requests.filter((each) => each.prompt === prompt && !each.isSuggestion).map(({ step }) => step),
  };
}
