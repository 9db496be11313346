import { execFileSync } from "node:child_process";
import { onTestFinished, vi } from "vitest";
import { Forerun } from "../../src/index.ts";
import { manualClock } from "./manual-clock.ts";
import { smallHost } from "./small-host.ts";

export const sh = (command) => ({ name: "bash", args: { command } });
export const write = (file_path, content) => ({ name: "write_file", args: { file_path, content } });
export const read = (file_path) => ({ name: "read_file", args: { file_path } });
export const until = (condition) => vi.waitUntil(condition, { timeout: 30_000, interval: 5 });

/**
 * A replaying host that a test drives one step at a time. `turns` has each prompt's answers: a list of calls,
 * or a function of the request. After them the model repeats the last result.
 */
export async function askingHost(turns, { files = {}, settings = {}, guess = "", ...more } = {}) {
  const script = async (request) => {
    if (request.isSuggestion) return guess && `0.9 ${guess}`;
    const step = turns[request.prompt]?.[request.step];
    const calls = typeof step === "function" ? await step(request) : step;
    return calls ? { calls } : `Saw: ${request.toolResults.at(-1)}`;
  };
  const { host, params, requests, read } = await smallHost(script, files);
  Object.assign(host, more);
  host.tools.bash = {
    files: "view",
    async execute({ args }, context) {
      const text = context
        ? (await context.run({ script: args.command })).output
        : execFileSync("bash", ["-c", `(${args.command}) 2>&1; true`], { cwd: host.cwd });
      return { text: text.toString() };
    },
  };
  const [clock, events, ranLive] = [manualClock(), [], []];
  const forerun = new Forerun(host, {
    clock,
    settings: { approvalMode: "yolo", history: false, maxWasteShare: 10, ...settings },
    onEvent: (event) => events.push(event),
  });
  onTestFinished(() => forerun.close());
  let results = [];

  const agent = {
    ...{ host, forerun, clock, events, params, requests, ranLive, read },
    /** The steps of this prompt that the model was asked for, ahead or live. */
    stepsAsked: (prompt) =>
      requests.filter((each) => !each.isSuggestion && each.prompt === prompt).map(({ step }) => step),

    /** Gets the model's next answer, after a prompt or after the calls' results, and gives its calls. */
    async next(prompt?: string) {
      if (prompt) forerun.submit(prompt);
      params.history.push(...(prompt ? [host.messages.user(prompt)] : host.messages.toolResults(results)));
      results = [];
      let answer = await forerun.answer(params);
      if (!answer) {
        answer = await host.callModel(params);
        forerun.recordCall({ request: params, usage: answer.usage });
      }
      params.history.push(answer.message);
      return answer.message.calls;
    },
    ask: (call, more = {}) => forerun.asking({ conversation: params, call, results, ...more }),
    effect: (call) => forerun.effect(call)?.map(({ text }) => text),
    async yes(call) {
      let result = await forerun.retire(call);
      if (!result) {
        ranLive.push(call.args.command ?? call.name);
        result = await host.tools[call.name].execute(call);
      }
      results.push({ call, result });
      return result.text;
    },
    /** The user says yes to a command without its being run. */
    async approve(command) {
      const call = { id: "earlier", ...sh(command) };
      forerun.configure({ speculation: false });
      await forerun.asking({ conversation: params, call });
      await forerun.retire(call);
      forerun.configure({ speculation: true });
    },
    /** Lets time pass until the condition holds. */
    later: (condition) =>
      until(() => {
        clock.advance(100);
        return condition();
      }),
    no(call) {
      forerun.refused(call);
      results.push({ call, result: { text: "Refused.", isError: true } });
    },
    /** Resolves with the state in which the next speculation stops. */
    stopped: (count = 1) =>
      until(() => events.filter(({ type }) => type === "stopped")[count - 1]).then(({ state }) => state),
    /** Ends a first turn, and waits until the guess has been run ahead. */
    async speculate() {
      await agent.next("hello");
      forerun.turnEnded(params);
      return agent.stopped();
    },
  };
  return agent;
}
