// biome-ignore-all lint/suspicious/noExplicitAny: the bodies are whatever the real clients send.
import { hash } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { SUGGESTION_PROMPT } from "../../src/conversation/guess/prompt.ts";
import { type Answer, DIALECTS, type Dialect } from "./wire-formats.ts";

export type WireFormat = keyof typeof DIALECTS;
export const WIRE_FORMATS = Object.keys(DIALECTS) as WireFormat[];

export interface WireRequest {
  headers: IncomingHttpHeaders;
  /** As it was sent. */
  body: any;
  model: string;
  stream: boolean;
  /** What the provider's cache depends on besides the conversation. */
  setup: Record<string, unknown>;
  /** The conversation's entries, without cache markers. */
  items: unknown[];
  /** The positions in `items` of the entries that carried a cache marker. */
  marked: number[];
  isSuggestion: boolean;
  /** The last thing that the user asked for. A suggestion request does not count. */
  prompt: string;
  /** How many answers the model has given to `prompt` so far. */
  step: number;
  /** The text of each tool result since `prompt`. */
  toolResults: string[];
  /** What it was answered with, once the script has run. */
  answer?: Answer;
  /** Whether the client hung up before the answer ended. */
  aborted: boolean;
}

export interface WireReply {
  text?: string;
  /** Sent with `signatureOf(reasoning)` in the formats that sign. */
  reasoning?: string;
  calls?: { name: string; args: object }[];
  /** Nothing is sent until this settles. */
  gate?: Promise<unknown>;
  /** The second half of a stream waits for this. */
  midGate?: Promise<unknown>;
  /** Drops the connection where the second half would start. */
  cut?: boolean;
  /** An HTTP error in place of the answer. */
  status?: number;
}

/** The output limit that a request carries, under whichever name its format has. */
export const limitOf = ({ body }: WireRequest): number | undefined =>
  body.max_tokens ??
  body.max_completion_tokens ??
  body.max_output_tokens ??
  body.generationConfig?.maxOutputTokens;

/** A string is a reply of text alone. */
export type WireScript = (request: WireRequest) => WireReply | string | Promise<WireReply | string>;

/** Base64, as pi drops any other Gemini signature. */
export const signatureOf = (reasoning: string) => hash("sha256", reasoning, "base64");

/** What must be equal in `main` and `fork` for a provider's cache to hit: compare `prefixOf(fork, main)` with `prefixOf(main)`. */
export const prefixOf = ({ model, setup, items }: WireRequest, upTo = { items }) =>
  JSON.stringify({ model, setup, items: items.slice(0, upTo.items.length) }, null, 1);

/**
 * A scripted model that speaks one provider's format on loopback, streamed or not, for the length of a test.
 * `url` is the client's base URL. Anthropic's own SDK adds `/v1` itself, and takes `origin`.
 */
export async function startWire(format: WireFormat, script: WireScript) {
  const dialect: Dialect = DIALECTS[format];
  const requests: WireRequest[] = [];
  const cache = new Set<string>();

  const server = createServer(async (incoming, response) => {
    const sendJson = (status: number, body: object) =>
      void response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
    const sendError = (code: number, message: string) =>
      sendJson(code, { type: "error", error: { type: "api_error", status: "ERROR", code, message } });
    try {
      const request = parse(dialect, incoming, JSON.parse(await readText(incoming)));
      const id = String(requests.push(request));
      const counts = count(format, request, cache);
      let cut = false;
      response.on("close", () => {
        request.aborted = !response.writableEnded && !cut;
      });

      const scripted = await script(request);
      const reply = typeof scripted === "string" ? { text: scripted } : scripted;
      await reply.gate;
      if (reply.status) return sendError(reply.status, `scripted error ${reply.status}`);
      const { text, reasoning, calls = [] } = reply;
      request.answer = {
        id,
        model: request.model,
        text,
        reasoning,
        signature: reasoning && signatureOf(reasoning),
        // From a call's place in the conversation, so that two runs of one story can be compared.
        calls: calls.map((call, at) => ({ ...call, id: `call_${request.items.length}_${at}` })),
        usage: { ...counts, output: tokensIn([text, reasoning, calls]) },
      };
      if (!request.stream) return sendJson(200, dialect.whole(request.answer));

      const events = dialect.events(request.answer).map(serverSentEvent);
      const half = Math.ceil(events.length / 2);
      response.writeHead(200, { "content-type": "text/event-stream" }).write(events.slice(0, half).join(""));
      await reply.midGate;
      cut = reply.cut === true;
      if (cut) response.socket?.end();
      else response.end(events.slice(half).join(""));
    } catch (error) {
      // 400, since clients retry a 500 and would hide the script's mistake.
      if (response.headersSent) response.destroy();
      else sendError(400, `the script failed: ${error}`);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(async () => {
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  });
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { origin, url: origin + dialect.base, requests };
}

/** Output limits, and the thinking options of Gemini and DashScope. */
const UNCACHED = /^(max_(\w+_)?tokens|maxOutputTokens|thinkingConfig|enable_thinking|thinking_budget)$/;

function parse(dialect: Dialect, { headers, url = "" }: IncomingMessage, body: any): WireRequest {
  const { [dialect.conversation]: items, ...rest } = withoutMarkers(body);
  const setup = JSON.parse(JSON.stringify(rest, (key, value) => (UNCACHED.test(key) ? undefined : value)));
  const said = (items as unknown[]).flatMap(dialect.said);
  const last = said.at(-1);
  const isSuggestion = last?.role === "user" && last.text.startsWith(SUGGESTION_PROMPT);
  if (isSuggestion) said.pop();
  const [asked, ...turn] = said.slice(said.findLastIndex(({ role }) => role === "user"));
  return {
    headers,
    body,
    model: body.model ?? /models\/(.*):/.exec(url)?.[1],
    stream: body.stream === true || url.includes(":streamGenerateContent"),
    setup,
    items,
    marked: body[dialect.conversation].flatMap((item: unknown, at: number) =>
      JSON.stringify(item).includes('"cache_control":') ? [at] : [],
    ),
    isSuggestion,
    prompt: asked?.role === "user" ? asked.text : "",
    step: turn.filter(({ role }, at) => role === "assistant" && turn[at - 1]?.role !== "assistant").length,
    toolResults: turn.flatMap((entry) => (entry.role === "tool" ? [entry.text] : [])),
    aborted: false,
  };
}

/** To carry a marker, a client turns a message's text into a list of one part. Providers read the two alike. */
function withoutMarkers(body: unknown): any {
  return JSON.parse(JSON.stringify(body), (key, value) => {
    if (key === "cache_control") return undefined;
    const [part, other] = key === "content" && Array.isArray(value) ? value : [];
    return part?.type === "text" && !other && Object.keys(part).length === 2 ? part.text : value;
  });
}

/** A prefix is cached if an earlier request began with it; on Anthropic and DashScope, only up to a marker. */
function count(format: WireFormat, request: WireRequest, cache: Set<string>) {
  const explicit = format === "dashscope" || (format === "anthropic" && !request.body.cache_control);
  const { model, setup, items, marked } = request;
  let key = hash("sha1", JSON.stringify([model, setup]));
  let input = tokensIn(setup);
  let cached = 0;
  for (const [at, item] of items.entries()) {
    key = hash("sha1", key + JSON.stringify(item));
    input += tokensIn(item);
    if (cache.has(key) && (!explicit || marked.some((marker) => marker >= at))) cached = input;
    if (!explicit || marked.includes(at)) cache.add(key);
  }
  return { input, cached };
}

const tokensIn = (value: unknown) => Math.ceil(JSON.stringify(value).length / 4);

function serverSentEvent(event: any): string {
  const name = event.type ? `event: ${event.type}\n` : "";
  return `${name}data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`;
}
