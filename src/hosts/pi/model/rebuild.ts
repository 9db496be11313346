import { isDeepStrictEqual } from "node:util";
import { getCurrentSystemMessage, type Message } from "@earendil-works/pi-ai";
import {
  convertToLlm,
  type ExtensionAPI,
  type ExtensionContext,
  SettingsManager,
} from "@earendil-works/pi-coding-agent";
import { Saved } from "../saved.ts";
import { type Forks, type MainCall, mainCall, modelName } from "./forks.ts";

const MODEL_SECTION = /^<model>\n.*\n<\/model>$/m;
const isSystem = ({ role }: Message): boolean => role === "system";

/**
 * Makes the request that pi would send now, from its saved conversation. An extension may filter what pi sends,
 * to hide secrets for example, and its hooks cannot be run from here. So a request is rebuilt only if the last
 * real one was the saved conversation as it stood.
 */
export class Rebuilder {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #forks: Forks;
  /** For a resumed conversation: whether no hook changed its last request at all. */
  readonly #untouched: Saved;
  /** How the last real request differed from the saved conversation. `system` is an extension's own prompt. */
  #last: { filtered: boolean; system?: Message[] } | undefined;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, forks: Forks) {
    [this.#pi, this.#ctx, this.#forks] = [pi, ctx, forks];
    this.#untouched = new Saved(pi, ctx, "forerun_untouched", false);
  }

  /** `history` is a turn's last request, with its answer. */
  learn(history: readonly Message[]): void {
    const saved = this.#history();
    const spoken = (messages: readonly Message[]): unknown[] =>
      messages.flatMap((message) => (isSystem(message) ? [] : [message.content]));
    const system = history.filter(isSystem);
    this.#last = {
      filtered: !isDeepStrictEqual(spoken(saved), spoken(history)),
      system: isDeepStrictEqual(saved.filter(isSystem), system) ? undefined : system,
    };
    this.remember();
  }

  /** Call it after a background call too: only those show whether a hook changes the provider's payload. */
  remember(): void {
    const last = this.#last;
    if (last) this.#untouched.save(!last.filtered && !last.system && this.#forks.rewrites.altered === false);
  }

  /** Undefined if the conversation has no finished turn to follow, and else the call or why there is none. */
  rebuild(): MainCall | string | undefined {
    const [{ model, sessionManager }, { main }, last] = [this.#ctx, this.#forks, this.#last];
    const saved = this.#history();
    // The saved conversation may have no answer left after a compaction.
    const answer = sessionManager
      .getBranch()
      .flatMap((entry) => (entry.type === "message" ? [entry.message] : []))
      .findLast((message) => message.role === "assistant");
    if (!model || answer?.stopReason !== "stop") return undefined;
    if (model.api === "pi-virtual") return "pi's requests for this model cannot be seen";
    const settings = SettingsManager.inMemory(this.#pi.getSettings());
    if ((last ? last.filtered : this.#untouched.value !== true) || settings.getBlockImages())
      return "pi's next request cannot be rebuilt";

    // The rest of the last call's options, such as its headers, belong to its own model.
    const { identity, timeoutMs, onPayload } = main?.options ?? {};
    const sameModel = main && modelName(main.model) === modelName(model);
    const level = this.#pi.getThinkingLevel();
    const options = {
      ...(sameModel ? main.options : { identity, timeoutMs, onPayload }),
      sessionId: sessionManager.getSessionId(),
      thinkingBudgets: settings.getThinkingBudgets(),
      reasoning: level === "off" ? undefined : level,
    };
    const history = last?.system ? [...last.system, ...saved.filter((each) => !isSystem(each))] : saved;
    return mainCall(sameModel ? main.model : model, this.#namingModel(history), options);
  }

  /** pi's system prompt names the model. After a switch, pi sends that section anew just before the next prompt. */
  #namingModel(history: Message[]): Message[] {
    const [model] = MODEL_SECTION.exec(this.#ctx.getSystemPrompt()) ?? [];
    const named = getCurrentSystemMessage(history)?.sections?.model;
    if (!model || named === model) return history;
    if (named)
      return [...history, { role: "system", content: "", sections: { model }, timestamp: Date.now() }];
    // An extension's own prompt is one text, which usually quotes pi's.
    return history.map((each) =>
      each.role === "system" && typeof each.content === "string"
        ? { ...each, content: each.content.replace(MODEL_SECTION, () => model) }
        : each,
    );
  }

  #history(): Message[] {
    return convertToLlm(this.#ctx.sessionManager.buildSessionProjection().messages);
  }
}
