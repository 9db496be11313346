import type { Envelope, Event, Reply } from "./protocol.ts";

/** The engine says `pending` several times within this. */
const SILENCE_MS = 2000;
/** For a command whose changes may be half applied by now. Were it given up, it would run on top of them. */
const APPLYING_MS = 10_000;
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
  /** Ends the engine's process. No turn goes on live before it has, or the engine might yet change a file. */
  kill = async (): Promise<unknown> => undefined;
  readonly #post: Post;
  readonly #listening: Promise<string>;
  #setSocket = (_socket: string): void => {};
  #killed: Promise<unknown> | undefined;
  #state: "starting" | "open" | "closed" = "starting";
  #count = 0;

  constructor(post: Post) {
    this.#post = post;
    this.#listening = new Promise((resolve) => {
      this.#setSocket = resolve;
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
    this.#killed ??= this.kill().catch(() => {});
  }

  /** An event that is still being put together keeps its place in the order. */
  tell(event: Event | Promise<Event>): void {
    void this.#send(this.#post, event, false, PATIENCE_MS);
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
    let reply = await this.#send(post, event, true, SILENCE_MS);
    const silenceMs = event.type === "run" ? APPLYING_MS : SILENCE_MS;
    while (reply.pending && !signal?.aborted)
      reply = await this.#send(post, { type: "wait", for: number }, true, silenceMs);
    signal?.removeEventListener("abort", abandon);
    return reply;
  }

  async #send(post: Post, given: Event | Promise<Event>, waits: boolean, timeoutMs: number): Promise<Reply> {
    const number = this.#count++;
    const late = this.#state === "starting";
    try {
      const envelope: Envelope = { number, waits, late, event: await given };
      const socket = await this.#listening;
      if (this.#state === "closed") throw new Error("the link is closed");
      const { ok, text } = await post(socket, JSON.stringify(envelope), timeoutMs);
      if (ok) return JSON.parse(text);
    } catch {
      // Dead, hung or slow: all the same to the turn.
    }
    this.close();
    await this.#killed;
    return {};
  }
}
