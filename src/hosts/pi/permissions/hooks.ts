import { realpathSync, statSync } from "node:fs";
import { dirname, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { contentText } from "@earendil-works/pi-ai";
import type { AgentToolResult } from "@earendil-works/pi-coding-agent";
import { isShellCommandReadOnlyAST, kindOfTool, type ToolCall, type Veto } from "../../../index.ts";
import { namedPaths } from "../paths.ts";
import type { Registry } from "../tools/registry.ts";

type PiResult = AgentToolResult<unknown>;

/** One live call, on its way through the other extensions' hooks. */
interface Passage {
  asked: ToolCall;
  /** Set when a dialog opens, before the user's answer can change the rules. */
  dialog?: { foreseen: Promise<boolean> };
  ran?: ToolCall;
  gave?: PiResult["content"];
}

/**
 * Other extensions' tool hooks do not run in a speculation, and pi does not list them. So this class learns
 * from live calls which tools, commands and paths they block, rewrite or ask about.
 */
export class Hooks {
  /** Tools that cannot run ahead any more, and why. */
  readonly tools = new Map<string, string>();
  /** True where a hook guards the path, false where a read has since passed. The nearest entry decides. */
  readonly #paths: Map<string, boolean>;
  readonly #commands = new Set<unknown>();
  readonly #passages = new Map<string, Passage>();
  readonly #cwd: string;
  readonly #registry: Registry;
  readonly #foresees: (call: ToolCall) => Promise<boolean>;
  /** pi runs the hooks of one call at a time, so a dialog belongs to the call that started last. */
  #atHooks: Passage | undefined;
  /** Whether a hook has asked a question that could not be known beforehand. */
  #surprised = Promise.resolve(false);
  /** Whether the last live read or search passed with no question. */
  #readsPass = false;

  /** `saved` is what `paths` gave in an earlier run of the conversation. */
  constructor(
    cwd: string,
    foresees: (call: ToolCall) => Promise<boolean>,
    saved: unknown,
    registry: Registry,
  ) {
    this.#registry = registry;
    this.#cwd = cwd;
    this.#foresees = foresees;
    this.#paths = new Map(Object.entries(Object(saved)).map(([path, guarded]) => [path, guarded === true]));
  }

  get paths(): Record<string, boolean> {
    return Object.fromEntries(this.#paths);
  }

  /** The id of the call that the hooks are judging, or have just blocked. */
  get waiting(): string | undefined {
    return this.#atHooks?.asked.id;
  }

  async veto(call: ToolCall): Promise<Veto | undefined> {
    const asks = (what: string): Veto => ({
      reason: `${this.#who("tool_call")} ${what}`,
      asks: true,
    });
    if (call.name === "bash" && this.#commands.has(call.args.command)) return asks("asks about this command");
    return isRead(call) && !this.#readsPass && (await this.#surprised)
      ? asks("may ask about reads")
      : undefined;
  }

  denies(path: string): string | undefined {
    let nearest = path;
    while (!this.#paths.has(nearest) && nearest !== dirname(nearest)) nearest = dirname(nearest);
    if (!this.#paths.get(nearest)) return undefined;
    return `${this.#who("tool_call")} guards ${relative(this.#cwd, nearest) || "."}`;
  }

  /** `asked` is undefined for a call whose arguments pi will refuse. */
  started(id: string, asked: ToolCall | undefined): void {
    this.#atHooks = asked && { asked };
    if (this.#atHooks) this.#passages.set(id, this.#atHooks);
  }

  dialogOpened(): void {
    const passage = this.#atHooks;
    if (!passage || passage.dialog) return;
    const foreseen = this.#foresees(passage.asked);
    const before = this.#surprised;
    passage.dialog = { foreseen };
    this.#surprised = foreseen.then((known) => !known || before);
    if (isRead(passage.asked)) this.#readsPass = false;
  }

  /** Runs a call that the hooks have let through. */
  async run(id: string, call: ToolCall, execute: () => Promise<PiResult>): Promise<PiResult> {
    const passage: Partial<Passage> = this.#passages.get(id) ?? {};
    this.#atHooks = undefined;
    passage.ran = call;
    if (isRead(call) && !passage.dialog) this.#readsPass = true;
    const result = await execute();
    // A tool that is written in JavaScript may give no content, which pi allows.
    passage.gave = result?.content?.map((part) => ({ ...part }));
    return result;
  }

  async ended(id: string, result: PiResult, aborted: boolean): Promise<void> {
    const passage = this.#passages.get(id);
    this.#passages.delete(id);
    this.#atHooks = undefined;
    if (!passage) return;
    const { asked, dialog, ran, gave } = passage;
    const stop = (does: string, hook: "tool_call" | "tool_result" = "tool_call"): void =>
      void this.tools.set(asked.name, `${this.#who(hook)} ${does} ${asked.name}`);
    // pi itself refuses the calls of an answer that was cut short.
    const blocked = !ran && !aborted && !/not executed|JSON/.test(contentText(result.content ?? []));
    // A call that changed during a dialog was edited by the user, which says nothing of the next one.
    if (ran && !dialog && !isDeepStrictEqual(asked.args, ran.args)) stop("rewrites calls of");
    else if (!aborted && gave?.every(({ type }) => type === "text")) {
      if (!isDeepStrictEqual(gave, result.content)) stop("rewrites results of", "tool_result");
    }

    if (!dialog && !blocked) {
      if (ran && asked.name === "read") this.#mark(asked, false);
    } else if (!(await (dialog?.foreseen ?? this.#foresees(asked)))) {
      // A block with no dialog is a rule of unknown reach, so the tool stops. A dialog decides one call.
      if (!dialog) stop("blocks calls of");
      if (asked.name === "bash") this.#commands.add(asked.args.command);
      // An answer about an edit, or about a command that changes things, says nothing of who may read the files.
      const refusesReading =
        !ran && asked.name === "bash" && isShellCommandReadOnlyAST(String(asked.args.command));
      if (!dialog || refusesReading || !["bash", "edit", "write"].includes(asked.name))
        this.#mark(asked, true);
    }
  }

  /** Who may have done something from this hook, for the user. */
  #who(event: "tool_call" | "tool_result"): string {
    return this.#registry.hooking(event).join(" or ") || "another extension";
  }

  #mark(call: ToolCall, guarded: boolean): void {
    for (const named of namedPaths(call, this.#cwd)) {
      const { path, isFile } = lookUp(named);
      // Of a command's words only files count: most are not paths, and `.` would guard the whole project.
      if (call.name === "bash" && !isFile) continue;
      for (const form of [named, path]) if (guarded || this.denies(form)) this.#paths.set(form, guarded);
    }
  }
}

function isRead({ name }: ToolCall): boolean {
  return ["read", "search"].includes(kindOfTool(name));
}

function lookUp(path: string): { path: string; isFile: boolean } {
  try {
    return { path: realpathSync.native(path), isFile: statSync(path).isFile() };
  } catch {
    return { path, isFile: false };
  }
}
