import { Boundary } from "../../../base/boundary.ts";
import type { HostTool, ToolCall, ToolContext, ToolResult, Veto } from "../../../base/host.ts";
import type { CallMod } from "../forks.ts";
import { detailsOf, type Messages } from "../messages.ts";
import type { Checked, Facts } from "../mod/protocol.ts";
import type { Request } from "../request.ts";
import { isHooked } from "../rules.ts";
import { runCommand, SHELL_MOVED } from "./bash.ts";
import { editTool, readTool, writeTool } from "./files.ts";
import { TASK_TOOLS } from "./tasks.ts";
import type { PredictedTool } from "./tool.ts";

export const PREDICTED = new Map<string, PredictedTool>([
  ["Read", readTool],
  ["Edit", editTool],
  ["Write", writeTool],
  ...TASK_TOOLS,
]);

const WHY_NOT_AHEAD = new Map([
  ["Agent", "starts work of its own"],
  ["Skill", "starts work of its own"],
  ["AskUserQuestion", "needs your answer"],
  ["ExitPlanMode", "needs your answer"],
  ["WebFetch", "uses the network"],
  ["WebSearch", "uses the network"],
]);

export interface AheadOptions {
  messages: Messages;
  callMod: CallMod;
  facts(): Facts;
  /** Why this loop's calls cannot be run ahead, if they cannot. */
  whyNot(conversation: Request): string | undefined;
  /** Whether Claude Code's dialog is open for the call, which has then passed its hooks. */
  isAsked(call: ToolCall): boolean;
  /** False while this version of Claude Code is not known to treat commands as forerun does. */
  mayServe(): boolean;
}

/** Claude Code's tools as forerun runs them ahead, and Claude Code's verdict on each call. */
export class AheadTools {
  readonly #options: AheadOptions;
  /** The answers in which a command has moved the shell. */
  readonly #moved = new WeakSet<Request>();

  constructor(options: AheadOptions) {
    this.#options = options;
  }

  offered(names: readonly string[]): Record<string, HostTool> {
    return Object.fromEntries(names.map((name) => [name, this.#hostTool(name)]));
  }

  async veto(call: ToolCall): Promise<Veto | undefined> {
    const { messages, callMod, whyNot, isAsked } = this.#options;
    const { name, args: input } = call;
    const conversation = messages.conversationOf(call);
    const why = this.#moved.has(conversation) ? SHELL_MOVED : whyNot(conversation);
    if (why) return { reason: why };
    const { decision, facts } = await callMod<Checked>({ type: "check", name, input });
    if (!facts.rules) return { reason: "Claude Code does not say what its permission rules are" };
    if (decision === "deny") return { reason: `Claude Code would refuse this ${name} call` };
    const asks = decision !== "allow";
    // The verdict is that of the rules alone. An edit's result tells the model nothing new.
    if (isHooked(facts, "PreToolUse", name) && !isAsked(call) && PREDICTED.get(name)?.kind !== "write")
      return { reason: `a hook of yours checks each ${name} call`, hold: true, asks: true };
    return asks ? { reason: `Claude Code will ask about this ${name} call`, asks } : undefined;
  }

  /** A hook that runs after a call may blot out parts of its result, which then must not reach the model as it is. */
  screened({ name }: ToolCall, result: ToolResult): ToolResult {
    const kind = result.isError ? "PostToolUseFailure" : "PostToolUse";
    if (!isHooked(this.#options.facts(), kind, name) || PREDICTED.get(name)?.kind === "write") return result;
    return { ...result, data: { ...detailsOf(result), unsure: `a hook of yours hears each ${name} result` } };
  }

  #hostTool(name: string): HostTool {
    const tool = PREDICTED.get(name);
    if (!tool && name !== "Bash") {
      const reason = `${name} ${WHY_NOT_AHEAD.get(name) ?? "runs only in Claude Code"}`;
      return { kind: "boundary", reason, execute: () => Promise.reject(new Boundary(reason)) };
    }
    const execute = async (call: ToolCall, context: ToolContext): Promise<ToolResult> => {
      const { messages, facts, mayServe } = this.#options;
      const around = { view: context.view, conversation: messages.conversationOf(call), facts: facts() };
      const result = await (tool ? tool.predict(call, around) : runCommand(call, context, around));
      if (detailsOf(result).unsure === SHELL_MOVED) this.#moved.add(around.conversation);
      const provisional = tool !== undefined || result.provisional || !mayServe();
      return this.screened(call, { ...result, provisional });
    };
    return { kind: tool?.kind ?? "shell", files: "view", execute };
  }
}
