import { basename, resolve } from "node:path";
import { setImmediate } from "node:timers/promises";
import { Boundary } from "../base/boundary.ts";
import type { Command, CommandResult, HostTool, ToolCall, ToolContext, ToolResult } from "../base/host.ts";
import type { ToolOutcome, ToolStep } from "../engine/step.ts";
import { whyGitWouldReveal, whyUnsafeInFolder } from "../policy/shell/in-folder.ts";
import { judgeCommand, NO_SANDBOX } from "../policy/verdict.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { runDirect } from "./direct.ts";
import type { Guard } from "./guard.ts";
import type { Recorder } from "./view/recorder.ts";

const NO_INDEX_WRITES = "export GIT_OPTIONAL_LOCKS=0; ";

/** Runs the commands of one tool step, each where the gate allows. */
export class StepCommands {
  readonly rechecks: ToolOutcome["rechecks"][number][] = [];
  /** The first failure. It is kept because a tool may turn it into an ordinary error result. */
  failure: unknown;
  held: string | undefined;
  readonly #guard: Guard;
  readonly #sandbox: Sandbox | undefined;
  readonly #recorder: Recorder;
  readonly #step: ToolStep;
  readonly #signal: AbortSignal;

  constructor(
    guard: Guard,
    sandbox: Sandbox | undefined,
    recorder: Recorder,
    step: ToolStep,
    signal: AbortSignal,
  ) {
    this.#guard = guard;
    this.#sandbox = sandbox;
    this.#recorder = recorder;
    this.#step = step;
    this.#signal = signal;
  }

  run(command: Command): Promise<CommandResult> {
    return this.#run(command).catch((error: unknown) => {
      this.failure ??= error;
      throw error;
    });
  }

  /** A shell tool that starts its own process cannot be put in the sandbox, so it may only read the real tree. */
  async runUnmodified(tool: HostTool, call: ToolCall, context: ToolContext): Promise<ToolResult> {
    const {
      command: script,
      is_background,
      run_in_background,
      directory,
      dir_path,
      cwd,
      workdir,
    } = call.args;
    if (typeof script !== "string") throw new Boundary(`${call.name} has no command argument`);
    if (is_background || run_in_background) throw new Boundary("would leave a process running");
    const folder = [directory, dir_path, cwd, workdir].find((value) => typeof value === "string");
    await this.#judge({ script, cwd: folder }, false);
    const prefix = /\bgit\b/.test(script) ? NO_INDEX_WRITES : "";
    const run = async (signal: AbortSignal): Promise<ToolResult> => {
      const result = await tool.execute(
        { ...call, args: { ...call.args, command: prefix + script } },
        { ...context, signal },
      );
      if (prefix && JSON.stringify(result.data)?.includes(prefix)) {
        throw new Boundary(`${call.name} cannot run git without writing the index`);
      }
      return prefix ? { ...result, text: result.text.replace(prefix, "") } : result;
    };
    const result = await run(this.#signal);
    this.rechecks.push(async (signal) => (await run(signal)).text === result.text);
    return result;
  }

  async #run(command: Command): Promise<CommandResult> {
    const cwd = resolve(this.#guard.root, command.cwd ?? "");
    if ("script" in command && (await this.#judge(command, this.#sandbox !== undefined)) === "direct") {
      const result = await runDirect({ ...command, cwd }, this.#signal);
      this.rechecks.push(async (signal) => {
        const again = await runDirect({ ...command, cwd }, signal);
        return (
          again.exitCode === result.exitCode &&
          again.stdout.equals(result.stdout) &&
          again.stderr.equals(result.stderr)
        );
      });
      return result;
    }
    if (!this.#sandbox) throw new Boundary(`${NO_SANDBOX} to run ${this.#step.call.name} in`);
    await setImmediate();
    const startedAt = performance.now();
    let liveMs = (): number => 0;
    const { held, ...result } = await this.#sandbox.run(
      { ...command, cwd },
      {
        recorder: this.#recorder,
        denied: this.#guard.denied,
        signal: this.#signal,
        onStart: (running) => {
          this.#step.worthJoining = () => running.worthJoining();
          this.#step.output = () => running.output();
          liveMs = () => running.liveMs();
        },
      },
    );
    this.held ??= held;
    this.#step.worthJoining = () => true;
    this.#step.overheadMs += performance.now() - startedAt - liveMs();
    // An argument list does not pass the shell check, so only what it did can show it to be read-only.
    if ("argv" in command && this.#guard.mode !== "yolo" && this.#recorder.effects().changes.length > 0) {
      throw new Boundary(`${this.#step.call.name} needs approval in ${this.#guard.mode} mode`);
    }
    return result;
  }

  async #judge(
    command: Extract<Command, { script: string }>,
    sandboxed: boolean,
  ): Promise<"sandbox" | "direct"> {
    const { root, mode, denied } = this.#guard;
    const written = this.#recorder.overlay.entries.size > 0;
    const verdict = judgeCommand(command.script, { mode, sandboxed, written });
    if (verdict.kind === "boundary") throw new Boundary(verdict.reason);
    const confined = sandboxed && mode === "yolo";
    // The check reads bash. Even dash differs: to it `ls &>/dev/null rm x` is two commands.
    const shell = basename(command.shell ?? "bash", ".exe");
    if (!confined && shell !== "bash") throw new Boundary(`cannot judge a ${shell} command`);
    const place = {
      root,
      cwd: resolve(root, command.cwd ?? ""),
      denied,
      env: command.env,
      changed: this.#recorder.overlay.entries.keys(),
      signal: this.#signal,
    };
    const unsafe = await (confined ? whyGitWouldReveal : whyUnsafeInFolder)(command.script, place);
    if (unsafe && !confined) throw new Boundary(unsafe);
    this.held ??= unsafe;
    return verdict.kind;
  }
}
