import { randomUUID } from "node:crypto";
import type { WireRequest } from "../wire/index.ts";
import type { ServerApi } from "./api.ts";
import { wireRequestOf } from "./models.ts";

const CANNOT = "OpenCode's next request cannot be rebuilt";

interface Order {
  /** `generate` would set no limit on output. */
  maxTokens?: number;
  /** The prompt by which the request is told from a `generate` of the user's or of OpenCode's. */
  mark: string;
  built?: WireRequest;
}

/**
 * Makes the request that OpenCode would send now. `session.generate` builds one from the saved conversation and
 * records nothing, and the request is stopped at the last hook before it is sent.
 */
export class Rebuilder {
  readonly #api: ServerApi;
  readonly #orders = new Map<string, Order>();
  /** One at a time. The hooks must outlive it, or its request would be sent. */
  #queue: Promise<unknown> = Promise.resolve();
  #open = false;

  constructor(api: ServerApi) {
    this.#api = api;
  }

  async install(): Promise<void> {
    const { session } = this.#api;
    await session.hook("generate", ({ sessionID, messages, options }) => {
      const order = this.#orders.get(sessionID);
      if (order?.maxTokens && isMarked(messages, order)) options.maxTokens = order.maxTokens;
    });
    await session.hook("http.request", async ({ kind, sessionID, request }) => {
      const order = kind === "generate" && this.#orders.get(sessionID);
      if (!order) return;
      const built = await wireRequestOf(request);
      if (built && !isMarked(built.history, order)) return;
      order.built = built && { ...built, history: built.history.slice(0, -1) };
      throw new Error("forerun only looks at this request");
    });
    this.#open = true;
  }

  async close(): Promise<void> {
    this.#open = false;
    await this.#queue;
  }

  /** The request without a prompt, or why there is none. The model's provider must be one whose requests are seen. */
  rebuild(sessionID: string, maxTokens?: number): Promise<WireRequest | string> {
    const built = this.#queue.then(() => this.#build(sessionID, { maxTokens, mark: randomUUID() }));
    this.#queue = built.catch(() => {});
    return built;
  }

  async #build(sessionID: string, order: Order): Promise<WireRequest | string> {
    if (!this.#open) return CANNOT;
    // A plugin may hide secrets in its `context` hook, which `generate` does not pass.
    const { data: plugins } = await this.#api.plugin.list();
    const other = plugins.find(
      ({ id, source, features }) => features.server && source.type !== "builtin" && id !== "forerun",
    );
    if (other) return `the plugin ${other.id ?? "beside forerun"} may change OpenCode's next request`;
    this.#orders.set(sessionID, order);
    await this.#api.session.generate({ sessionID, prompt: order.mark }).catch(() => {});
    this.#orders.delete(sessionID);
    return order.built ?? CANNOT;
  }
}

function isMarked(messages: readonly unknown[], { mark }: Order): boolean {
  return JSON.stringify(messages.at(-1) ?? "").includes(mark);
}
