import type { Terminal } from "./terminal.ts";

/** What stands beside a question once the work ahead has gone as far as it can. */
export const SETTLED = /the rest of the turn|Then live|Not run ahead|only after a yes/;

export const piQuestion = (tool: string): string => `Allow ${tool}?`;

/**
 * Says yes to a question about each of these tools, and gives the time from each yes to the next question or the
 * closing line. `weigh` is the user's time at a question; with `speculation` it begins when the work has settled.
 */
export async function sayYes(
  terminal: Terminal,
  {
    tools,
    closing,
    question = piQuestion,
  }: { tools: readonly string[]; closing: string; question?: (tool: string) => string | RegExp },
  { speculation, weigh }: { speculation: boolean; weigh: () => Promise<unknown> },
): Promise<number> {
  const [first = closing, ...later] = [...tools.map(question), closing];
  await terminal.waitFor(first);
  let waitMs = 0;
  for (const next of later) {
    if (speculation) await terminal.waitFor(SETTLED);
    await weigh();
    const yes = performance.now();
    terminal.press("enter");
    await terminal.waitFor(next);
    waitMs += performance.now() - yes;
  }
  return waitMs;
}
