import { contentText, type ToolCall as PiToolCall, validateToolArguments } from "@earendil-works/pi-ai";
import {
  type AgentToolResult,
  createBashToolDefinition,
  createEditToolDefinition,
  createFindToolDefinition,
  createGrepToolDefinition,
  createLsToolDefinition,
  createWriteToolDefinition,
  type ExtensionAPI,
  type ExtensionContext,
  type ExtensionToolContext,
  SettingsManager,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import { Boundary, type HostTool, type ToolCall, type ToolContext, type ToolResult } from "../../../index.ts";
import type { Hooks } from "../permissions/hooks.ts";
import type { Definition, ToolSetup } from "./definition.ts";
import { cachedRead } from "./live-read.ts";
import { OVERLAY_TOOLS } from "./overlay-tools.ts";

type PiResult = AgentToolResult<unknown>;

export interface ToolService {
  retire(
    call: ToolCall,
    signal?: AbortSignal,
    onOutput?: (text: string) => void,
  ): Promise<ToolResult | undefined>;
  read(path: string): Promise<Buffer>;
}

/** Overrides pi's built-in tools so that they serve recorded results, and offers them to speculation. */
export class PiTools {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  readonly #setup: ToolSetup;
  readonly #live = new Map<string, Definition>();
  readonly #hooks: Hooks;
  /** How long each served call ran ahead, by its id. pi would show only the time that serving took. */
  readonly #ranMs = new Map<string, number>();
  #ownSource: string | undefined;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext, hooks: Hooks) {
    this.#hooks = hooks;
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
      cachedRead(this.#setup, (path) => service.read(path)),
      createBashToolDefinition(cwd, { shellPath, commandPrefix }),
      ...[
        createEditToolDefinition,
        createWriteToolDefinition,
        createLsToolDefinition,
        createGrepToolDefinition,
        createFindToolDefinition,
      ].map((create) => create(cwd)),
    ] as Definition[];
    for (const tool of definitions.filter(({ name }) => builtin.some((own) => own.name === name))) {
      this.#live.set(tool.name, tool);
      this.#pi.registerTool({
        ...this.#timed(tool),
        defaultActive: false,
        execute: this.#serving(tool, service),
      });
    }
    this.#ownSource = this.#pi.getAllTools().find(({ name }) => this.#live.has(name))?.sourceInfo.path;
    this.#pi.on("tool_execution_start", ({ toolCallId: id, toolName: name, args }) => {
      const call = { type: "toolCall", id, name, arguments: args } as const;
      this.#hooks.started(id, this.#live.has(name) ? this.#validated(call) : undefined);
    });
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
    return Object.fromEntries(
      tools.map(({ name, sourceInfo }): [string, HostTool] => {
        const ours = this.#live.has(name) && sourceInfo.path === this.#ownSource;
        const owner = sourceInfo.source === "builtin" ? "is not known to be safe" : "belongs to an extension";
        const reason = ours ? this.#hooks.tools.get(name) : `${name} ${owner}`;
        const execute: HostTool["execute"] = (call, context) => this.#speculate(call, context);
        return [name, { kind: reason ? "boundary" : undefined, reason, files: "view", execute }];
      }),
    );
  }

  /** A call with its arguments as pi will hand them to the tool. */
  prepare(call: PiToolCall): ToolCall {
    return (
      this.#validated(call) ?? { id: call.id, name: call.name, args: { ...call.arguments, [INVALID]: true } }
    );
  }

  #validated(call: PiToolCall): ToolCall | undefined {
    const tool = this.#live.get(call.name);
    try {
      const given = (tool?.prepareArguments?.(structuredClone(call.arguments)) ??
        call.arguments) as PiToolCall["arguments"];
      return {
        id: call.id,
        name: call.name,
        args: tool ? validateToolArguments(tool, { ...call, arguments: given }) : given,
      };
    } catch {
      return undefined;
    }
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

  async #speculate(call: ToolCall, context: ToolContext): Promise<ToolResult> {
    if (INVALID in call.args) throw new Boundary(`${call.name} was given bad arguments`);
    const tool = OVERLAY_TOOLS[call.name]?.(this.#setup, context);
    if (!tool) throw new Boundary(`${call.name} cannot see the overlay`);
    // The built-in tools use only the part of the context that every handler is given.
    const data = await tool
      .execute(call.id ?? "", call.args, context.signal, undefined, this.#ctx as ExtensionToolContext)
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
