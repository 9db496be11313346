// Tells the shipped rule for approved commands of each recorded question and answer, and asks it what it covers.
import type { ToolCall } from "../../src/base/host.ts";
import type { History } from "../../src/conversation/accounts/history.ts";
import { Approvals } from "../../src/conversation/approvals.ts";
import type { Call, Turn } from "../data.ts";
import type { TimedStep } from "./steps.ts";

/**
 * For each command of a turn whose output may go ahead to the model: the step after which that is so, or -1 if it
 * is so from the turn's start.
 */
export type Consents = ReadonlyMap<number, number>;

export interface Learning {
  /**
   * What a command with no recorded prompt is taken for. `allowed`: a rule that forerun can read lets it pass.
   * `unasked`: it passes, and forerun cannot tell beforehand. `quick yes`: the prompt was too short to be seen.
   */
  unprompted?: "allowed" | "unasked" | "quick yes";
}

const TOOLS = { bash: { execute: () => Promise.reject(new Error("No command is run.")) } };

const callOf = ({ command }: Call): ToolCall => ({ name: "bash", args: { command } });

/** The result must be given the turns in order. */
export function consentsOf({ unprompted = "unasked" }: Learning) {
  const approved = new Set<string>();
  const history: Pick<History, "isApproved" | "setApproved"> = {
    isApproved: (root, program) => approved.has(`${root} ${program}`),
    setApproved: (root, program, yes) => void approved[yes ? "add" : "delete"](`${root} ${program}`),
  };
  const host = { tools: TOOLS, mayAsk: () => unprompted !== "allowed" };
  const conversations = new Map<string, Approvals>();
  const isAsked = (call: Call): boolean => call.approval !== undefined || unprompted === "quick yes";

  return ({ session, source }: Turn, steps: readonly TimedStep[]): Consents => {
    const rule = conversations.get(session) ?? new Approvals(host, source, history as History, () => true);
    conversations.set(session, rule);
    const commands = steps.flatMap(({ call }, at) => (call?.command === undefined ? [] : [{ call, at }]));
    const firstPrompt = steps.findIndex(({ call }) => call?.approval);
    const consents = new Map<number, number>();
    let last = -1;
    for (const [position, { call, at }] of commands.entries()) {
      // Nothing runs ahead before the turn's first prompt.
      for (const later of firstPrompt >= 0 && at >= firstPrompt ? commands.slice(position) : []) {
        if (!rule.covers(callOf(later.call), isAsked(later.call))) consents.delete(later.at);
        else if (!consents.has(later.at)) consents.set(later.at, last < firstPrompt ? -1 : last);
      }
      if (isAsked(call)) {
        rule.asked(callOf(call));
        rule.answered(callOf(call), call.approval?.approved ?? true);
      } else rule.ranUnasked(callOf(call));
      last = at;
    }
    return consents;
  };
}
