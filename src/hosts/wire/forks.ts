import { Boundary } from "../../base/boundary.ts";
import type { ModelAnswer, ModelCallOptions } from "../../base/host.ts";
import { type ForkPlan, ForkPolicy } from "../kit/fork-policy.ts";
import type { Chunk } from "../kit/recorded-stream.ts";
import { AnswerReader, type Head, headOf } from "./answer.ts";
import type { Format } from "./format.ts";
import { type Json, objects } from "./json.ts";
import { bodyMarkedAt } from "./markers.ts";
import { textIn, type WireMessage, wireMessages, writeMessages } from "./messages.ts";
import type { WireRequest } from "./request.ts";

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
  readonly #policy = new ForkPolicy(wireMessages);

  constructor(send: Send = sendByFetch) {
    this.#send = send;
  }

  async call(request: WireRequest, options: ForkOptions): Promise<ModelAnswer<WireMessage>> {
    const { format } = request.generationConfig;
    const { url, headers, body: main } = request.generationConfig.sentTo(request.model);
    const plan = this.#policy.plan(request, options, { remoteTool: format.remoteTool(main) });
    const history = options.light
      ? this.#policy.forFastModel(request.history, instructionsIn(format, main), options)
      : request.history;
    const wanted = planned(format, main, history, plan);
    const lowered = loweredLimit(format, main, wanted, options);
    const body = lowered === undefined ? wanted : format.limited(wanted, lowered);
    if (headers.has("x-initiator")) headers.set("x-initiator", plan.initiator);
    const response = await this.#send({
      url: url.href,
      headers: Object.fromEntries([...headers].filter(([name]) => !UNSHARED_HEADERS.test(name))),
      body: JSON.stringify(body),
      signal: options.signal,
    });

    const reader = new AnswerReader(format, body, response.status);
    await record(response, reader, options);
    const answer = reader.answer();
    const cut = reader.assembly.end === "length";
    if (cut && lowered !== undefined) throw new Boundary("the model's window is nearly full");
    const { message } = answer;
    this.#policy.answered(request.model, {
      text: textIn(message.parts),
      reasoned: hasReasoning(message),
      cut,
    });
    return answer;
  }
}

export function planned(format: Format, main: Json, history: readonly WireMessage[], plan: ForkPlan): Json {
  let body = plan.textOnly ? format.forGuess(main) : main;
  if (plan.thinking !== "same") body = format.unthinking(body);
  const thinks = format.thinks(body) || (plan.thinking === "same" && history.some(hasReasoning));
  const limit = plan.limit(format.limit(body), thinks);
  if (limit !== undefined) body = format.limited(body, limit);
  const entries = writeMessages(format, history);
  const end = entries.length - 1 - plan.unshared;
  return bodyMarkedAt(end, { ...body, [format.conversation]: entries }, format.conversation);
}

async function record(response: Response, reader: AnswerReader, options: ModelCallOptions): Promise<void> {
  const onChunk: (chunk: Chunk<Head, Uint8Array>) => void = options.onChunk;
  const { assembly } = reader;
  onChunk({ type: "head", head: headOf(response) });
  for await (const piece of response.body ?? []) {
    const { usage } = assembly;
    reader.feed(piece);
    if (assembly.usage && assembly.usage !== usage) options.onUsage?.(assembly.usage);
    onChunk({ type: "piece", piece, shows: assembly.begun && !assembly.end });
  }
  onChunk({ type: "closed" });
}

/** Many providers refuse a request whose prompt and output limit together exceed the window. */
function loweredLimit(format: Format, main: Json, fork: Json, options: ForkOptions): number | undefined {
  const { room, maxOutputTokens } = options;
  const limit = format.limit(main);
  if (room === undefined || limit === undefined || maxOutputTokens !== undefined) return undefined;
  const size = (body: Json): number => JSON.stringify(body[format.conversation]).length;
  const left = Math.max(LEAST_LIMIT, Math.floor(room - (size(fork) - size(main)) / CHARS_PER_TOKEN));
  return left < limit ? left : undefined;
}

/** How many system messages the conversation begins with. */
function instructionsIn(format: Format, body: Json): number {
  return objects(body[format.conversation]).findIndex((entry) => format.read(entry, body).role !== "system");
}

function hasReasoning({ parts }: WireMessage): boolean {
  return parts.some(({ type }) => type === "reasoning");
}
