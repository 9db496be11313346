import { resolve } from "node:path";
import { boundary } from "../base/boundary.ts";
import { nextTurn } from "../base/clock.ts";
import type {
  Command,
  CommandResult,
  HostTool,
  ToolCall,
  ToolContext,
  ToolKind,
  ToolResult,
} from "../base/host.ts";
import type { ProgramEnd } from "../base/process.ts";
import { because, type Reason } from "../base/reasons.ts";
import type { Recorder } from "../overlay/recorder.ts";
import { whyPatchReveals } from "../policy/patches.ts";
import { whySecret } from "../policy/secrets.ts";
import { whyGitWouldReveal, whyUnsafeInFolder } from "../policy/shell/in-folder.ts";
import { whyNotReadOnly } from "../policy/shell/read-only.ts";
import { isLikeBash, shellName } from "../policy/shell/shells.ts";
import { tellsTime } from "../policy/shell/waits.ts";
import { type CommandVerdict, judgeCommand } from "../policy/verdict.ts";
import type { Running } from "../sandbox/run.ts";
import type { Sandbox } from "../sandbox/sandbox.ts";
import { runDirect, withinDirectLimit } from "./direct.ts";
import type { Guard } from "./guard.ts";

type Script = Extract<Command, { script: string }>;

const NO_INDEX_WRITES = "export GIT_OPTIONAL_LOCKS=0; ";
/** A variable that a command prefix sets to a literal value. */
const ASSIGNMENT = /(\w+)=["']?([^\s"';]+)/g;

/** Runs the commands of one tool step: each in the sandbox, or on the real tree if it only reads. */
export class StepCommands {
  /** For commands whose reads could not be observed: each runs one again, and says whether it came out the same. */
  readonly rechecks: ((signal: AbortSignal) => Promise<boolean>)[] = [];
  /** The command that is in the sandbox now. */
  running: Running | undefined;
  /** Whether a command has been started in the sandbox at all. */
  started = false;
  /** The first failure. It is kept because a tool may turn it into an ordinary error result. */
  failure: unknown;
  /** Set if a command read a denied path or printed a secret of its own environment. It says which. */
  secret: string | undefined;
  /** The first path outside the project and the toolchain that a command read. */
  readOutside: string | undefined;
  /** Why the result may only be shown, if it came from a clone that cannot serve it. */
  trial: Reason | undefined;
  programs: readonly ProgramEnd[] | undefined;
  /** The time that the commands would not have taken live. */
  overheadMs = 0;
  /** The part of `overheadMs` that is only an estimate. */
  tracingMs = 0;
  exitCode: number | undefined;
  tellsTime = false;
  /** The user may yet refuse the call, so its commands count as hostile. */
  unapproved: boolean;
  readonly #call: ToolCall;
  readonly #guard: Guard;
  readonly #recorder: Recorder;
  readonly #signal: AbortSignal;

  constructor(
    { call, kind, unapproved }: { call: ToolCall; kind: ToolKind; unapproved?: boolean },
    guard: Guard,
    recorder: Recorder,
    signal: AbortSignal,
  ) {
    this.#call = call;
    this.unapproved = unapproved === true && kind === "shell";
    this.#guard = guard;
    this.#recorder = recorder;
    this.#signal = signal;
  }

  async run(given: Command, offered: Sandbox | undefined): Promise<CommandResult> {
    const sandbox = offered?.inPlace || this.unapproved || !this.#readsRealTree(given) ? offered : undefined;
    const command = { ...given, cwd: resolve(this.#guard.root, given.cwd ?? "") };
    const startedAt = performance.now();
    let liveMs = (): number => 0;
    try {
      const verdict = "script" in command && (await this.#judge(command, sandbox !== undefined));
      if (this.unapproved && (!sandbox?.confines || verdict === "network"))
        throw boundary("no-sandbox", "an unapproved command runs only in a sandbox that confines it");
      if (!sandbox || verdict === "network") {
        const since = performance.now();
        liveMs = () => performance.now() - since;
        return this.#screened(await this.#runDirect(command), command);
      }
      await nextTurn();
      const { held, readOutside, trial, programs, ...result } = await sandbox.run(command, {
        recorder: this.#recorder,
        denied: this.#guard.denied,
        signal: this.#signal,
        wantsTrial: () => this.unapproved,
        onStart: (running) => {
          this.running = running;
          this.started = true;
          liveMs = () => running.liveMs();
        },
      });
      this.secret ??= held;
      this.readOutside ??= readOutside;
      this.trial ??= trial && because(trial.code, trial.message);
      this.programs = programs;
      if (this.unapproved && !sandbox.confines)
        throw boundary("no-sandbox", "an unapproved command runs only in a sandbox that confines it");
      // The shell check has not read all of such a command, so only what it did can show it to be read-only.
      const unread = "argv" in command || command.prefix || shellName(command.shell) !== "bash";
      const { mode } = this.#guard;
      if (unread && mode !== "yolo" && this.#recorder.effects().changes.length > 0)
        throw boundary("needs-approval", `${this.#call.name} needs your approval`);
      return this.#screened(result, command);
    } catch (error) {
      this.failure ??= error;
      throw error;
    } finally {
      this.tracingMs += this.running?.tracingMs() ?? 0;
      this.running = undefined;
      this.overheadMs += performance.now() - startedAt - liveMs();
    }
  }

  /** A shell tool that starts its own process cannot be put in the sandbox, so it may only read the real tree. */
  async runUnmodified(tool: HostTool, context: ToolContext): Promise<ToolResult> {
    if (this.unapproved)
      throw boundary("no-sandbox", "an unapproved command runs only in a sandbox that confines it");
    const call = this.#call;
    const { command: script, is_background, run_in_background, ...others } = call.args;
    if (typeof script !== "string") throw boundary("blind-tool", `${call.name} has no command argument`);
    if (is_background || run_in_background) throw boundary("keeps-running", "would leave a process running");
    const folders = [others.directory, others.dir_path, others.cwd, others.workdir];
    await this.#judge({ script, cwd: folders.find((value) => typeof value === "string") }, false);
    const prefix = /\bgit\b/.test(script) ? NO_INDEX_WRITES : "";
    const prefixed = { ...call, args: { ...call.args, command: prefix + script } };
    const run = async (signal: AbortSignal): Promise<ToolResult> => {
      const result = await withinDirectLimit(
        (signal) => tool.execute(prefixed, { ...context, signal }),
        signal,
      );
      if (!prefix) return result;
      if (JSON.stringify(result.data)?.includes(prefix))
        throw boundary("blind-tool", `${call.name} cannot run git without writing the index`);
      return { ...result, text: result.text.replace(prefix, "") };
    };
    const result = await run(this.#signal);
    this.rechecks.push(async (signal) => {
      const again = await run(signal);
      return again.text === result.text && Boolean(again.isError) === Boolean(result.isError);
    });
    return result;
  }

  /**
   * Only what the check has read runs ahead: the script alone, in bash. The user's own shell and prefix
   * could do anything, so they take part only in the re-check, after the user has accepted.
   */
  async #runDirect(command: Command & { cwd: string }): Promise<CommandResult> {
    if ("argv" in command) throw boundary("no-sandbox", `no sandbox to run ${this.#call.name} in`);
    const shell = shellName(command.shell) === "bash" ? command.shell : undefined;
    const result = await runDirect({ ...command, shell, prefix: undefined }, this.#signal);
    this.rechecks.push(async (signal) => {
      const { exitCode, stdout, stderr } = await runDirect(command, signal);
      return exitCode === result.exitCode && stdout.equals(result.stdout) && stderr.equals(result.stderr);
    });
    return result;
  }

  #readsRealTree(command: Command): boolean {
    const isPlain = "script" in command && isLikeBash(command.shell);
    return isPlain && this.#recorder.overlay.entries.size === 0 && !whyNotReadOnly(command.script);
  }

  #screened(result: CommandResult, command: Command): CommandResult {
    const prefix = ("prefix" in command && command.prefix) || "";
    const assigned = [...prefix.matchAll(ASSIGNMENT)].map(([, name, value]) => [name, value]);
    const env = { ...command.env, ...Object.fromEntries(assigned) };
    this.exitCode = result.exitCode;
    const output = result.output.toString();
    this.secret ??= whySecret(output, env) ?? whyPatchReveals(output, this.#guard.root, this.#guard.denied);
    return { ...result, changed: this.#recorder.effects().changes.map(({ path }) => path) };
  }

  async #judge(command: Script, sandboxed: boolean): Promise<CommandVerdict["kind"]> {
    const { root, mode, denied, networkCommands } = this.#guard;
    const { entries } = this.#recorder.overlay;
    // The checks are slow the first time that they run, so each gets a turn of the event loop to itself.
    await nextTurn();
    const verdict = judgeCommand(command.script, {
      mode,
      sandboxed,
      written: entries.size > 0,
      networkCommands,
    });
    if (verdict.kind === "boundary") throw verdict.boundary;
    this.tellsTime ||= tellsTime(command.script);
    await nextTurn();
    const confined = verdict.kind === "sandbox" && mode === "yolo";
    if (!confined && !isLikeBash(command.shell))
      throw boundary("no-sandbox", `cannot judge a ${shellName(command.shell)} command`);
    const cwd = resolve(root, command.cwd ?? "");
    const place = { root, cwd, denied, env: command.env, changed: entries.keys(), signal: this.#signal };
    const why = await (confined ? whyGitWouldReveal : whyUnsafeInFolder)(command.script, {
      ...place,
      networkCommands,
    });
    if (why && !confined) throw boundary("no-sandbox", why);
    this.secret ??= why;
    return verdict.kind;
  }
}
