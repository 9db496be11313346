import { spawn } from "node:child_process";
import type { Survey } from "./survey.ts";

export interface Listing {
  /** The pieces of the output that end in a NUL. */
  items: string[];
  /** What came after the last one. */
  rest: string;
  succeeded: boolean;
}

/** Runs a program that lists names, within the survey's bounds. */
export async function listWith(
  program: string,
  args: readonly string[],
  { cwd, env, input = "" }: { cwd: string; env: NodeJS.ProcessEnv; input?: string },
  survey: Survey,
): Promise<Listing> {
  survey.signal.throwIfAborted();
  const child = spawn(program, args, { cwd, env, signal: survey.signal, stdio: ["pipe", "pipe", "ignore"] });
  const ended = new Promise<number | null | Error>((resolve) =>
    child.on("error", resolve).on("close", resolve),
  );
  // A program that fails early closes its input, and its status says so.
  child.stdin.on("error", () => {}).end(input);
  const items: string[] = [];
  let rest = "";
  try {
    for await (const chunk of child.stdout.setEncoding("utf8")) {
      const pieces = (rest + chunk).split("\0");
      rest = pieces.pop() ?? "";
      for (const piece of pieces) {
        items.push(piece);
        survey.refuseLength(items.length);
      }
      await survey.pause();
    }
    const end = await ended;
    if (end instanceof Error) throw end;
    if (end === null) throw new Error(`${program} was killed`);
    return { items, rest, succeeded: end === 0 };
  } finally {
    child.kill();
  }
}
