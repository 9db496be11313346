import type { MessageAccess, ModelRequest } from "../base/host.ts";
import { plainData, sameData } from "./plain-data.ts";

/** The last good main request with its answer appended. A fork that extends it shares the provider's cache. */
export interface CacheSafeParams<Message, Config = unknown> extends ModelRequest<Message, Config> {
  /** Goes up whenever the system prompt, the tools or an option changes. */
  version: number;
}

/** Keeps one conversation's `CacheSafeParams`. */
export class ForkBase<Message, Config> {
  #params: CacheSafeParams<Message, Config> | undefined;
  #setup: unknown;
  #version = 0;

  get params(): CacheSafeParams<Message, Config> | undefined {
    return this.#params;
  }

  save(
    request: ModelRequest<Message, Config>,
    access: MessageAccess<Message>,
  ): CacheSafeParams<Message, Config> {
    // Some hosts keep their system prompt and tools in the history.
    const instructions = request.history
      .filter((message) => access.read(message).role === "system")
      .map((message) => access.essence?.(message) ?? message);
    const setup = [request.generationConfig, instructions];
    if (!sameData(setup, this.#setup)) [this.#setup, this.#version] = [plainData(setup), this.#version + 1];
    const { model, generationConfig, history } = request;
    this.#params = { model, generationConfig, history: [...history], version: this.#version };
    return this.#params;
  }

  clear(): void {
    this.#params = undefined;
  }
}
