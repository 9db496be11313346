import type { MessageAccess, ModelRequest, ToolCall } from "../base/host.ts";
import { because, type Reason } from "../base/reasons.ts";
import { plainData, sameData } from "./plain-data.ts";

/** What a request is matched on, copied so that the host cannot change it afterwards. */
export class RequestShape<Message> {
  readonly #access: MessageAccess<Message>;
  readonly #model: string;
  readonly #config: unknown;
  readonly #messages: readonly unknown[];

  static of<Message>(request: ModelRequest<Message>, access: MessageAccess<Message>): RequestShape<Message> {
    return new RequestShape(access, request.model, plainData(request.generationConfig), []).plus(
      request.history,
    );
  }

  private constructor(access: MessageAccess<Message>, model: string, config: unknown, messages: unknown[]) {
    this.#access = access;
    this.#model = model;
    this.#config = config;
    this.#messages = messages;
  }

  plus(messages: readonly Message[]): RequestShape<Message> {
    const added = messages.map((message) => plainData(this.#essence(message)));
    return new RequestShape(this.#access, this.#model, this.#config, [...this.#messages, ...added]);
  }

  /** How a request differs in anything but its messages. */
  differenceInSetup(request: ModelRequest<Message>): Reason | undefined {
    if (request.model !== this.#model) return because("host-changed", "the model changed");
    if (sameData(request.generationConfig, this.#config)) return undefined;
    return because("request-changed", "the system prompt, tools or options changed");
  }

  /** How a request differs, or undefined if it matches. */
  difference(request: ModelRequest<Message>): Reason | undefined {
    const inSetup = this.differenceInSetup(request);
    if (inSetup) return inSetup;
    const same =
      request.history.length === this.#messages.length &&
      request.history.every((message, at) => sameData(this.#essence(message), this.#messages[at]));
    return same ? undefined : because("request-changed", "the conversation changed");
  }

  #essence(message: Message): unknown {
    return this.#access.essence ? this.#access.essence(message) : message;
  }
}

export function sameCall(a: ToolCall, b: ToolCall): boolean {
  return a.id === b.id && sameWork(a, b);
}

/** Whether two calls, perhaps of different answers, ask for the same thing. */
export function sameWork(a: ToolCall, b: ToolCall): boolean {
  return a.name === b.name && sameData(a.args, plainData(b.args));
}
