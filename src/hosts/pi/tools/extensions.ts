import { basename, dirname, extname } from "node:path";
import {
  type Extension,
  type ExtensionAPI,
  ExtensionRunner,
  type ExtensionToolContext,
  type SourceInfo,
} from "@earendil-works/pi-coding-agent";
import type { Definition } from "./definition.ts";

/**
 * The other extensions' tools and hooks. pi's API for extensions shows neither, so they are read from pi's
 * `ExtensionRunner`. Where that cannot be had, no definition is known, and their tools stay boundaries.
 */
export class Extensions {
  readonly #runner: ExtensionRunner | undefined;
  /** Each intercepted definition, with a copy that still has its own `execute`. */
  readonly #originals = new Map<Definition, Definition>();

  constructor(pi: ExtensionAPI) {
    this.#runner = runnerBehind(pi);
  }

  /** A tool as its extension registered it. */
  definition(name: string): Definition | undefined {
    const registered = this.#runner?.getToolDefinition(name);
    return registered && (this.#originals.get(registered) ?? registered);
  }

  toolContext(id: string, signal: AbortSignal): ExtensionToolContext | undefined {
    return this.#runner?.createToolContext(id, signal);
  }

  /** pi keeps the first tool of a name, so an extension's cannot be overridden. Its `execute` is replaced. */
  intercept(name: string, wrap: (tool: Definition) => Definition["execute"]): void {
    const registered = this.#runner?.getToolDefinition(name);
    if (!registered || this.#originals.has(registered)) return;
    const original = Object.create(registered, { execute: { value: registered.execute } });
    if (Reflect.set(registered, "execute", wrap(original))) this.#originals.set(registered, original);
  }

  /** An extension may register the same object again in the next conversation. */
  restore(): void {
    for (const [registered, { execute }] of this.#originals) registered.execute = execute;
    this.#originals.clear();
  }

  /** Who may have done something from this hook, for the user. */
  hooking(event: "tool_call" | "tool_result"): string {
    const loaded: Extension[] = Reflect.get(Object(this.#runner), "extensions") ?? [];
    const names = loaded
      .filter(({ handlers, commands }) => handlers?.has(event) && !commands.has("forerun"))
      .flatMap(({ sourceInfo }) => (sourceInfo.source === "builtin" ? [] : extensionName(sourceInfo)));
    return [...new Set(names)].join(" or ") || "another extension";
  }
}

/** The name by which the user installed an extension: its package, folder or file. */
export function extensionName({ source, path, origin, baseDir }: SourceInfo): string {
  if (source.startsWith("npm:")) return source.slice("npm:".length).replace(/(?<=.)@.*/, "");
  if (origin === "package" && baseDir && source !== path) return basename(baseDir);
  return basename(path, extname(path)) === "index" ? basename(dirname(path)) : basename(path);
}

/** pi exports the runner's class and not its instance, which shows itself when asked for its commands. */
function runnerBehind(pi: ExtensionAPI): ExtensionRunner | undefined {
  const { prototype } = ExtensionRunner;
  const original = prototype.getRegisteredCommands;
  let runner: ExtensionRunner | undefined;
  prototype.getRegisteredCommands = function (this: ExtensionRunner) {
    runner = this;
    return original.call(this);
  };
  try {
    pi.getCommands();
  } finally {
    prototype.getRegisteredCommands = original;
  }
  return runner;
}
