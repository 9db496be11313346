import { Boundary } from "../base/boundary.ts";
import type { Host, ToolCall } from "../base/host.ts";
import { type ApprovalMode, judgeTool, mayRunPast } from "../policy/verdict.ts";
import type { ToolRequest } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import type { ToolStep } from "./step.ts";

export interface JudgeOptions {
  mode: ApprovalMode;
  /** Whether a command that the host will ask about is run past. Otherwise it is held. */
  pastApprovals?: boolean;
  /** Whether every command counts as unapproved, since the host has been asking about commands. */
  wary?: boolean;
}

type Rules = Pick<Host<unknown>, "tools" | "veto">;

/** Decides, for one speculation, whether a call may run ahead, and whether it is held or counts as unapproved. */
export class Judge {
  readonly #host: Rules;
  readonly #options: JudgeOptions;
  /** The calls that the host has asked the user about. After the first, no call counts as approved. */
  readonly #asked: ToolCall[] = [];

  constructor(host: Rules, options: JudgeOptions) {
    [this.#host, this.#options] = [host, options];
  }

  asked(call: ToolCall): void {
    this.#asked.push(call);
  }

  /** Takes the verdicts of the gate and of the host, and notes them on the step. Throws at a boundary. */
  async admit(step: ToolStep): Promise<ToolRequest> {
    const { call, number } = step;
    const { mode, pastApprovals = false, wary = false } = this.#options;
    const { tools } = this.#host;
    const verdict = judgeTool(
      call.name,
      Object.hasOwn(tools, call.name) ? tools[call.name] : undefined,
      mode,
    );
    if (verdict.kind === "boundary") throw verdict.boundary;
    const veto = await this.#host.veto?.(call);
    if (veto && !veto.hold && !veto.asks) throw new Boundary(veto.reason);
    step.kindOfCall = verdict.kind;
    step.asks = veto?.asks === true || this.#asked.some((asked) => sameCall(asked, call));
    const holds = veto?.hold || (step.asks && !mayRunPast(verdict.kind, pastApprovals));
    const hold = holds ? (veto?.reason ?? `${call.name} waits for your approval`) : undefined;
    return {
      step: number,
      call,
      kind: verdict.kind,
      hold,
      unapproved: wary || step.asks || this.#asked.length > 0,
    };
  }
}
