import { piecesOf } from "../../../base/files/slices.ts";
import { runProcess } from "../../../base/process.ts";
import type { Survey } from "./survey.ts";

export interface Listing {
  /** The pieces of the output that end in a NUL. */
  items: string[];
  /** The output after the last NUL. */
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
  let count = 0;
  const onOutput = (_: unknown, bytes: Buffer): void => {
    for (let at = bytes.indexOf(0); at >= 0; at = bytes.indexOf(0, at + 1)) survey.refuseLength(++count);
  };
  const options = { cwd, env, input, onOutput, signal: survey.signal };
  const { stdout, exitCode, killed } = await runProcess([program, ...args], options);
  if (killed) throw new Error(`${program} was killed`);
  const items: string[] = [];
  for await (const piece of piecesOf(stdout, "\0")) items.push(piece);
  return { rest: items.pop() ?? "", items, succeeded: exitCode === 0 };
}
