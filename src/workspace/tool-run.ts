import { boundary } from "../base/boundary.ts";
import { untilAborted } from "../base/deadline.ts";
import { callSafely } from "../base/error.ts";
import { shortPath } from "../base/files/inside.ts";
import type { CallResult, HostTool, ToolCall, ToolContext, ToolResult } from "../base/host.ts";
import type { ProgramEnd } from "../base/process.ts";
import type { Overlay } from "../overlay/overlay.ts";
import { type Effects, Recorder } from "../overlay/recorder.ts";
import type { ReadFolders } from "../policy/read-folders.ts";
import { whySecret } from "../policy/secrets.ts";
import type { RunnableKind } from "../policy/verdict.ts";
import { StepCommands } from "./commands.ts";
import { Freshness } from "./freshness.ts";
import type { Guard } from "./guard.ts";
import { runWithRewrittenPaths } from "./unmodified/rewrite.ts";
import { OverlayView } from "./view/view.ts";

/** A call that the gate has allowed. */
export interface ToolRequest {
  /** The step's number, by which later requests name it. */
  step: number;
  call: ToolCall;
  kind: RunnableKind;
  /** The host's reason to hold the result, if it has one. */
  hold?: string;
  /** The user may yet refuse the call, so a command of it counts as hostile. */
  unapproved?: boolean;
  /** The network reads that the host's rules allow in this call, on top of the user's list. */
  networkCommands?: readonly string[];
  earlier?: readonly CallResult[];
  /** Stands in for the host's tool of that name. */
  tool?: HostTool;
}

export interface ToolOutcome {
  result: ToolResult;
  /** Why the result must not reach the model before the host executes the call. */
  held?: string;
  /** Why the result may only be shown. The step is held too, and the host will run the call live. */
  trial?: string;
  /** Whether a held step read a denied path or printed a secret, so that not even the screen may show content. */
  secret: boolean;
  /** How long the call would have taken live. */
  liveMs: number;
  /** Whether retiring runs the call again, as its check, and so saves none of that time. */
  runsAgain: boolean;
  /** Whether it changed any file. */
  changed: boolean;
  isCommand: boolean;
  /** Whether a command asked the time, so that its result belongs to its own trace alone. */
  tellsTime: boolean;
  /** That of the last command that a shell tool ran. */
  exitCode?: number;
  /** The programs that this command's shell started. Undefined where that is not known. */
  programs?: readonly ProgramEnd[];
}

export interface ToolSetting {
  guard: Guard;
  /** Reads a file of the real tree, through a cache. */
  readReal?(path: string): Promise<Buffer>;
  /** Where a read or a search may go outside the project. */
  readFolders?: ReadFolders;
}

/** One call of a host's tool on the overlay, and what that call observed and changed. */
export class ToolRun {
  readonly request: ToolRequest;
  readonly recorder: Recorder;
  readonly commands: StepCommands;
  /** Set once the call has finished. */
  finished: { call: ToolCall; effects: Effects; secret: boolean; freshness: Freshness } | undefined;
  readonly #tool: HostTool;
  readonly #setting: ToolSetting;
  readonly #stop = new AbortController();
  readonly #ended = Promise.withResolvers<void>();
  /** Undefined once the run has been dropped. */
  #undos: (() => void)[] | undefined = [];

  constructor(request: ToolRequest, tool: HostTool, overlay: Overlay, setting: ToolSetting) {
    this.request = request;
    this.recorder = new Recorder(overlay);
    const networkCommands = [...(setting.guard.networkCommands ?? []), ...(request.networkCommands ?? [])];
    const guard = { ...setting.guard, networkCommands };
    this.commands = new StepCommands(request, guard, this.recorder, this.#stop.signal);
    this.#tool = tool;
    this.#setting = setting;
  }

  get running(): boolean {
    return !this.finished && !this.#stop.signal.aborted;
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  /** False while starting the call again live would be quicker than waiting for it. */
  worthJoining(): boolean {
    const { running, started } = this.commands;
    // A command on the real tree never is: it would run a second time, as its check.
    return running?.worthJoining() ?? (started || this.request.kind !== "shell");
  }

  /** Rejects at a boundary, and at once when stopped. */
  async perform(): Promise<ToolOutcome> {
    // A tool that outlives its speculation may make the scratch folder again.
    const executing = this.#execute().finally(() => this.recorder.overlay.scratch.removeAgain());
    try {
      const { result, liveMs } = await untilAborted(executing, this.#stop.signal);
      const { commands, request } = this;
      const secret = request.hold ?? commands.secret ?? whySecret(result.text, process.env);
      const outside = commands.readOutside && shortPath(this.#setting.guard.root, commands.readOutside);
      const trial = commands.trial && `only a trial (${commands.trial.reason})`;
      const isCommand = request.kind === "shell";
      const effects = this.recorder.effects();
      const freshness = new Freshness(effects.observations);
      this.finished = { call: request.call, effects, secret: secret !== undefined, freshness };
      return {
        result,
        trial: commands.trial?.reason,
        held: trial ?? secret ?? (outside && `it reads ${outside}`),
        secret: this.finished.secret,
        liveMs: trial ? 0 : liveMs,
        changed: effects.changes.length > 0,
        runsAgain: commands.rechecks.length > 0,
        isCommand,
        tellsTime: commands.tellsTime,
        exitCode: isCommand ? commands.exitCode : undefined,
        programs: isCommand ? commands.programs : undefined,
      };
    } finally {
      this.stop();
      this.#ended.resolve();
    }
  }

  stop(reason?: unknown): void {
    if (!this.finished) this.#stop.abort(reason);
  }

  /** The result will never be used, so what the tool left outside the overlay is undone. */
  drop(): void {
    this.stop();
    const undos = this.#undos ?? [];
    this.#undos = undefined;
    for (const undo of undos) callSafely("onDiscard", undo);
  }

  async #execute(): Promise<{ result: ToolResult; liveMs: number }> {
    const { recorder, commands } = this;
    const { call, kind, earlier } = this.request;
    const { guard, readReal, readFolders } = this.#setting;
    const tool = this.#tool;
    const { signal } = this.#stop;
    if (kind === "lsp" && recorder.overlay.entries.size > 0)
      throw boundary("blind-tool", `${call.name} cannot see the edits`);

    const runsCommands = tool.files === "view" && (kind === "shell" || kind === "search");
    const status = runsCommands ? await guard.sandbox() : undefined;
    const ready = status?.kind === "ready" ? status.sandbox : undefined;
    const sandbox = ready?.inPlace || kind === "shell" ? ready : undefined;
    const view = new OverlayView(recorder, {
      denied: guard.denied,
      writable: kind === "write",
      signal,
      readReal,
      readFolders: kind === "read" || kind === "search" ? readFolders : undefined,
    });
    const context: ToolContext = {
      signal,
      view,
      earlier,
      sandboxed: sandbox !== undefined,
      onDiscard: (undo) => void (this.#undos ? this.#undos.push(undo) : callSafely("onDiscard", undo)),
      run(command) {
        if (runsCommands) return commands.run(command, sandbox);
        commands.failure ??= boundary("blind-tool", `${call.name} may not run commands`);
        return Promise.reject(commands.failure);
      },
    };
    const execute = (): Promise<ToolResult> => {
      if (tool.files === "view" || kind === "pure") return tool.execute(call, context);
      if (kind === "shell") return commands.runUnmodified(tool, context);
      return runWithRewrittenPaths(tool, kind, call, context, { recorder, denied: guard.denied });
    };
    const rethrowSwallowed = (): void => {
      const failure = view.boundary ?? commands.failure;
      if (failure) throw failure;
    };

    signal.throwIfAborted();
    const startedAt = performance.now();
    const result = await execute().finally(rethrowSwallowed);
    const liveMs = Math.max(0, performance.now() - startedAt - commands.overheadMs);
    // A command is watched by the sandbox, or run again on accept.
    const touched = kind === "shell" ? undefined : await recorder.firstTouched();
    if (touched)
      throw boundary("changed", `${shortPath(guard.root, touched)} changed while ${call.name} ran`);
    return { result, liveMs };
  }
}
