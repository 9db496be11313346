import { basename, dirname, extname } from "node:path";
import { type ToolCall as PiToolCall, validateToolArguments } from "@earendil-works/pi-ai";
import {
  AgentSession,
  type Extension,
  type ExtensionAPI,
  type ExtensionToolContext,
  type SourceInfo,
  type ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import type { ToolCall } from "../../../base/host.ts";

/** One of pi's tools, its parameter and detail types forgotten. */
export type Definition = Omit<ToolDefinition, "renderCall" | "renderResult">;

/** The tools and hooks that pi has loaded. Its API for extensions shows neither, so they are read from its session. */
export class Registry {
  readonly #session: AgentSession;
  /** Each intercepted definition, with a copy that still has its own `execute`. */
  readonly #originals = new Map<Definition, Definition>();

  constructor(pi: ExtensionAPI) {
    this.#session = sessionBehind(pi);
  }

  /** A tool as pi or its extension made it. */
  definition(name: string): Definition | undefined {
    const registered = this.#session.getToolDefinition(name);
    return registered && (this.#originals.get(registered) ?? registered);
  }

  /** A call with its arguments as pi will hand them to the tool. Undefined if pi will refuse them. */
  validated(call: PiToolCall): ToolCall | undefined {
    const tool = this.definition(call.name);
    try {
      const prepared = tool?.prepareArguments?.(structuredClone(call.arguments)) ?? call.arguments;
      const given = prepared as PiToolCall["arguments"];
      const args = tool ? validateToolArguments(tool, { ...call, arguments: given }) : given;
      return { id: call.id, name: call.name, args };
    } catch {
      return undefined;
    }
  }

  toolContext(id: string, signal: AbortSignal): ExtensionToolContext {
    return this.#session.extensionRunner.createToolContext(id, signal);
  }

  /** pi has no event between a call's last hook and its execution, so the tool's `execute` is wrapped in place. */
  intercept(name: string, wrap: (tool: Definition) => Definition["execute"]): void {
    const registered = this.#session.getToolDefinition(name);
    if (!registered || this.#originals.has(registered)) return;
    const execute = registered.execute;
    const original = Object.create(registered, { execute: { value: execute.bind(registered) } });
    if (Reflect.set(registered, "execute", wrap(original))) this.#originals.set(registered, original);
  }

  /** An extension may register the same object again in the next conversation. */
  restore(): void {
    for (const [registered, { execute }] of this.#originals) registered.execute = execute;
    this.#originals.clear();
  }

  /** The names of the other extensions that have this hook. */
  hooking(event: "tool_call" | "tool_result"): string[] {
    const loaded: Extension[] = Reflect.get(this.#session.extensionRunner, "extensions");
    const names = loaded
      .filter(({ handlers, sourceInfo }) => handlers.has(event) && sourceInfo.source !== "builtin")
      .map(({ sourceInfo }) => extensionName(sourceInfo));
    return [...new Set(names)];
  }
}

/** The name by which the user installed an extension: its package, folder or file. */
export function extensionName({ source, path, origin, baseDir }: SourceInfo): string {
  if (source === "builtin") return "pi";
  if (source.startsWith("npm:")) return source.slice("npm:".length).replace(/(?<=.)@.*/, "");
  if (origin === "package" && baseDir && source !== path) return basename(baseDir);
  return basename(path, extname(path)) === "index" ? basename(dirname(path)) : basename(path);
}

/** pi exports the session's class and not its instance, which shows itself when asked for its tools. */
function sessionBehind(pi: ExtensionAPI): AgentSession {
  const { prototype } = AgentSession;
  const original = prototype.getAllTools;
  let session: AgentSession | undefined;
  prototype.getAllTools = function (this: AgentSession) {
    session = this;
    return original.call(this);
  };
  try {
    pi.getAllTools();
  } finally {
    prototype.getAllTools = original;
  }
  if (!session) throw new Error("this version of pi does not show its tools");
  return session;
}
