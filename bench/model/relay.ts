import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { clipped, printable } from "../../src/base/printable.ts";
import { type ChatMessage, textOf } from "../../src/cli/demo/scripted-model.ts";
import { SUGGESTION_PROMPT } from "../../src/conversation/guess/prompt.ts";

export interface Endpoint {
  baseUrl: string;
  model: string;
  key?: string;
}

export interface Answer {
  text: string;
  calledTool: boolean;
  /** It ended at its token limit. */
  cut: boolean;
  ms: number;
  input?: number;
  cached?: number;
}

export interface Call extends Answer {
  /** A repeat asks for the same guess again, and so says nothing about the cache. */
  kind: "turn" | "guess" | "repeat";
  /** The last prompt that the user gave, or is guessed to give. */
  prompt: string;
}

/** Posts one streamed chat completion. Rejects with a line for the user. */
export async function ask(
  { baseUrl, key }: Endpoint,
  body: string,
  copyTo?: ServerResponse,
): Promise<Answer> {
  const url = `${baseUrl.replace(/\/+$/, "")}/chat/completions`;
  const started = performance.now();
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(url, { method: "POST", headers, body }).catch((error: Error) => {
    throw new Error(`Cannot reach ${url}: ${(error.cause as Error | undefined)?.message || error.message}`);
  });
  const failure = (what: string, text: string): Error =>
    new Error(`${url} ${what}: ${clipped(printable(key ? text.replaceAll(key, "…") : text), 200)}`);
  if (!response.ok) throw failure(`answered ${response.status}`, await response.text());
  copyTo?.writeHead(200, { "content-type": "text/event-stream" });
  let stream = "";
  for await (const piece of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    copyTo?.write(piece);
    stream += piece;
  }
  const chunks = [...stream.matchAll(/^data: *(\{.*)$/gm)].map(([, json = ""]) => JSON.parse(json));
  const choices = chunks.flatMap((chunk) => chunk.choices ?? []);
  if (choices.length === 0) throw failure("did not stream a chat completion", stream);
  const usage = chunks.findLast((chunk) => chunk.usage)?.usage;
  return {
    text: choices.map(({ delta }) => delta?.content ?? "").join(""),
    calledTool: choices.some(({ delta }) => delta?.tool_calls?.length),
    cut: choices.some((choice) => choice.finish_reason === "length"),
    ms: performance.now() - started,
    input: usage?.prompt_tokens,
    cached: usage?.prompt_tokens_details?.cached_tokens ?? usage?.prompt_cache_hit_tokens,
  };
}

/**
 * Stands between pi and the model, passes on one request at a time, and notes each. It alone holds the key,
 * which the agent's commands therefore cannot print. The model's guesses are asked for `samples` times and only
 * noted: pi is given those of `scriptedUrl`, so that every model is timed on the same prompts.
 */
export async function startRelay(endpoint: Endpoint, scriptedUrl: string, samples: number) {
  const calls: Call[] = [];
  let queue: Promise<unknown> = Promise.resolve();
  let waiting = 0;
  let failure: unknown;

  function enqueue(kind: Call["kind"], prompt: string, body: string, copyTo?: ServerResponse): void {
    waiting++;
    queue = queue
      .then(async () => failure ?? calls.push({ kind, prompt, ...(await ask(endpoint, body, copyTo)) }))
      .catch((error: unknown) => (failure = error))
      .finally(() => {
        waiting--;
        copyTo?.end();
      });
  }

  const server = createServer(async (request, response) => {
    try {
      const body = await readText(request);
      const messages: ChatMessage[] = JSON.parse(body).messages;
      const [last = "", before = ""] = messages
        .filter(({ role }) => role === "user")
        .map(textOf)
        .reverse();
      if (!last.startsWith(SUGGESTION_PROMPT)) return enqueue("turn", last, body, response);
      for (let sample = 0; sample < samples; sample++) enqueue(sample ? "repeat" : "guess", before, body);
      await ask({ ...endpoint, baseUrl: scriptedUrl, key: undefined }, body, response);
      response.end();
    } catch {
      // pi hung up.
      response.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    calls,
    /** Throws once a request has failed. */
    isIdle(): boolean {
      if (failure) throw failure;
      return waiting === 0;
    },
    close(): void {
      server.close().closeAllConnections();
    },
  };
}
