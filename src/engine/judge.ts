import { Boundary } from "../base/boundary.ts";
import type { CallResult, Host, ToolCall, ToolResult } from "../base/host.ts";
import { networkReadsIn } from "../policy/shell/network-reads.ts";
import { type ApprovalMode, judgeTool } from "../policy/verdict.ts";
import type { ToolRequest } from "../workspace/workspace.ts";
import { sameCall } from "./match.ts";
import type { ToolStep } from "./step.ts";

/** What is known of the commands that the host asks the user about. */
export interface Consent {
  /** Whether the host asked about its latest command, and so may well ask about the next. */
  readonly asksAboutCommands: boolean;
  /** Whether a command's output may go to the model before the host runs it. `asks`: a question is certain. */
  covers(call: ToolCall, asks: boolean): boolean;
}

export interface JudgeOptions {
  mode: ApprovalMode;
  /** Without it, a command is held only if the host says that it will ask. */
  consent?: Consent;
}

type Rules = Pick<Host<unknown>, "tools" | "veto" | "mayAsk" | "allowsByName">;

/** Decides, for one speculation, whether a call may run ahead, and whether its result may go to the model. */
export class Judge {
  readonly #host: Rules;
  readonly #options: JudgeOptions;
  /** The calls that the host has asked the user about. After the first, no call counts as approved. */
  readonly #asked: ToolCall[] = [];
  readonly #assumed: CallResult | undefined;

  constructor(host: Rules, options: JudgeOptions, assumed?: CallResult) {
    this.#assumed = assumed;
    this.#host = host;
    this.#options = options;
  }

  asked(call: ToolCall): void {
    this.#asked.push(call);
  }

  /** Takes the verdicts of the gate and of the host, and notes them on the step. Throws at a boundary. */
  async admit(step: ToolStep): Promise<ToolRequest> {
    const { call, number } = step;
    if (this.#assumed && sameCall(this.#assumed.call, call)) return assuming(step, this.#assumed);
    const { mode, consent } = this.#options;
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
    step.asks = veto?.asks === true || this.#wasAsked(call);
    const allowed = verdict.kind === "shell" && !veto && !step.asks ? await this.#allowedReads(call) : [];
    const mayBeRefused = consent?.asksAboutCommands || step.asks || this.#asked.length > 0;
    return {
      step: number,
      call,
      kind: verdict.kind,
      hold: veto?.hold ? veto.reason : undefined,
      unapproved: mayBeRefused && allowed.length === 0,
      networkCommands: allowed,
    };
  }

  /**
   * Why a finished step's result must stay on the machine until the host executes the call. It is asked just
   * before the result would leave, since a question can come at any time. An edit's result tells the model nothing
   * new, while a question about a read is about just that.
   */
  whyHeld({ call, value, asks: foreseen, kindOfCall }: ToolStep): string | undefined {
    if (value?.held) return value.held;
    if (this.#assumed && sameCall(this.#assumed.call, call)) return undefined;
    const asks = foreseen || this.#wasAsked(call);
    const { consent } = this.#options;
    const mayGo =
      kindOfCall === "shell" && consent ? consent.covers(call, asks) : kindOfCall === "write" || !asks;
    return mayGo ? undefined : `${call.name} waits for your approval`;
  }

  /** The list entries for a command's network reads, if it does nothing else and the host's rules name each one. */
  async #allowedReads(call: ToolCall): Promise<string[]> {
    const host = this.#host;
    const reads = host.allowsByName ? networkReadsIn(String(call.args.command)) : [];
    if (reads.length === 0 || host.mayAsk?.(call)) return [];
    for (const { command } of reads)
      if (!(await host.allowsByName?.({ ...call, args: { command } }))) return [];
    return reads.map(({ entry }) => entry);
  }

  #wasAsked(call: ToolCall): boolean {
    return this.#asked.some((asked) => sameCall(asked, call));
  }
}

/** The user's answer is a prediction like any other: the host's next request shows whether it held. */
function assuming(step: ToolStep, { result }: CallResult): ToolRequest {
  step.kindOfCall = "pure";
  step.asks = true;
  const execute = async (): Promise<ToolResult> => ({ ...result, provisional: true, mayDiffer: true });
  return { step: step.number, call: step.call, kind: "pure", tool: { execute } };
}
