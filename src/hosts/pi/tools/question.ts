import { isDeepStrictEqual } from "node:util";
import * as v from "valibot";
import type { ToolCall } from "../../../base/host.ts";
import type { Assumed } from "../../../conversation/question.ts";
import { likeliestOption } from "../../kit/likeliest-option.ts";
import type { Definition } from "./registry.ts";

const Options = v.array(v.object({ label: v.string() }));

/** pi has no question tool of its own. This is its example extension's, by its name and its parameters. */
export function isExampleQuestion({ name, parameters }: Definition): boolean {
  return (
    name === "question" &&
    isDeepStrictEqual(Object.keys(Object(parameters).properties ?? {}), ["question", "options"])
  );
}

/** What that tool answers if the likeliest option is chosen. */
export function assumedAnswer({ args }: ToolCall): Assumed | undefined {
  const options = v.is(Options, args.options) ? args.options : [];
  const option = likeliestOption(options);
  if (!option) return undefined;
  return {
    label: option.label,
    result: { text: `User selected: ${options.indexOf(option) + 1}. ${option.label}` },
  };
}
