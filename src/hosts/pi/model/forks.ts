import {
  type Api,
  type AssistantMessage,
  clampThinkingLevel,
  contentText,
  type Message,
  type Model,
  type SimpleStreamOptions,
  type ThinkingLevel,
} from "@earendil-works/pi-ai";
import type { ModelRegistry } from "@earendil-works/pi-coding-agent";
import { Boundary } from "../../../base/boundary.ts";
import type { ModelAnswer, ModelCallOptions, ModelRequest } from "../../../base/host.ts";
import { ForkPolicy } from "../../kit/fork-policy.ts";
import { withCacheMarkers } from "./dashscope.ts";
import { fromPiUsage, piMessages } from "./messages.ts";
import { markedBeforeQuestion, Rewrites } from "./payload.ts";

/** The options that affect an answer. pi keeps the system prompt and the tools among the messages. */
export type PiConfig = Pick<
  SimpleStreamOptions,
  "reasoning" | "thinkingBudgets" | "temperature" | "maxTokens" | "toolChoice" | "samplingParams"
> & {
  /** Set when a hook rewrites the live request differently from its fork, so that the two do not match. */
  rewritten?: true;
};
export type PiRequest = ModelRequest<Message, PiConfig>;

/** One of pi's own requests, as its provider received it. */
export interface MainCall {
  model: Model<Api>;
  options: SimpleStreamOptions;
  request: PiRequest;
}

export function modelName({ provider, id }: Model<Api>): string {
  return `${provider}/${id}`;
}

export function mainCall(
  model: Model<Api>,
  messages: readonly Message[],
  options: SimpleStreamOptions,
): MainCall {
  const { reasoning, thinkingBudgets, temperature, maxTokens, toolChoice, samplingParams } = options;
  const generationConfig = { reasoning, thinkingBudgets, temperature, maxTokens, toolChoice, samplingParams };
  return { model, options, request: { model: modelName(model), generationConfig, history: [...messages] } };
}

/** Makes the background calls. */
export class Forks {
  /** pi's latest own request. */
  main: MainCall | undefined;
  readonly rewrites = new Rewrites();
  readonly #registry: ModelRegistry;
  readonly #policy = new ForkPolicy(piMessages(({ id, name, arguments: args }) => ({ id, name, args })));

  constructor(registry: ModelRegistry) {
    this.#registry = registry;
  }

  /** Repeats `main` with other messages. A `light` call goes to the fast model, with few of its options. */
  async call(request: PiRequest, call: ModelCallOptions): Promise<ModelAnswer<Message>> {
    const { main } = this;
    const chosen = call.light
      ? this.#registry.getAll().find((model) => modelName(model) === request.model)
      : main?.model;
    if (!main || !chosen) throw new Boundary(`the model ${request.model} is gone`);
    const failure = new Failure();
    const [model, options] = withCacheMarkers(chosen, await this.#optionsFor(chosen, main, request, call));
    const stream = this.#registry.streamSimple(
      model,
      { messages: [...request.history] },
      failure.watching(options),
    );
    for await (const event of stream) {
      const sofar =
        event.type === "done" ? event.message : event.type === "error" ? event.error : event.partial;
      const usage = call.onUsage && fromPiUsage(sofar.usage);
      if (usage) call.onUsage?.(usage);
      if (event.type !== "error") call.onChunk(event);
    }
    const message = await stream.result();
    if (message.stopReason === "error" || message.stopReason === "aborted") throw failure.errorOf(message);
    this.#saw(message);
    // pi's own loop does the same, and some providers read it from the history.
    message.thinkingLevel = options.reasoning ?? "off";
    return { message, usage: fromPiUsage(message.usage) };
  }

  /** pi itself folds system messages into the prompt, and leaves out the limit, for a model that refuses them. */
  async #optionsFor(
    model: Model<Api>,
    main: MainCall,
    request: PiRequest,
    call: ModelCallOptions,
  ): Promise<SimpleStreamOptions> {
    const { identity, timeoutMs, sessionId, cacheRetention, onPayload: hooks, apiKey } = main.options;
    const own: SimpleStreamOptions = call.light
      ? { identity, timeoutMs, sessionId, cacheRetention }
      : await refreshed(this.#registry, main);
    const answer = request.history.findLast((message) => message.role === "assistant");
    if (answer) this.#saw(answer);
    const least = own.reasoning && leastReasoning(model, own.reasoning, apiKey);
    const plan = this.#policy.plan(request, call, { cacheIgnoresThinking: least !== own.reasoning });
    const reasoning = plan.thinking === "same" ? own.reasoning : least;
    const thinks = clampThinkingLevel(model, reasoning ?? "off") !== "off";
    const forGuess: SimpleStreamOptions["onPayload"] = async (payload, to) => {
      const marked = markedBeforeQuestion(payload);
      return (await hooks?.(marked, to)) ?? marked;
    };
    const isCopilot = model.provider === "github-copilot";
    return {
      ...own,
      reasoning,
      maxTokens: plan.limit(own.maxTokens ?? model.maxTokens, thinks),
      headers: isCopilot ? { ...own.headers, "X-Initiator": plan.initiator } : own.headers,
      onPayload: plan.unshared > 0 ? forGuess : this.rewrites.recording(request.history, hooks),
      signal: call.signal,
      maxRetries: 0,
      disableContinuation: true,
      // Codex keeps one WebSocket for each session, with the conversation's state. A fork must not take it.
      transport: "sse",
    };
  }

  #saw({ provider, model, content, stopReason }: AssistantMessage): void {
    this.#policy.answered(`${provider}/${model}`, {
      text: contentText(content),
      reasoned: content.some(({ type }) => type === "thinking"),
      cut: stopReason === "length",
    });
  }
}

/** The least thinking that still reads the prompt cache of a conversation at `level`. */
function leastReasoning(model: Model<Api>, level: ThinkingLevel, apiKey = ""): ThinkingLevel | undefined {
  const { thinkingFormat, supportsReasoningEffort, supportsMidConvoEffort } = Object(model.compat);
  // Thinking does not affect Gemini's cache, nor Qwen's unless an effort is sent, which may enter the prompt.
  const isSwitch = /^qwen/.test(thinkingFormat) && supportsReasoningEffort === false;
  if (/^google-(generative-ai|vertex)$/.test(model.api) || isSwitch) {
    return clampThinkingLevel(model, "off") === "off" ? undefined : "minimal";
  }
  // With `supportsMidConvoEffort`, pi sends the effort after the cached messages, except on a ChatGPT login.
  const isLogin = model.provider === "openai" && !apiKey.startsWith("sk-");
  const trails =
    supportsMidConvoEffort && /^(anthropic-messages|openai-responses)$/.test(model.api) && !isLogin;
  return trails && level !== "minimal" ? "low" : level;
}

/** pi reports a failed call by its message alone. This keeps the HTTP status too. */
export class Failure {
  #status: number | undefined;

  watching(options: SimpleStreamOptions): SimpleStreamOptions {
    const onResponse: SimpleStreamOptions["onResponse"] = (response, model) => {
      this.#status = response.status >= 400 ? response.status : undefined;
      return options.onResponse?.(response, model);
    };
    return { ...options, onResponse };
  }

  errorOf(message: AssistantMessage | undefined): Error {
    const text = message?.errorMessage ?? message?.stopReason ?? "the answer was cut short";
    // Google's client does not call `onResponse`, but its error message quotes the status.
    const quoted = /"code": ?([45]\d\d)\b/.exec(text)?.[1];
    return Object.assign(new Error(text), { status: this.#status ?? (quoted ? Number(quoted) : undefined) });
  }
}

/** The main call's options with fresh credentials, since those that it used may have expired. */
async function refreshed(
  registry: ModelRegistry,
  { model, options }: MainCall,
): Promise<SimpleStreamOptions> {
  const auth = await registry.getApiKeyAndHeaders(model);
  if (!auth.ok) throw new Error(auth.error);
  const { apiKey, env, onResponse, onProviderStreamEvent, telemetry, ...rest } = options;
  return { ...rest, headers: { ...options.headers, ...auth.headers } };
}
