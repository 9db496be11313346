// The process that the mod starts. It takes events on a socket, gives orders on standard output, and ends with its input.
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { untilAborted } from "../../base/deadline.ts";
import type { CallMod } from "./forks.ts";
import type { Checked, Envelope, Facts, Order, Reply } from "./mod/protocol.ts";
import { Session } from "./session.ts";

/** The mod gives the engine up after a silence of several times this. */
const PENDING_MS = 250;
/** The mod is more patient with a call once it has heard that the engine is at it. */
const FIRST_PENDING_MS = 20;
const CLOSING_MS = 3000;

/** Takes the mod's events in their order, and keeps each reply until the mod has fetched it. */
export class Engine {
  readonly #order: (order: Order) => void;
  /** By the number of the event that may be taken next. */
  readonly #turns = new Map<number, PromiseWithResolvers<void>>();
  readonly #replies = new Map<number, { reply: Promise<Reply | undefined>; stop: AbortController }>();
  readonly #orders = new Map<number, (value: unknown) => void>();
  #orderCount = 0;
  #session: Session | undefined;

  constructor(order: (order: Order) => void) {
    this.#order = order;
    this.#turn(0).resolve();
  }

  async take(envelope: Envelope): Promise<Reply> {
    const { number, waits, event } = envelope;
    const stop = new AbortController();
    const reply = this.#turn(number).promise.then(async () => {
      this.#turns.delete(number);
      if (event.type === "facts" && event.facts) await this.#learn(event.facts);
      if (event.type === "reply") this.#orders.get(event.order)?.(event.value);
      if (event.type === "abandon") this.#replies.get(event.for)?.stop.abort();
      const taken = this.#session?.take(envelope, stop.signal);
      this.#turn(number + 1).resolve();
      return taken;
    });
    if (!waits) return (await reply) ?? {};
    this.#replies.set(number, { reply, stop });
    return this.waitFor(number, event.type === "run" ? FIRST_PENDING_MS : PENDING_MS);
  }

  async waitFor(number: number, ms = PENDING_MS): Promise<Reply> {
    const pending = sleep<Reply>(ms, { pending: true });
    const outcome = (await Promise.race([this.#replies.get(number)?.reply, pending])) ?? {};
    if (!outcome.pending) this.#replies.delete(number);
    return outcome;
  }

  async close(): Promise<void> {
    await this.#session?.close();
  }

  async #learn(facts: Facts): Promise<void> {
    const session = this.#session;
    if (session?.facts.sessionId === facts.sessionId && session.facts.root === facts.root)
      return session.learn(facts);
    await session?.close();
    this.#session = await Session.open(facts, this.#order, this.#callMod);
  }

  readonly #callMod: CallMod = async <Value>(...[call, signal]: Parameters<CallMod>) => {
    const order = this.#orderCount++;
    const answered = new Promise((resolve) => this.#orders.set(order, resolve));
    this.#order({ ...call, order });
    try {
      const value = await (signal ? untilAborted(answered, signal) : answered);
      if (call.type === "check") this.#session?.learn((value as Checked).facts);
      return value as Value;
    } finally {
      this.#orders.delete(order);
      if (signal?.aborted) this.#order({ type: "cancel", order });
    }
  };

  #turn(number: number): PromiseWithResolvers<void> {
    const turn = this.#turns.get(number) ?? Promise.withResolvers<void>();
    this.#turns.set(number, turn);
    return turn;
  }
}

export async function main(): Promise<void> {
  const order = (given: Order): void => void process.stdout.write(`${JSON.stringify(given)}\n`);
  const engine = new Engine(order);
  // Only its owner can enter a folder that mkdtemp has made. TMPDIR may be too long for a socket's path.
  const folder = mkdtempSync("/tmp/forerun-");
  const socket = join(folder, "engine.sock");
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  // After a fault the mod closes the link, and Claude Code goes on alone.
  const server = createServer((request, response) => {
    text(request)
      .then(JSON.parse)
      .then((message) => ("waitFor" in message ? engine.waitFor(message.waitFor) : engine.take(message)))
      .then(
        (reply) => response.end(JSON.stringify(reply)),
        (error: unknown) => {
          console.error(error);
          response.writeHead(500).end();
        },
      );
  });
  // The mod could send on an idle connection just as it is closed.
  server.keepAliveTimeout = 0;
  await once(server.listen(socket), "listening");
  order({ type: "listening", socket });

  await new Promise((resolve) => {
    process.stdin.on("close", resolve).resume();
    process.stdout.on("error", resolve);
    for (const signal of ["SIGTERM", "SIGHUP", "SIGINT"]) process.on(signal, resolve);
  });
  await Promise.race([engine.close(), sleep(CLOSING_MS)]);
  process.exit();
}
