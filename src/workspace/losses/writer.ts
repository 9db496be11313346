import { basename, dirname } from "node:path";
import type { ToolCall } from "../../base/host.ts";
import { invocationsOf } from "../../policy/shell/invocations.ts";
import { BUILDS } from "./remade.ts";

/** Who changed a file, the least likely to have made it first: a file tool, a script's own text, a build, any program. */
export const WRITERS = ["tool", "hand", "build", "program"] as const;
export type Writer = (typeof WRITERS)[number];

/** Programs whose first operand names what they do: a script, a task or a subcommand. */
const RUNNERS =
  /^((ba|da|z)?sh|node|python[\d.]*|ruby|npm|npx|pnpm|yarn|bun|deno|go|dotnet|just|rake|uv|poetry)$/;
/** A script with one of these that names a file or its folder writes there itself, whatever it also builds. */
const WRITES_BY_HAND = /^(echo|printf|cat|cp|mv|sed|perl|patch|git|touch|truncate|dd)$/;

/** Tells, from a call's words, who wrote each of the files that it changed. */
export function writersIn({ args: { command } }: ToolCall): (path: string) => Writer {
  if (typeof command !== "string") return () => "tool";
  const programs = programsOf(command);
  const writesByHand = programs.some((words) => WRITES_BY_HAND.test(words));
  const other = programs.some((words) => BUILDS.test(words)) ? "build" : "program";
  return (path) => {
    const isNamed = command.includes(basename(path)) || command.includes(`${basename(dirname(path))}/`);
    return writesByHand && isNamed ? "hand" : other;
  };
}

/** The one that counts, of a file's several writers. */
export function chiefOf(writers: readonly (Writer | undefined)[]): Writer {
  return WRITERS.find((writer) => writers.includes(writer)) ?? "program";
}

/** The programs of a script but for the shell's own `test`, each with the script or task that it is told to run. */
function programsOf(script: string): string[] {
  return invocationsOf(script)
    .filter(({ program }) => program !== "test")
    .map(({ program, args }) => {
      const operands = args.map(({ text }) => text).filter((text) => /^(\w|\.\/|--test$)\S*$/.test(text));
      return RUNNERS.test(program)
        ? [program, ...operands.slice(0, operands[0] === "run" ? 2 : 1)].join(" ")
        : program;
    });
}
