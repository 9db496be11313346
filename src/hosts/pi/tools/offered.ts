import { contentText, type ToolCall as PiToolCall } from "@earendil-works/pi-ai";
import {
  type AgentToolResult,
  type ExtensionAPI,
  type ExtensionContext,
  SettingsManager,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";
import { Boundary } from "../../../base/boundary.ts";
import type { HostTool, ToolCall, ToolContext, ToolResult } from "../../../base/host.ts";
import type { Settings } from "../../../conversation/settings.ts";
import type { SearchOrder } from "../../kit/search-order.ts";
import { boundaryTool } from "../../kit/tools.ts";
import type { Hooks } from "../permissions/hooks.ts";
import { OVERLAY_TOOLS, type ToolSetup } from "./overlay-tools.ts";
import { isExampleQuestion } from "./question.ts";
import { type Definition, extensionName, type Registry } from "./registry.ts";
import { isSearch } from "./search.ts";
import { isExampleTodo, todoTool } from "./todo.ts";

const INVALID = Symbol("arguments that pi will refuse");

export interface OfferOptions {
  registry: Registry;
  hooks: Hooks;
  order: SearchOrder;
  settings(): Settings;
}

/** pi's tools as speculation sees them. Only a command's result is ever served: the others are predictions. */
export class OfferedTools {
  readonly #pi: ExtensionAPI;
  readonly #options: OfferOptions;
  readonly #setup: ToolSetup;
  readonly #todo: HostTool;

  constructor(pi: ExtensionAPI, { cwd, sessionManager }: ExtensionContext, options: OfferOptions) {
    this.#pi = pi;
    this.#options = options;
    this.#todo = todoTool(sessionManager);
    const settings = SettingsManager.inMemory(pi.getSettings());
    this.#setup = {
      cwd,
      shellPath: settings.getShellPath(),
      commandPrefix: settings.getShellCommandPrefix(),
    };
  }

  /** pi's set of tools can change at any time. */
  get current(): Record<string, HostTool> {
    const active = this.#pi.getActiveTools();
    const tools = this.#pi.getAllTools().filter(({ name }) => active.includes(name));
    return Object.fromEntries(tools.map((info) => [info.name, this.#offer(info)]));
  }

  /** A call in the form in which it is matched. */
  prepare(call: PiToolCall): ToolCall {
    const valid = this.#options.registry.validated(call);
    return valid ?? { id: call.id, name: call.name, args: { ...call.arguments, [INVALID]: true } };
  }

  #offer({ name, sourceInfo }: ToolInfo): HostTool {
    const { registry, hooks, settings } = this.#options;
    const owner = extensionName(sourceInfo);
    const own = registry.definition(name);
    const stopped = hooks.tools.get(name);
    if (stopped) return boundaryTool(stopped);
    if (!own || Object.isFrozen(own)) return boundaryTool(`${owner}'s ${name} runs only live`);

    if (isExampleQuestion(own)) return boundaryTool(`${name} needs your answer`);
    if (isExampleTodo(own)) return this.#todo;
    const onOverlay = OVERLAY_TOOLS.get(name);
    if (!onOverlay) {
      // The coordinator opens this boundary where the user has listed the tool.
      const reason = `${owner}'s ${name} is not in safeTools or fixedAnswers`;
      return { kind: "boundary", reason, execute: (call, context) => this.#run(own, call, context) };
    }
    if (sourceInfo.source !== "builtin" && !settings().safeTools.includes(name))
      return boundaryTool(`${owner} replaces ${name}, which is not in safeTools`);
    return {
      files: "view",
      execute: (call, context) => this.#run(onOverlay(this.#setup, context), call, context),
    };
  }

  async #run(tool: Definition, call: ToolCall, { signal }: ToolContext): Promise<ToolResult> {
    if (INVALID in call.args) throw new Boundary(`${call.name} was given bad arguments`);
    const { registry, order } = this.#options;
    const id = call.id ?? "";
    const data = await tool
      .execute(id, call.args, signal, undefined, registry.toolContext(id, signal))
      .catch(failure);
    if (isSearch(call.name)) order.predicted(contentText(data.content));
    return {
      text: contentText(data.content),
      isError: data.isError,
      data,
      provisional: call.name !== "bash",
    };
  }
}

/** What pi's loop makes of a tool that throws. */
function failure(error: unknown): AgentToolResult<unknown> {
  if (error instanceof Boundary) throw error;
  const text = error instanceof Error ? error.message : String(error);
  return { content: [{ type: "text", text }], details: {}, isError: true };
}
