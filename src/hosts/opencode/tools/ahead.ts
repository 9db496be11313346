import { Boundary, type HostTool, type ToolCall, type ToolResult, type Veto } from "../../../index.ts";
import type { Caller, Execute, ShellStart } from "../api.ts";
import type { HostSettings } from "../link.ts";
import type { Effect, Gate } from "../permissions/gate.ts";
import { editTool, writeTool } from "./edit.ts";
import { patchTool } from "./patch.ts";
import { readTool } from "./read.ts";
import { globTool, grepTool } from "./search.ts";
import { SHELL_ARGUMENTS, shellTool } from "./shell.ts";
import { type AheadTool, argumentsOf, textOf } from "./tool.ts";

export const AHEAD_TOOLS = {
  read: readTool,
  glob: globTool,
  grep: grepTool,
  edit: editTool,
  write: writeTool,
  patch: patchTool,
  shell: shellTool,
};
export type ToolName = keyof typeof AHEAD_TOOLS;

/** No list of the user's makes these safe: they run other tools, or wait for the user. */
const NEVER_AHEAD: Record<string, string> = {
  subagent: "a sub-agent starts work of its own",
  execute: "execute runs code that calls other tools",
  question: "question needs your answer",
};
const REASONS: Record<string, string> = {
  webfetch: "webfetch uses the network",
  websearch: "websearch uses the network",
};

/** What the tools need of the conversation, as it stands. */
export interface Surroundings {
  directory: string;
  gate: Gate;
  /** OpenCode's own tools, as they were before forerun wrapped them. */
  real: ReadonlyMap<string, Execute>;
  /** Every tool that OpenCode has now, other plugins' and MCP servers' included. */
  others(): readonly { id: string; execute: Execute }[];
  caller(): Omit<Caller, "id">;
  host(): HostSettings;
  hasInstructions(path: string): boolean;
}

/** OpenCode's tools as forerun runs them ahead, and OpenCode's verdict on each call. */
export class AheadTools {
  readonly #around: Surroundings;
  readonly #starts = new WeakMap<ToolCall, ShellStart>();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  /** The tools that forerun does not know are boundaries, until the user lists them in `safeTools`. */
  get offered(): Record<string, HostTool> {
    const others = this.#around.others().map(({ id, execute }): [string, HostTool] => [
      id,
      {
        kind: "boundary",
        reason: REASONS[id] ?? `${id} is not in safeTools or fixedAnswers`,
        execute: (call, { signal }) => this.#runListed(execute, call, signal),
      },
    ]);
    const stops = Object.entries(NEVER_AHEAD).map(([name, reason]): [string, HostTool] => [
      name,
      { kind: "boundary", reason, execute: () => Promise.reject(new Boundary(reason)) },
    ]);
    const tools = Object.entries(AHEAD_TOOLS).map(([name, tool]): [string, HostTool] => [
      name,
      this.#hostTool(name, tool),
    ]);
    return Object.fromEntries([...others, ...stops, ...tools]);
  }

  async veto(call: ToolCall): Promise<Veto | undefined> {
    const effect = await this.#effectOf(call);
    if (effect === "deny") return { reason: `OpenCode would refuse this ${call.name} call just now` };
    return effect === "ask"
      ? { reason: `OpenCode will ask about this ${call.name} call`, asks: true }
      : undefined;
  }

  async #effectOf(call: ToolCall): Promise<Effect> {
    const { gate, directory, real } = this.#around;
    const who = this.#around.caller();
    const tool: AheadTool | undefined = Object.hasOwn(AHEAD_TOOLS, call.name)
      ? AHEAD_TOOLS[call.name as ToolName]
      : undefined;
    if (tool !== shellTool)
      return gate.verdict(who, tool?.action ?? call.name, tool?.resources?.(call, directory) ?? ["*"]);
    if (argumentsOf(call, SHELL_ARGUMENTS).background)
      throw new Boundary("a background command outlives its call");
    const shell = real.get(call.name);
    const foreseen = shell && (await gate.foresee(shell, call.args, who));
    if (!foreseen) throw new Boundary("another plugin changes how commands start");
    this.#starts.set(call, foreseen.start);
    return foreseen.effect;
  }

  async #runListed(tool: Execute, { name, args }: ToolCall, signal: AbortSignal): Promise<ToolResult> {
    const outcome = await this.#around.gate.unasked(tool, args, this.#around.caller(), signal);
    if (!outcome) throw new Boundary(`${name} needs permission, or failed`);
    return { text: textOf(outcome) };
  }

  #hostTool(name: string, tool: AheadTool): HostTool {
    const around = this.#around;
    const known = around.real.has(name);
    return {
      kind: known ? tool.kind : "boundary",
      reason: known ? undefined : `forerun does not know this OpenCode's ${name} tool`,
      files: "view",
      execute: async (call, context) => {
        const { directory, hasInstructions } = around;
        const start = this.#starts.get(call);
        const data = await tool.run(call, {
          ...context,
          directory,
          hasInstructions,
          host: around.host(),
          start,
        });
        return { text: data.content, data };
      },
    };
  }
}
