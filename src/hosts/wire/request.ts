import type { ModelRequest } from "../../index.ts";
import type { Format } from "./format.ts";
import { anthropic } from "./formats/anthropic.ts";
import { gemini } from "./formats/gemini.ts";
import { openAiChat } from "./formats/openai-chat.ts";
import { openAiResponses } from "./formats/openai-responses.ts";
import { isJson, type Json, parsed, string } from "./json.ts";
import { unmarked } from "./markers.ts";
import { readMessages, type WireMessage } from "./messages.ts";

const FORMATS = [openAiChat, openAiResponses, anthropic, gemini];

/** A POST to a provider. */
export interface HttpRequest {
  url: string | URL;
  headers: ConstructorParameters<typeof Headers>[0];
  body: string | Uint8Array;
  /** The client lowers its output limit as the conversation fills the model's window, so the limit is not matched. */
  fitsLimit?: boolean;
}

export type WireRequest = ModelRequest<WireMessage, WireConfig>;

/** All of a request but its conversation. The credentials are private, so that no log or comparison has them. */
export class WireConfig {
  readonly format: Format;
  readonly #url: URL;
  readonly #headers: Headers;
  readonly #body: Json;
  readonly #fitsLimit: boolean;

  constructor(format: Format, url: URL, headers: Headers, body: Json, fitsLimit: boolean) {
    this.format = format;
    this.#url = url;
    this.#headers = headers;
    this.#body = body;
    this.#fitsLimit = fitsLimit;
  }

  /** The request as the client would send it to `model`, with the client's own conversation. */
  sentTo(model: string): { url: URL; headers: Headers; body: Json } {
    const url = new URL(this.#url);
    const headers = new Headers(this.#headers);
    const body = this.#body;
    const named = modelIn(this.format, url);
    if (named === undefined) return { url, headers, body: { ...body, model } };
    url.pathname = url.pathname.replace(`/${named}:`, () => `/${model.replaceAll("/", "%2F")}:`);
    return { url, headers, body };
  }

  /** What is matched. The query can hold a key, and most headers name the one request. */
  toJSON(): unknown {
    const { url, body: whole } = this.sentTo("");
    const body =
      this.#fitsLimit && this.format.limit(whole) !== undefined ? this.format.limited(whole, 0) : whole;
    return {
      endpoint: url.origin + url.pathname,
      features: this.#headers.get("anthropic-beta"),
      body: unmarked({ ...body, [this.format.conversation]: undefined }),
    };
  }
}

/** Undefined for a request that forerun cannot fork, which the host must then pass on untouched. */
export function readRequest(http: HttpRequest): WireRequest | undefined {
  const url = new URL(http.url);
  const headers = new Headers(http.headers);
  const format = FORMATS.find(({ path }) => path.test(url.pathname));
  // AWS's signature covers the body, so it is good for no other request.
  if (!format || headers.get("authorization")?.startsWith("AWS4-")) return undefined;
  const body = parsed(typeof http.body === "string" ? http.body : new TextDecoder().decode(http.body));
  if (!isJson(body) || !format.accepts(body, url)) return undefined;
  const model = modelIn(format, url) ?? string(body.model);
  const entries = body[format.conversation];
  if (!model || !Array.isArray(entries) || !entries.every(isJson)) return undefined;
  const generationConfig = new WireConfig(format, url, headers, body, http.fitsLimit === true);
  return { model, generationConfig, history: readMessages(format, entries, body) };
}

function modelIn(format: Format, url: URL): string | undefined {
  return format.path.exec(url.pathname)?.groups?.model;
}
