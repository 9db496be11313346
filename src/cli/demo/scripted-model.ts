import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { type AddressInfo, createServer as createListener } from "node:net";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { MESSAGES } from "./anthropic-messages.ts";
import { CHAT } from "./openai-chat.ts";
import {
  type Format,
  type Reply,
  requestOf,
  type Script,
  type ScriptedRequest,
  type Usage,
} from "./script.ts";

export { type ChatMessage, type Reply, type Script, type ScriptedRequest, textOf } from "./script.ts";

export interface ScriptedModel {
  /** The base URL for an OpenAI chat completions client. */
  url: string;
  requests: ScriptedRequest[];
  /** Also answers on this Unix socket, which a network namespace does not hide. */
  listenOn(socket: string): void;
  close(): Promise<void>;
}

const CHARS_PER_TOKEN = 4;

/** Serves streamed OpenAI chat completions and Anthropic messages on loopback. */
export async function startScriptedModel(script: Script): Promise<ScriptedModel> {
  const requests: ScriptedRequest[] = [];
  const cachedPrefixes = new Set<string>();

  const server = createServer(async (incoming, response) => {
    try {
      const raw = await readText(incoming);
      const format = [MESSAGES, CHAT].find(({ path }) => path.test(incoming.url ?? ""));
      if (!format) return void response.writeHead(404).end("{}");
      const body = JSON.parse(raw);
      const request = requestOf({
        raw,
        headers: incoming.headers,
        model: body.model,
        messages: format.messagesOf(body),
      });
      const aside = format.aside?.(request);
      if (aside) {
        await sendStream(response, format, request, aside, { input: 0, cached: 0 });
        return void response.end();
      }
      requests.push(request);
      const prompt = countPrompt(raw, cachedPrefixes);
      let cut = false;
      response.on("close", () => {
        request.aborted = !request.answered && !cut;
      });

      const scripted = await script(request);
      const reply = typeof scripted === "string" ? { text: scripted } : scripted;
      await reply.gate;
      if (reply.delayMs) await sleep(reply.delayMs);
      if (reply.fault === "hang" || response.destroyed) return;
      if (reply.status) sendError(response, reply.status, `scripted error ${reply.status}`);
      else await sendStream(response, format, request, reply, prompt);
      if (response.destroyed) return;
      cut = reply.fault === "cut";
      request.answered = !cut;
      if (cut) response.socket?.end();
      else response.end();
    } catch (error) {
      // 400, since clients retry a 500 and would hide the script's mistake.
      if (!response.headersSent) sendError(response, 400, `the script failed: ${error}`);
      response.end();
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const bySocket = createListener((connection) => server.emit("connection", connection));

  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`,
    requests,
    listenOn: (socket) => void bySocket.listen(socket),
    async close() {
      bySocket.close();
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

/** Counts tokens as a provider does: leading messages that an earlier request also had count as cached. */
function countPrompt(raw: string, cachedPrefixes: Set<string>): { input: number; cached: number } {
  const { model, tools, messages } = JSON.parse(raw) as {
    model: string;
    tools?: unknown;
    messages: unknown[];
  };
  let key = model;
  let input = 0;
  let cached = 0;
  for (const part of [tools ?? [], ...messages]) {
    // A cache marker moves with each request, and is no part of what is cached.
    const json = JSON.stringify(part, (name, value) => (name === "cache_control" ? undefined : value));
    key = hash("sha1", key + json);
    input += Math.ceil(json.length / CHARS_PER_TOKEN);
    if (cachedPrefixes.has(key)) cached = input;
    cachedPrefixes.add(key);
  }
  return { input, cached };
}

function sendError(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "content-type": "application/json" });
  response.write(JSON.stringify({ error: { message } }));
}

async function sendStream(
  response: ServerResponse,
  format: Format,
  request: ScriptedRequest,
  reply: Reply,
  prompt: Omit<Usage, "output">,
): Promise<void> {
  const written = JSON.stringify([reply.reasoning, reply.text, reply.calls].filter(Boolean));
  const usage = reply.usage ?? { ...prompt, output: Math.ceil(written.length / CHARS_PER_TOKEN) };
  const { pieces, end } = format.streamOf(request, reply, usage);

  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const [index, piece] of pieces.entries()) {
    response.write(piece);
    if (index === Math.floor((pieces.length - 1) / 2)) {
      await reply.midGate;
      if (reply.fault === "cut") return;
    }
    if (reply.pieceDelayMs) await sleep(reply.pieceDelayMs);
    if (response.destroyed) return;
  }
  response.write(end);
}
