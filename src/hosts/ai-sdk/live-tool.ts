import type { ToolCall, ToolResult } from "../../index.ts";
import { callOf, outcomeOf } from "./messages.ts";
import { type Ending, type ExecuteOptions, isStream, type Runner } from "./tools.ts";

export interface LiveCalls {
  /** Resolves to the recorded result, if any. Returns no promise if the turn is not being replayed. */
  retire(call: ToolCall, options: ExecuteOptions): Promise<ToolResult | undefined> | undefined;
  equip(options: ExecuteOptions): ExecuteOptions;
  ended(call: ToolCall, ending: Ending): void;
}

/** The `execute` that the program's own loop calls. It gives the recorded result, or else runs the tool. */
export function liveExecute(name: string, tool: Runner, calls: LiveCalls): Runner["execute"] {
  return (input, options) => {
    const call = callOf(options.toolCallId, name, input);
    const run = (): unknown => tool.execute(input, calls.equip(options));
    const retiring = calls.retire(call, options);
    const source = retiring ? replayed(retiring, run, options.abortSignal) : started(run);
    const outputs = watched(source, (ending) => calls.ended(call, ending));
    return tool.streams ? outputs : lastOf(outputs);
  };
}

type Outputs = AsyncIterable<unknown> | unknown[];

function started(run: () => unknown): Outputs {
  try {
    const returned = run();
    return isStream(returned) ? returned : [returned];
  } catch (error) {
    return [Promise.reject(error)];
  }
}

async function* replayed(
  retiring: Promise<ToolResult | undefined>,
  run: () => unknown,
  signal: AbortSignal | undefined,
): AsyncGenerator<unknown> {
  const result = await retiring;
  const outcome = result && outcomeOf(result);
  if (!outcome) signal?.throwIfAborted();
  yield* outcome?.outputs ?? started(run);
  if (outcome && "error" in outcome) throw outcome.error;
}

async function* watched(source: Outputs, ended: (ending: Ending) => void): AsyncGenerator<unknown> {
  let outputs: unknown[] = [];
  try {
    for await (const output of source) {
      outputs = [output];
      yield output;
    }
  } catch (error) {
    ended({ outputs, error });
    throw error;
  }
  ended({ outputs });
}

async function lastOf(outputs: AsyncIterable<unknown>): Promise<unknown> {
  let last: unknown;
  for await (last of outputs);
  return last;
}
