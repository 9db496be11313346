import type { ModelMessage, Tool, ToolExecutionOptions, ToolSet } from "ai";
import {
  Boundary,
  ForerunError,
  type HostTool,
  kindOfTool,
  type Project,
  type ToolCall,
  type ToolContext,
  type ToolKind,
  type ToolResult,
} from "../../index.ts";
import { type Outcome, originOf, type ToolOutput } from "./messages.ts";

export interface ToolDeclaration extends Omit<HostTool, "execute"> {
  /** The tool's entry in `toolsContext`, which middleware cannot see. If unset, using it is a boundary. */
  context?: unknown;
}

export type ExecuteOptions = ToolExecutionOptions<unknown>;

/** A tool's `execute`, shared by live and speculative calls. */
export class Runner {
  readonly tool: Tool;
  /** Whether `execute` returns a stream. A served call must take that form without running the tool. */
  streams: boolean;

  constructor(tool: Tool) {
    this.tool = tool;
    this.streams = Object.prototype.toString.call(tool.execute) === "[object AsyncGeneratorFunction]";
  }

  execute(input: unknown, options: ExecuteOptions): unknown {
    const returned: unknown = this.tool.execute?.(input, options);
    this.streams ||= isStream(returned);
    return returned;
  }
}

const KINDS: readonly ToolKind[] = ["read", "search", "lsp", "write", "shell", "pure", "boundary"];
const PROJECT = Symbol("project");

/** The view and the runner for a tool's `execute`, given its second argument. */
export function projectOf(options: object): Project {
  const project = (options as { [PROJECT]?: Project })[PROJECT];
  if (project) return project;
  throw new ForerunError(
    "invalid-argument",
    'projectOf takes the options of a tool that withForerun returned, declared with files: "view"',
  );
}

/**
 * Attaches what `projectOf` returns. A tool declared without `files: "view"` gets nothing, so that the
 * mistake shows on its first live call.
 */
export function withProject(
  options: ExecuteOptions,
  declared: ToolDeclaration | undefined,
  project: Project,
): ExecuteOptions {
  return declared && declared.files !== "view" ? options : Object.assign(options, { [PROJECT]: project });
}

export function checkDeclarations(
  tools: ToolSet,
  speculate: Readonly<Record<string, ToolDeclaration | boolean | undefined>>,
): Map<string, ToolDeclaration> {
  const declarations = new Map<string, ToolDeclaration>();
  for (const [name, given] of Object.entries(speculate)) {
    if (!given) continue;
    const declared = given === true ? {} : given;
    const fault = faultIn(declared, Object.hasOwn(tools, name) ? tools[name] : undefined);
    if (fault) throw new ForerunError("invalid-argument", `speculate.${name} ${fault}`);
    // A tool of unknown kind is taken for one that edits the files that it names, which is safe for a reader too.
    const known = kindOfTool(name);
    declarations.set(name, { ...declared, kind: declared.kind ?? (known === "boundary" ? "write" : known) });
  }
  return declarations;
}

function faultIn(declared: ToolDeclaration, tool: Tool | undefined): string | undefined {
  if (!tool?.execute) return "is not a tool with an execute function";
  if (typeof declared !== "object") return "must be true or an object";
  if (![undefined, "view", "paths"].includes(declared.files)) return 'must have files: "view" or "paths"';
  if (declared.kind && !KINDS.includes(declared.kind)) return `needs a kind, one of ${KINDS.join(", ")}`;
  return undefined;
}

/** The tool as a speculation runs it: `execute` alone, so that none of its callbacks fires. */
export function hostTool(name: string, runner: Runner, declared: ToolDeclaration | undefined): HostTool {
  const execute = (call: ToolCall, context: ToolContext): Promise<ToolResult> =>
    runAhead(runner, declared ?? {}, call, context);
  if (!declared) return { kind: "boundary", reason: `${name} is not set to run ahead`, execute };
  return { ...declared, execute };
}

async function runAhead(
  runner: Runner,
  declared: ToolDeclaration,
  call: ToolCall,
  { signal, view, run }: ToolContext,
): Promise<ToolResult> {
  const origin = originOf(call);
  if (origin?.obstacle) throw new Boundary(origin.obstacle);
  const messages = origin?.history.filter(({ role }) => role !== "system") as ModelMessage[];
  const options = { toolCallId: call.id ?? "", messages, abortSignal: signal, context: declared.context };
  let unknown: Boundary | undefined;
  for (const key of ["experimental_sandbox", ...("context" in declared ? [] : ["context"])]) {
    const get = (): never => {
      unknown = new Boundary(`${call.name} needs the live call's ${key}`);
      throw unknown;
    };
    Object.defineProperty(options, key, { get, enumerable: true });
  }

  const ending: Ending = { outputs: [] };
  try {
    const returned = runner.execute(
      structuredClone(call.args),
      withProject(options, declared, { view, run }),
    );
    for await (const output of isStream(returned) ? returned : [returned]) ending.outputs.push(output);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Boundary) throw error;
    ending.error = error;
  }
  if (unknown) throw unknown;
  return resultOf(runner.tool, call, ending);
}

export type Ending = Omit<Outcome, "forModel">;

/** A call's result, in the form in which the SDK will send it to the model. */
export async function resultOf(tool: Tool, call: ToolCall, ending: Ending): Promise<ToolResult> {
  const isError = "error" in ending;
  const output = ending.outputs.at(-1);
  const input = originOf(call)?.input;
  const forModel = (
    isError
      ? { type: "error-text", value: errorText(ending.error) }
      : ((await tool.toModelOutput?.({ toolCallId: call.id ?? "", input, output })) ?? plainOutput(output))
  ) as ToolOutput;
  // The SDK downloads or converts any other part before the model gets it.
  const isSentAsItIs =
    forModel.type !== "content" ||
    forModel.value.every(
      (part) => part.type === "text" || (part.type === "file" && part.data.type === "data"),
    );
  if (!isSentAsItIs) throw new Boundary(`the result of ${call.name} has a part that the SDK converts`);
  return { text: textOf(forModel), isError, data: { ...ending, forModel } satisfies Outcome };
}

export function isStream(value: unknown): value is AsyncIterable<unknown> {
  return Symbol.asyncIterator in Object(value);
}

function plainOutput(output: unknown): ToolOutput {
  if (typeof output === "string") return { type: "text", value: output };
  return { type: "json", value: JSON.parse(JSON.stringify(output) ?? "null") };
}

function errorText(error: unknown): string {
  if (error === undefined || error === null) return "unknown error";
  return typeof error === "string" || error instanceof Error ? String(error) : JSON.stringify(error);
}

function textOf(output: ToolOutput): string {
  if (output.type === "execution-denied") return output.reason ?? "";
  if (output.type === "content")
    return output.value.map((part) => ("text" in part ? part.text : "")).join("");
  return typeof output.value === "string" ? output.value : JSON.stringify(output.value);
}
