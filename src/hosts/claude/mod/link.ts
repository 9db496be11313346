import type { Envelope, Event, Reply } from "./protocol.ts";

/** The engine says `pending` several times within this. */
const SILENCE_MS = 2000;
/** For an event that holds nothing up. */
const PATIENCE_MS = 60_000;

/** Each hook must wait through its own `$`, or the wait counts against its ten seconds. */
export type Post = (
  socket: string,
  body: string,
  timeoutMs: number,
) => Promise<{ ok: boolean; text: string }>;

/** The way to one engine process. Any failure closes it for good, and every event then gets an empty reply. */
export class Link {
  /** Resolves when the link has failed or been closed. */
  readonly closed: Promise<void>;
  readonly #post: Post;
  readonly #listening: Promise<string>;
  #setSocket = (_socket: string): void => {};
  #setClosed = (): void => {};
  #state: "starting" | "open" | "closed" = "starting";
  #count = 0;

  constructor(post: Post) {
    this.#post = post;
    this.#listening = new Promise((resolve) => {
      this.#setSocket = resolve;
    });
    this.closed = new Promise((resolve) => {
      this.#setClosed = resolve;
    });
  }

  get state(): "starting" | "open" | "closed" {
    return this.#state;
  }

  open(socket: string): void {
    if (this.#state === "starting") this.#state = "open";
    this.#setSocket(socket);
  }

  close(): void {
    this.#state = "closed";
    this.#setSocket("");
    this.#setClosed();
  }

  /** An event that is still being put together keeps its place in the order. */
  tell(event: Event | Promise<Event>): void {
    void this.#send(this.#post, event, false);
  }

  /** Waits for as long as the engine shows signs of life. One that is still starting has nothing to serve. */
  async ask(post: Post, event: Event, signal?: AbortSignal): Promise<Reply> {
    if (this.#state !== "open") {
      this.tell(event);
      return {};
    }
    const number = this.#count;
    const abandon = (): void => this.tell({ type: "abandon", for: number });
    signal?.addEventListener("abort", abandon);
    let reply = await this.#send(post, event, true);
    while (reply.pending && !signal?.aborted)
      reply = await this.#send(post, { type: "wait", for: number }, true);
    signal?.removeEventListener("abort", abandon);
    return reply;
  }

  async #send(post: Post, given: Event | Promise<Event>, waits: boolean): Promise<Reply> {
    const number = this.#count++;
    try {
      const envelope: Envelope = { number, waits, event: await given };
      const socket = await this.#listening;
      if (this.#state === "closed") return {};
      const { ok, text } = await post(socket, JSON.stringify(envelope), waits ? SILENCE_MS : PATIENCE_MS);
      if (ok) return JSON.parse(text);
    } catch {
      // Dead, hung or slow: all the same to the turn.
    }
    this.close();
    return {};
  }
}
