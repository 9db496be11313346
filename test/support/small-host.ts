import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { onTestFinished } from "vitest";
import { type Script, startScriptedModel } from "../../src/cli/demo/scripted-model.ts";
import { type Files, writeFiles } from "../../src/cli/demo/tree.ts";

/** A host with chat-completions messages and unmodified tools, on a temp project and a scripted model. */
export async function smallHost(script: Script, files: Files = {}) {
  const cwd = realpathSync(mkdtempSync(join(tmpdir(), "forerun-host-")));
  writeFiles(cwd, files);
  const model = await startScriptedModel(script);
  onTestFinished(async () => {
    await model.close();
    rmSync(cwd, { recursive: true, force: true });
  });

  const host = {
    cwd,
    messages,
    async callModel({ model: name, generationConfig, history }, { signal, onChunk } = {}) {
      const body = JSON.stringify({ model: name, ...generationConfig, messages: history });
      const response = await fetch(`${model.url}/chat/completions`, { method: "POST", body, signal });
      if (!response.ok) throw Object.assign(new Error("refused"), { status: response.status });
      const answer = assemble(await response.text());
      onChunk?.(answer.message);
      return answer;
    },
    tools: {
      read_file: {
        execute: async ({ args }) => ({ text: readFileSync(resolve(cwd, args.file_path), "utf8") }),
      },
      write_file: {
        async execute({ args }) {
          writeFileSync(resolve(cwd, args.file_path), args.content);
          return { text: `Wrote ${args.file_path}` };
        },
      },
      run_shell_command: {
        execute: async ({ args }) => ({
          text: `$ ${args.command}\n${execFileSync("bash", ["-c", args.command], { cwd })}`,
        }),
      },
      web_fetch: { execute: async () => ({ text: "a page" }) },
    },
  };
  const params = {
    model: "main",
    generationConfig: { tools: ["as declared"] },
    history: [
      { role: "system", content: "Be brief." },
      { role: "user", content: "hi" },
      { role: "assistant", content: "Hello." },
    ],
  };
  return { host, params, requests: model.requests, read: (name) => readFileSync(join(cwd, name), "utf8") };
}

const messages = {
  user: (content) => ({ role: "user", content }),
  toolResults: (results) =>
    results.map(({ call, result }) => ({ role: "tool", tool_call_id: call.id, content: result.text })),
  read({ role, content, calls = [], tool_call_id: id }) {
    if (role === "tool") return { role, results: [{ id }] };
    return role === "assistant" ? { role, text: content, calls } : { role, text: content };
  },
  keep(message, positions) {
    const calls = positions.map((at) => message.calls?.[at]);
    return message.role === "assistant" && (message.content || calls.length > 0)
      ? { ...message, calls }
      : undefined;
  },
};

function assemble(stream) {
  const chunks = [...stream.matchAll(/^data: (\{.*)$/gm)].map(([, json]) => JSON.parse(json));
  const deltas = chunks.flatMap(({ choices }) => choices[0]?.delta ?? []);
  const pieces = Map.groupBy(
    deltas.flatMap((delta) => delta.tool_calls ?? []),
    ({ index }) => index,
  );
  const calls = [...pieces.values()].map((parts) => ({
    id: parts[0].id,
    name: parts[0].function.name,
    args: JSON.parse(parts.map((part) => part.function.arguments ?? "").join("")),
  }));
  const {
    prompt_tokens: input,
    completion_tokens: output,
    prompt_tokens_details: details,
  } = chunks.at(-1).usage;
  return {
    message: { role: "assistant", content: deltas.map((delta) => delta.content ?? "").join(""), calls },
    usage: { input, output, cached: details?.cached_tokens },
  };
}
