import type { Envelope, Event, Reply } from "./protocol.ts";

/** The engine says `pending` several times within this. */
const SILENCE_MS = 2000;
/** For a command whose changes may be half applied by now. */
const APPLYING_MS = 10_000;
const UNSURE = `forerun stopped while it was applying the result of this command, which it had run ahead. \
The command may have taken effect in whole or in part. Check that before you run it again.`;
/** For an event that holds nothing up. */
const PATIENCE_MS = 60_000;

export type Post = (
  socket: string,
  body: string,
  timeoutMs: number,
) => Promise<{ ok: boolean; text: string }>;

/** The way to one engine process. Any failure closes it for good, and every event then gets an empty reply. */
export class Link {
  state: "starting" | "open" | "closed" = "starting";
  /** Ends the engine's process. No turn goes on live before it has, or the engine might yet change a file. */
  kill = async (): Promise<unknown> => undefined;
  /** How often the engine has said that it is about to change files. */
  applies = 0;
  readonly #queue: { envelope: Envelope; resolve(reply: Reply): void }[] = [];
  #socket = "";
  #wake = (): void => {};
  #killed: Promise<unknown> | undefined;
  #count = 0;

  /**
   * Sends the events, each once `complete` has added to it. Claude Code cancels a request when the hook that made it
   * is aborted, as by Esc or a redraw. So call this outside all such hooks.
   */
  async pump(post: Post, complete: (event: Event) => Promise<Event>): Promise<void> {
    while (this.state !== "closed" || this.#queue.length > 0) {
      const next = this.state === "starting" ? undefined : this.#queue.shift();
      if (!next) {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
        continue;
      }
      const { envelope, resolve } = next;
      complete(envelope.event)
        .then((event) => this.#send(post, { ...envelope, event }, envelope.waits ? SILENCE_MS : PATIENCE_MS))
        .catch(() => this.#giveUp())
        .then(resolve);
    }
  }

  open(socket: string): void {
    if (this.state === "starting") this.state = "open";
    this.#socket = socket;
    this.#wake();
  }

  close(): void {
    this.state = "closed";
    this.#killed ??= this.kill().catch(() => {});
    this.#wake();
  }

  tell(event: Event): void {
    void this.#enqueue(event, false);
  }

  /**
   * Waits for as long as the engine shows signs of life. One that is still starting has nothing to serve. A hook
   * must wait through a `post` of its own, or the wait counts against its ten seconds.
   */
  async ask(post: Post, event: Event, signal?: AbortSignal): Promise<Reply> {
    const number = this.#count;
    const abandon = (): void => this.tell({ type: "abandon", for: number });
    if (this.state === "starting") {
      this.tell(event);
      return {};
    }
    signal?.addEventListener("abort", abandon);
    let reply = await this.#enqueue(event, true);
    while (reply.pending && !signal?.aborted)
      reply = await this.#send(
        post,
        { waitFor: number },
        event.type === "run" ? APPLYING_MS : SILENCE_MS,
      ).catch(() => (signal?.aborted ? {} : this.#giveUp()));
    signal?.removeEventListener("abort", abandon);
    return reply;
  }

  /** What to give Claude Code in place of running a call. One that was lost half applied must not run on top of that. */
  async serve(post: Post, event: Event & { type: "run" }, signal: AbortSignal): Promise<Reply["result"]> {
    const before = this.applies;
    const { result } = await this.ask(post, event, signal);
    const isLost = this.state === "closed" && this.applies > before && event.name === "Bash";
    return result ?? (isLost ? { deny: UNSURE } : undefined);
  }

  #enqueue(event: Event, waits: boolean): Promise<Reply> {
    if (this.state === "closed") return this.#giveUp();
    const envelope = { number: this.#count++, waits, late: this.state === "starting", event };
    this.#wake();
    return new Promise((resolve) => this.#queue.push({ envelope, resolve }));
  }

  async #send(post: Post, message: Envelope | { waitFor: number }, timeoutMs: number): Promise<Reply> {
    if (this.state === "closed") return this.#giveUp();
    const { ok, text } = await post(this.#socket, JSON.stringify(message), timeoutMs);
    return ok ? JSON.parse(text) : this.#giveUp();
  }

  /** Dead, hung or slow: all the same to the turn. */
  async #giveUp(): Promise<Reply> {
    this.close();
    await this.#killed;
    return {};
  }
}
