import { createParser, type EventSourceParser } from "eventsource-parser";
import type { ModelAnswer } from "../../index.ts";
import type { Assembly, Format } from "./format.ts";
import { isJson, type Json, number, object, parsed, string } from "./json.ts";
import { readMessages, type WireMessage } from "./messages.ts";
import type { WireRequest } from "./request.ts";

/** `fetch` has undone the encoding and the framing that these describe. */
const TRANSPORT_HEADERS = /^(content-(encoding|length)|transfer-encoding|connection|keep-alive)$/;

export interface Head {
  status: number;
  headers: [string, string][];
}

export function headOf({ status, headers }: Response): Head {
  return { status, headers: [...headers].filter(([name]) => !TRANSPORT_HEADERS.test(name)) };
}

/** Reads one response's bytes into an answer. */
export class AnswerReader {
  readonly assembly: Assembly;
  readonly #format: Format;
  readonly #body: Json;
  readonly #status: number;
  readonly #decoder = new TextDecoder();
  readonly #events: EventSourceParser;
  /** Told by the first character, since some providers stream under no content type. */
  #framing: "json" | "events" | undefined;
  #text = "";
  #failure: unknown;

  constructor(format: Format, body: Json, status: number) {
    this.#format = format;
    this.#body = body;
    this.#status = status;
    this.assembly = format.assemble(body);
    this.#events = createParser({ onEvent: ({ data }) => this.#hear(data) });
  }

  /** Never throws: a failure is kept for `answer`. */
  feed(bytes: Uint8Array): void {
    this.#text += this.#decoder.decode(bytes, { stream: true });
    const first = this.#framing ? undefined : this.#text.trimStart()[0];
    if (first) this.#framing = first === "{" || this.#status !== 200 ? "json" : "events";
    if (this.#framing !== "events") return;
    this.#events.feed(this.#text);
    this.#text = "";
  }

  /** Call it once, after the last bytes. Throws unless the provider said that the answer was whole. */
  answer(): ModelAnswer<WireMessage> {
    if (this.#status !== 200) throw failure(object(parsed(this.#text)), this.#status);
    if (this.#framing === "json") this.#hear(this.#text);
    if (this.#failure) throw this.#failure;
    if (!this.assembly.end) throw new Error("the answer was cut short");
    const [message = { role: "assistant", parts: [], entries: [] }, more] = readMessages(
      this.#format,
      this.assembly.entries(),
      this.#body,
    );
    if (more) throw new Error("the answer is in an unknown form");
    return { message, usage: this.assembly.usage };
  }

  #hear(data: string): void {
    if (this.#failure || data === "[DONE]" || data === "") return;
    try {
      const event = parsed(data);
      if (!isJson(event)) throw new Error("the answer is not JSON");
      if (event.error || event.type === "error") throw failure(event);
      this.assembly.add(event);
    } catch (error) {
      this.#failure = error;
    }
  }
}

function failure(body: Json, status?: number): Error {
  const { message, code } = object(body.error ?? body);
  const words = string(message) || string(body.error) || `the provider answered ${status ?? "with an error"}`;
  return Object.assign(new Error(words), { status: status ?? number(code) });
}

/**
 * Reads the answer to one of the host's own requests as it passes. `response` has the provider's bytes,
 * whatever they are. `answer` settles before `response` ends, and rejects unless the answer was whole.
 */
export function watchAnswer(
  { model, generationConfig }: WireRequest,
  live: Response,
): { response: Response; answer: Promise<ModelAnswer<WireMessage>> } {
  const reader = new AnswerReader(generationConfig.format, generationConfig.sentTo(model).body, live.status);
  const { promise: ended, resolve: end, reject } = Promise.withResolvers<void>();
  const answer = ended.then(() => reader.answer());
  answer.catch(() => {});
  const source = live.body?.getReader();
  if (!source) {
    end();
    return { response: live, answer };
  }
  const body = new ReadableStream<Uint8Array>({
    async pull(output) {
      const { done, value } = await source.read().catch((error: unknown) => {
        // Clients hang up as soon as they have the last event, which can abort the request.
        if (reader.assembly.end) end();
        else reject(error);
        throw error;
      });
      if (done) {
        end();
        await answer.catch(() => {});
        return output.close();
      }
      output.enqueue(value);
      reader.feed(value);
    },
    cancel(reason) {
      end();
      return source.cancel(reason);
    },
  });
  return { response: new Response(body, headOf(live)), answer };
}
