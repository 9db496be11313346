import { Boundary, type ModelAnswer, type ModelCallOptions } from "../../index.ts";
import { GuessLimits } from "../guess-limits.ts";
import { AnswerReader, type Head, headOf } from "./answer.ts";
import type { Json } from "./json.ts";
import { withMarkerAt } from "./markers.ts";
import { type WireMessage, wireMessages, writeMessages } from "./messages.ts";
import type { WireConfig, WireRequest } from "./request.ts";

/** What a fork records for replay. `stage` is how far the answer has come with these bytes. */
export type Chunk =
  | { type: "head"; head: Head }
  | { type: "bytes"; bytes: Uint8Array; stage: "silent" | "begun" | "over" }
  | { type: "closed" };

export type Send = (fork: {
  url: string;
  headers: Record<string, string>;
  body: string;
  signal: AbortSignal;
}) => Promise<Response>;

/** These belong to the client's one request, or to its connection. */
const UNSHARED_HEADERS =
  /^(host|connection|keep-alive|expect|content-length|transfer-encoding|accept-encoding|(x-)?idempotency-key)$/;

export interface ForkOptions extends ModelCallOptions {
  /** The tokens that the model's window had left after the prompt of the client's own request. */
  room?: number;
}

/** Errs towards more tokens. */
const CHARS_PER_TOKEN = 3;
const LEAST_LIMIT = 1024;

/** A redirect would take the credentials to a server that the host did not name. */
const sendByFetch: Send = ({ url, ...rest }) => fetch(url, { ...rest, method: "POST", redirect: "error" });

/** Makes the background calls, each to the address and with the credentials of the request that it extends. */
export class WireForks {
  readonly #send: Send;
  readonly #limits = new GuessLimits();

  constructor(send: Send = sendByFetch) {
    this.#send = send;
  }

  async call(request: WireRequest, options: ForkOptions): Promise<ModelAnswer<WireMessage>> {
    const { signal, onUsage } = options;
    const record: (chunk: Chunk) => void = options.onChunk;
    const { url, headers, body: main } = request.generationConfig.sentTo(request.model);
    const { format } = request.generationConfig;
    const wanted = this.#bodyFor(request, main, url, options);
    const lowered = loweredLimit(request.generationConfig, main, wanted, options);
    const body = lowered === undefined ? wanted : format.limited(wanted, () => lowered, url);
    // Copilot bills each request whose `X-Initiator` header says that it came from the user.
    if (headers.has("x-initiator")) headers.set("x-initiator", "agent");
    const response = await this.#send({
      url: url.href,
      headers: Object.fromEntries([...headers].filter(([name]) => !UNSHARED_HEADERS.test(name))),
      body: JSON.stringify(body),
      signal,
    });

    const reader = new AnswerReader(format, body, response.status);
    const { assembly } = reader;
    record({ type: "head", head: headOf(response) });
    for await (const bytes of response.body ?? []) {
      const { usage } = assembly;
      reader.feed(bytes);
      if (assembly.usage && assembly.usage !== usage) onUsage?.(assembly.usage);
      record({ type: "bytes", bytes, stage: assembly.end ? "over" : assembly.begun ? "begun" : "silent" });
    }
    record({ type: "closed" });
    const answer = reader.answer();
    if (lowered !== undefined && assembly.end === "length")
      throw new Boundary("the model's window is nearly full");
    const summary = wireMessages.read(answer.message);
    this.#limits.saw(request.model, {
      text: "text" in summary ? summary.text : "",
      reasoned: hasReasoning(answer.message),
      cut: assembly.end === "length",
    });
    return answer;
  }

  #bodyFor(request: WireRequest, main: Json, url: URL, options: ModelCallOptions): Json {
    const { model, history, generationConfig } = request;
    const { purpose, light, maxOutputTokens } = options;
    const { format } = generationConfig;
    // Such a tool would have run before forerun could refuse the call.
    const remote = purpose === "speculation" && format.remoteTool(main);
    if (remote) throw new Boundary(`the provider runs ${remote} itself`);

    let body = purpose === "suggestion" ? format.forGuess(main) : main;
    if (light) body = format.unthinking(body);
    if (maxOutputTokens !== undefined) {
      const hasThought = !light && history.some(hasReasoning);
      const limit = (thinks: boolean, own?: number): number =>
        this.#limits.limit(model, maxOutputTokens, thinks || hasThought, own);
      body = format.limited(body, limit, url);
    }
    const entries = writeMessages(format, history);
    const end = entries.length - (purpose === "suggestion" ? 2 : 1);
    return withMarkerAt(end, { ...body, [format.conversation]: entries }, format.conversation);
  }
}

/** Many providers refuse a request whose prompt and output limit together exceed the window. */
function loweredLimit(
  { format, limit }: WireConfig,
  main: Json,
  fork: Json,
  { room, maxOutputTokens }: ForkOptions,
): number | undefined {
  if (room === undefined || limit === undefined || maxOutputTokens !== undefined) return undefined;
  const size = (body: Json): number => JSON.stringify(body[format.conversation]).length;
  const left = Math.max(LEAST_LIMIT, Math.floor(room - (size(fork) - size(main)) / CHARS_PER_TOKEN));
  return left < limit ? left : undefined;
}

function hasReasoning({ parts }: WireMessage): boolean {
  return parts.some(({ type }) => type === "reasoning");
}
