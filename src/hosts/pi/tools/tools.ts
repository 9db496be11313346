import { contentText, type ToolCall as PiToolCall, validateToolArguments } from "@earendil-works/pi-ai";
import {
  type AgentToolResult,
  createBashToolDefinition,
  createEditToolDefinition,
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionToolContext,
  SettingsManager,
  type ToolDefinition,
  type ToolInfo,
} from "@earendil-works/pi-coding-agent";
import {
  Boundary,
  type HostTool,
  type ResolvedSettings as Settings,
  type ToolCall,
  type ToolContext,
  type ToolResult,
} from "../../../index.ts";
import type { Hooks } from "../permissions/hooks.ts";
import type { Definition, ToolSetup } from "./definition.ts";
import { type Extensions, extensionName } from "./extensions.ts";
import { cachedRead } from "./live-read.ts";
import { OVERLAY_TOOLS } from "./overlay-tools.ts";
import { onlyRedraws } from "./redrawn.ts";

type PiResult = AgentToolResult<unknown>;

export interface ToolService {
  retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined>;
  read(path: string): Promise<Buffer>;
}

type Lists = Pick<Settings, "safeTools" | "fixedAnswers">;

/** How one of pi's tools takes part in speculation. */
type Role =
  /** pi's own tool, or one that does the same. It runs on the overlay. */
  | { kind: "builtin"; tool: Definition; setup: ToolSetup }
  /** An extension's tool that the user has listed. */
  | { kind: "listed"; tool: Definition }
  | { kind: "boundary"; reason: string; tool?: undefined };

/** Makes pi's tools serve recorded results, and offers them to speculation. */
export class PiTools {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #setup: ToolSetup;
  readonly #builtin = new Map<string, Definition>();
  readonly #extensions: Extensions;
  readonly #lists: () => Lists;
  /** Caches `onlyRedraws`, which reads an extension's source. */
  readonly #redraws = new WeakMap<Definition["execute"], boolean>();
  readonly #hooks: Hooks;
  /** How long each served call ran ahead, by its id. pi would show only the time that serving took. */
  readonly #ranMs = new Map<string, number>();
  #ownSource: string | undefined;

  constructor(
    pi: ExtensionAPI,
    ctx: ExtensionContext,
    hooks: Hooks,
    extensions: Extensions,
    lists: () => Lists,
  ) {
    this.#hooks = hooks;
    this.#extensions = extensions;
    this.#lists = lists;
    this.#pi = pi;
    this.#ctx = ctx;
    const settings = SettingsManager.inMemory(pi.getSettings());
    this.#setup = {
      cwd: ctx.cwd,
      shellPath: settings.getShellPath(),
      commandPrefix: settings.getShellCommandPrefix(),
      autoResizeImages: settings.getImageAutoResize(),
    };
  }

  install(service: ToolService): void {
    const { cwd, shellPath, commandPrefix } = this.#setup;
    const builtin = this.#pi.getAllTools().filter(({ sourceInfo }) => sourceInfo.source === "builtin");
    const definitions = [
      createBashToolDefinition(cwd, { shellPath, commandPrefix }),
      ...[
        createReadToolDefinition,
        createEditToolDefinition,
        createWriteToolDefinition,
        createLsToolDefinition,
        createGrepToolDefinition,
        createFindToolDefinition,
      ].map((create) => create(cwd)),
    ] as Definition[];
    for (const tool of definitions) {
      this.#builtin.set(tool.name, tool);
      if (!builtin.some(({ name }) => name === tool.name)) continue;
      const live = tool.name === "read" ? cachedRead(this.#setup, (path) => service.read(path)) : tool;
      this.#pi.registerTool({
        ...this.#timed(live),
        defaultActive: false,
        execute: this.#serving(live, service),
      });
      this.#ownSource ??= this.#info(tool.name)?.sourceInfo.path;
    }
    this.#pi.on("tool_execution_start", ({ toolCallId: id, toolName: name, args }) => {
      const info = this.#info(name);
      const tool = info && this.#role(info).tool;
      if (tool && info.sourceInfo.path !== this.#ownSource)
        this.#extensions.intercept(name, (own) => this.#serving(own, service));
      this.#hooks.started(id, tool && validated({ type: "toolCall", id, name, arguments: args }, tool));
    });
    this.#pi.on("session_shutdown", () => this.#extensions.restore());
    this.#pi.on("message_end", ({ message }) => {
      if (message.role !== "toolResult" || !this.#ranMs.has(message.toolCallId)) return undefined;
      return { message: { ...message, durationMs: this.#ranMs.get(message.toolCallId) } };
    });
    this.#pi.on("ui_prompt_start", () => this.#hooks.dialogOpened());
    this.#pi.on("tool_execution_end", ({ toolCallId, result }, ctx) =>
      this.#hooks.ended(toolCallId, result, ctx.signal?.aborted === true),
    );
  }

  /** The tools that may run ahead just now. pi's set can change at any time. */
  get offered(): Record<string, HostTool> {
    const active = this.#pi.getActiveTools();
    const tools = this.#pi.getAllTools().filter(({ name }) => active.includes(name));
    return Object.fromEntries(tools.map((info) => [info.name, this.#offer(info.name, this.#role(info))]));
  }

  /** A call with its arguments as pi and the hooks will hand them to the tool. */
  prepare(call: PiToolCall): ToolCall {
    const info = this.#info(call.name);
    const valid = validated(call, info && this.#role(info).tool);
    if (valid) return this.#hooks.rewrites.predict(valid);
    return { id: call.id, name: call.name, args: { ...call.arguments, [INVALID]: true } };
  }

  #info(name: string): ToolInfo | undefined {
    return this.#pi.getAllTools().find((tool) => tool.name === name);
  }

  #role({ name, sourceInfo }: ToolInfo): Role {
    const [builtin, setup] = [this.#builtin.get(name), this.#setup];
    if (builtin && sourceInfo.path === this.#ownSource) return { kind: "builtin", tool: builtin, setup };
    const owner = sourceInfo.source === "builtin" ? "pi" : extensionName(sourceInfo);
    const tool = this.#extensions.definition(name);
    if (!tool || Object.isFrozen(tool))
      return { kind: "boundary", reason: `${owner}'s ${name} runs only live` };
    const { safeTools, fixedAnswers } = this.#lists();
    if (!builtin) {
      const listed = safeTools.includes(name) || fixedAnswers.some((each) => each.tool === name);
      const reason = `${owner}'s ${name} is not in safeTools or fixedAnswers`;
      return listed ? { kind: "listed", tool } : { kind: "boundary", reason };
    }
    if (!this.#redraws.has(tool.execute))
      this.#redraws.set(tool.execute, onlyRedraws(tool, builtin, sourceInfo.path));
    // A tool that is built with no options knows nothing of the user's shell and prefix.
    if (this.#redraws.get(tool.execute))
      return { kind: "builtin", tool, setup: { ...setup, shellPath: undefined, commandPrefix: undefined } };
    if (safeTools.includes(name)) return { kind: "builtin", tool, setup };
    return { kind: "boundary", reason: `${owner} replaces ${name}, which is not in safeTools` };
  }

  /** A listed tool is offered as a boundary too: the coordinator opens it, by the same lists. */
  #offer(name: string, role: Role): HostTool {
    const reason = role.kind === "boundary" ? role.reason : this.#hooks.tools.get(name);
    const execute: HostTool["execute"] = (call, context) =>
      reason ? Promise.reject(new Boundary(reason)) : this.#speculate(call, context, role);
    return {
      kind: reason || role.kind === "listed" ? "boundary" : undefined,
      reason,
      files: "view",
      execute,
    };
  }

  #timed(tool: Definition): ToolDefinition {
    const { renderResult } = tool as ToolDefinition;
    if (!renderResult) return tool;
    return {
      ...tool,
      renderResult: (result, options, theme, context) =>
        renderResult(result, options, theme, {
          ...context,
          durationMs: this.#ranMs.get(context.toolCallId) ?? context.durationMs,
        }),
    };
  }

  #serving(tool: Definition, service: ToolService): Definition["execute"] {
    return (id, args, signal, onUpdate, ctx) => {
      const call = { id, name: tool.name, args: args as ToolCall["args"] };
      return this.#hooks.run(id, call, async () => {
        const recorded = await service.retire(call, signal, (text) =>
          onUpdate?.({ content: [{ type: "text", text }], details: undefined }),
        );
        // Some providers use an id again in a later turn.
        if (recorded?.ranMs === undefined) this.#ranMs.delete(id);
        else this.#ranMs.set(id, Math.round(recorded.ranMs));
        return recorded ? (recorded.data as PiResult) : tool.execute(id, args, signal, onUpdate, ctx);
      });
    };
  }

  async #speculate(call: ToolCall, context: ToolContext, role: Role): Promise<ToolResult> {
    if (INVALID in call.args) throw new Boundary(`${call.name} was given bad arguments`);
    const tool = role.kind === "builtin" ? OVERLAY_TOOLS[call.name]?.(role.setup, context) : role.tool;
    if (!tool) throw new Boundary(`${call.name} cannot see the overlay`);
    const id = call.id ?? "";
    // The built-in tools use only the part of the context that every handler is given.
    const ctx = this.#extensions.toolContext(id, context.signal) ?? (this.#ctx as ExtensionToolContext);
    const data = await tool
      .execute(id, call.args, context.signal, undefined, ctx)
      .catch((error: unknown): PiResult => {
        if (error instanceof Boundary) throw error;
        return {
          content: [{ type: "text", text: error instanceof Error ? error.message : String(error) }],
          details: {},
          isError: true,
        };
      });
    return { text: contentText(data.content), isError: data.isError, data };
  }
}

const INVALID = Symbol("arguments that pi will refuse");

function validated(call: PiToolCall, tool: Definition | undefined): ToolCall | undefined {
  try {
    const given = (tool?.prepareArguments?.(structuredClone(call.arguments)) ??
      call.arguments) as PiToolCall["arguments"];
    const args = tool ? validateToolArguments(tool, { ...call, arguments: given }) : given;
    return { id: call.id, name: call.name, args };
  } catch {
    return undefined;
  }
}
