import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { Boundary } from "../../../base/boundary.ts";
import type { HostTool, ToolCall, ToolContext, Veto } from "../../../base/host.ts";
import { sameWork } from "../../../engine/match.ts";
import { isWebTool } from "../../../policy/verdict.ts";
import { SearchOrder } from "../../kit/search-order.ts";
import { boundaryTool } from "../../kit/tools.ts";
import type { Caller, Execute, Outcome, ServerApi, ShellStart } from "../api.ts";
import type { HostSettings } from "../link.ts";
import type { Effect, Interceptor } from "../permissions/interceptor.ts";
import { allowsByName, isExternal, resourceOf } from "../permissions/rules.ts";
import type { SessionInfo } from "../session-info.ts";
import { editTool, writeTool } from "./edit.ts";
import { patchTool } from "./patch.ts";
import { readTool } from "./read.ts";
import { filesIn, globTool, grepTool } from "./search.ts";
import { runCommand, SHELL_ARGUMENTS } from "./shell.ts";
import { todoTool } from "./todo.ts";
import { type AheadContext, absoluteOf, argumentsOf, type PredictedTool, textOf } from "./tool.ts";

export const PREDICTED = new Map<string, PredictedTool>([
  ["read", readTool],
  ["glob", globTool],
  ["grep", grepTool],
  ["edit", editTool],
  ["write", writeTool],
  ["patch", patchTool],
]);

/** No list of the user's makes these safe: they run other tools, or wait for the user. */
const NEVER_AHEAD = new Map([
  ["subagent", "a sub-agent starts work of its own"],
  ["execute", "execute runs code that calls other tools"],
  ["question", "question needs your answer"],
]);

const SUBJECTS = new Map([
  ["glob", "pattern"],
  ["grep", "pattern"],
  ["shell", "command"],
  ["webfetch", "url"],
  ["websearch", "query"],
]);

export interface AheadOptions {
  location: ServerApi["location"];
  interceptor: Interceptor;
  info: SessionInfo;
  /** OpenCode's own tools that forerun has wrapped. Empty if the plugin API lacks something for that. */
  real: ReadonlyMap<string, Execute>;
  host(): HostSettings;
}

/** OpenCode's tools as forerun runs them ahead, and OpenCode's verdict on each call. */
export class AheadTools {
  readonly #options: AheadOptions;
  readonly #starts = new WeakMap<ToolCall, ShellStart>();
  /** Since the last turn ended, when all work is dropped. */
  #commands: ToolCall[] = [];
  readonly #order = new SearchOrder(filesIn);
  #hasSearchedWeb = false;

  constructor(options: AheadOptions) {
    this.#options = options;
  }

  get offered(): Record<string, HostTool> {
    const { info, real } = this.#options;
    if (real.size === 0) {
      const lacking = boundaryTool("this OpenCode does not let forerun run tools ahead");
      return Object.fromEntries(["shell", ...PREDICTED.keys()].map((name) => [name, lacking]));
    }
    const tools = info.tools.map(({ id, execute }) => [id, this.#hostTool(id, execute)]);
    const stops = [...NEVER_AHEAD].map(([name, reason]) => [name, boundaryTool(reason)]);
    return Object.fromEntries([...tools, ...stops]);
  }

  async veto(call: ToolCall): Promise<Veto | undefined> {
    const effect = await this.#effectOf(call);
    if (effect === "deny") return { reason: `OpenCode would refuse this ${call.name} call just now` };
    if (effect === "ask") return { reason: `OpenCode will ask about this ${call.name} call`, asks: true };
    return undefined;
  }

  async allowsByName(call: ToolCall): Promise<boolean> {
    // Until a search has run, OpenCode's tool may open a dialog to choose the search provider.
    if (call.name === "websearch" && !this.#hasSearchedWeb) return false;
    const resource = subjectOf(call);
    const { info, interceptor } = this.#options;
    return (
      allowsByName(info.rules, call.name, resource) &&
      (await interceptor.verdict(this.#caller, call.name, [resource])) === "allow"
    );
  }

  /** OpenCode has run a call itself, and it has succeeded. */
  succeeded({ name }: ToolCall): void {
    this.#hasSearchedWeb ||= name === "websearch";
  }

  hasRun(command: ToolCall): boolean {
    return this.#commands.some((each) => sameWork(each, command));
  }

  putInPredictedOrder({ name }: ToolCall, outcome: Outcome): void {
    const text = PREDICTED.get(name)?.kind === "search" && this.#order.arranged(textOf(outcome));
    if (text) outcome.content = [{ type: "text", text }];
  }

  turnEnded(): void {
    this.#commands = [];
    this.#order.clear();
  }

  get #caller(): Omit<Caller, "id"> {
    const { sessionID, agent } = this.#options.info;
    return { sessionID, agent, messageID: "msg_forerun" };
  }

  async #effectOf(call: ToolCall): Promise<Effect> {
    const { interceptor, real } = this.#options;
    if (call.name !== "shell") return this.#effectOfTool(call);
    if (argumentsOf(call, SHELL_ARGUMENTS).background)
      throw new Boundary("a background command outlives its call");
    const shell = real.get("shell");
    const foreseen = shell && (await interceptor.foresee(shell, call.args, this.#caller));
    if (!foreseen) throw new Boundary("forerun cannot see how OpenCode starts commands");
    this.#starts.set(call, foreseen.start);
    return foreseen.effect;
  }

  async #effectOfTool(call: ToolCall): Promise<Effect> {
    const { interceptor, location } = this.#options;
    const { directory } = location;
    const tool = PREDICTED.get(call.name);
    const files = tool?.paths?.(call).map((path) => absoluteOf(directory, path));
    const resources = files?.map((path) => (isExternal(location, path) ? path : resourceOf(directory, path)));
    const effect = await interceptor.verdict(
      this.#caller,
      tool?.action ?? call.name,
      resources ?? [subjectOf(call)],
    );
    const places = files ?? (tool ? [absoluteOf(directory, String(call.args.path ?? "."))] : []);
    const folders = places.filter((path) => isExternal(location, path)).map(externalResource);
    if (folders.length === 0 || effect === "deny") return effect;
    const outside = await interceptor.verdict(this.#caller, "external_directory", folders);
    return outside === "allow" ? effect : outside;
  }

  #hostTool(name: string, real: Execute): HostTool {
    if (name === "todowrite") return todoTool;
    const predicted = PREDICTED.get(name);
    if (predicted) return this.#predicted(predicted);
    return name === "shell" ? this.#shell() : this.#listed(name, real);
  }

  #predicted(tool: PredictedTool): HostTool {
    const execute: HostTool["execute"] = async (call, context) => {
      const text = await tool.predict(call, this.#contextOf(context));
      if (tool.kind === "search") this.#order.predicted(text);
      return { text, provisional: true };
    };
    return { kind: tool.kind, files: "view", execute };
  }

  #shell(): HostTool {
    const execute: HostTool["execute"] = async (call, context) => {
      const start = this.#starts.get(call);
      if (!start) throw new Boundary("OpenCode did not say how it starts commands");
      this.#commands.push(call);
      return runCommand(start, this.#contextOf(context));
    };
    return { kind: "shell", files: "view", execute };
  }

  /** A boundary, until the user lists it in `safeTools`. */
  #listed(name: string, real: Execute): HostTool {
    const execute: HostTool["execute"] = async ({ args }, { signal }) => {
      const outcome = await this.#options.interceptor.unasked(real, args, this.#caller, signal);
      if (!outcome) throw new Boundary(`${name} needs permission, or failed`);
      return { text: textOf(outcome) };
    };
    const why = isWebTool(name) ? "uses the network" : "is not in safeTools or fixedAnswers";
    return { kind: "boundary", reason: `${name} ${why}`, execute };
  }

  #contextOf(context: ToolContext): AheadContext {
    return { ...context, directory: this.#options.location.directory, host: this.#options.host() };
  }
}

/** What a tool that names no file asks permission for. */
function subjectOf({ name, args }: ToolCall): string {
  const key = SUBJECTS.get(name);
  return key ? String(args[key]) : "*";
}

function externalResource(path: string): string {
  return join(statSync(path, { throwIfNoEntry: false })?.isDirectory() ? path : dirname(path), "*");
}
