import { settledStatus } from "../../src/cli/demo/stage.ts";
import { type PiOptions, startPi } from "./pi.ts";

/** A conversation in which the test chooses each turn's steps, live or run ahead. */
export async function startConversation(options: Partial<PiOptions>) {
  const turns: Record<string, unknown[]> = {};
  let count = 0;
  let next: { after: string; guess: string } | undefined;
  const pi = await startPi({
    columns: 160,
    ...options,
    settings: {
      defaultTools: ["read", "edit", "bash", "grep"],
      forerun: { maxWasteShare: 10 },
      ...options.settings,
    },
    script(request) {
      if (request.isSuggestion) return request.prompt === next?.after ? `0.9 ${next.guess}` : "";
      const step = turns[request.prompt]?.[request.step] ?? `That was ${request.prompt}.`;
      return typeof step === "function" ? step(request) : step;
    },
  });
  async function say(prompt: string, steps: unknown[], meanwhile?: () => Promise<void>) {
    turns[prompt] = steps;
    pi.submit(prompt);
    await meanwhile?.();
    await pi.ended(`That was ${prompt}.`);
  }
  return Object.assign(pi, {
    live: (steps: unknown[], meanwhile?: () => Promise<void>) => say(`turn ${++count}`, steps, meanwhile),
    /** Lifts any pause, and drops the work. */
    async forgive() {
      pi.terminal.paste("/forerun on");
      pi.terminal.press("enter");
      await pi.terminal.waitUntil(() => !settledStatus(pi.terminal), "the work to be dropped");
    },
    /** Has these steps run ahead. Gives their prompt and the status line at which they stopped. */
    async ahead(...steps: unknown[]) {
      next = { after: `turn ${++count}`, guess: `fix bug ${count}` };
      turns[next.guess] = steps;
      await say(next.after, []);
      await pi.waitForSuggestion(next.guess);
      await pi.terminal.waitUntil(() => settledStatus(pi.terminal), "the speculation to stop");
      return { prompt: next.guess, status: settledStatus(pi.terminal) };
    },
  });
}
