// Plays a project's turns, live or through forerun, and records what each leaves.

import { Boundary } from "../../src/base/boundary.ts";
import { acceptSpeculation, type Host, type MessageSummary, startSpeculation } from "../../src/index.ts";
import { Overlay } from "../../src/overlay/overlay.ts";
import { Recorder } from "../../src/overlay/recorder.ts";
import { deniedCheck } from "../../src/policy/denied.ts";
import { openSandbox } from "../../src/sandbox/sandbox.ts";
import { changedBetween, type Files, filesOf, GIT_STATE, type Outcome } from "./compare.ts";
import { COMMAND_MS, COMMIT, type Home, type Step } from "./home.ts";
import type { Project } from "./projects/project.ts";

interface Turn {
  /** `claimedMs` is what forerun says that a served command would have taken live. */
  steps: (Step & { claimedMs?: number })[];
  /** How many of the steps, from the first, came from forerun. */
  served: number;
  /** How many of the steps were served, or ran to their live exit code as a trial for an approval prompt. */
  shown: number;
  miss?: string;
  acceptMs?: number;
  /** The project's files when the speculation had ended and was not yet accepted. */
  beforeAccept?: Files;
}

type Driver = (home: Home, commands: string[]) => Promise<Turn>;

export async function play(home: Home, project: Project, drive: Driver) {
  await home.restore();
  const turns: (Turn & Outcome & { run: number })[] = [];
  for (const run of project.earlierRuns ? [project.earlierRuns + 1] : [1, 2]) {
    const edit = await home.run(project.edit);
    if (edit.exitCode !== 0) throw new Error(`its edit failed: ${edit.stderr}`);
    const before = filesOf(home.project);
    const turn = await drive(home, [...project.checks, COMMIT]);
    const files = filesOf(home.project);
    const git = await home.run(GIT_STATE);
    const following = await home.run(project.following ?? project.checks.join(" && "));
    turns.push({
      ...turn,
      run,
      files,
      git: git.stdout + git.stderr,
      following,
      rewritten: changedBetween(files, filesOf(home.project)),
      touchedEarly: changedBetween(before, turn.beforeAccept ?? before),
    });
  }
  return turns;
}

export const live: Driver = async (home, commands) => {
  const steps: Step[] = [];
  for (const command of commands) steps.push(await home.run(command));
  return { steps, served: 0, shown: 0 };
};

/** Lets the speculation end, accepts it, and runs live whatever was not served, as a host would. */
export const ahead: Driver = async (home, commands) => {
  const conversation = { model: "scripted", generationConfig: {}, history: [] };
  const options = { approvalMode: "yolo", pipeline: false } as const;
  const speculation = startSpeculation(
    scriptedHost(home, commands),
    conversation,
    "check and commit",
    options,
  );
  await speculation.settled;
  const { state } = speculation;
  const beforeAccept = filesOf(home.project);
  const began = performance.now();
  const accepted = await acceptSpeculation(speculation, { current: conversation });
  const acceptMs = performance.now() - began;
  const served = accepted.messages.flatMap((message) => message.step ?? []);
  const steps = [...served];
  let shown = served.length;
  const reason = accepted.reason ?? ("reason" in state ? state.reason : "no reason was given");
  const missed = commands[served.length]?.replace(COMMIT, "git commit");
  let miss = missed && `\`${missed}\`: ${reason}`;
  for (const command of commands.slice(served.length)) {
    const trial = await trialOf(home, command);
    const step = await home.run(command);
    steps.push(step);
    if (trial === step.exitCode) shown += 1;
    else if (trial !== reason) miss += `; its trial: ${trial}`;
  }
  return {
    steps,
    shown,
    served: served.length,
    miss: miss?.replaceAll(home.path, "~").replaceAll(home.env.TMPDIR ?? "/tmp", "$TMPDIR"),
    acceptMs,
    beforeAccept,
  };
};

/** The exit code that an approval prompt would show for a command, or why it would show none. */
async function trialOf({ project }: Home, script: string): Promise<number | string> {
  const status = await openSandbox();
  if (status.kind !== "ready") return status.reason;
  const overlay = new Overlay(project);
  try {
    const { exitCode } = await status.sandbox.run(
      { script },
      {
        recorder: new Recorder(overlay),
        denied: deniedCheck(project),
        signal: AbortSignal.timeout(COMMAND_MS),
        wantsTrial: () => true,
      },
    );
    return exitCode;
  } catch (error) {
    if (error instanceof Boundary) return error.message;
    throw error;
  } finally {
    await overlay.dispose();
  }
}

type Message = MessageSummary & { step?: Turn["steps"][number] };

/** Its model asks for the commands one at a time, and then says that it is done. */
export function scriptedHost(home: Pick<Home, "project">, commands: string[]): Host<Message> {
  return {
    cwd: home.project,
    async callModel({ history }) {
      const done = history.filter(({ role }) => role === "tool").length;
      const calls = commands
        .slice(done, done + 1)
        .map((command) => ({ id: `call-${done}`, name: "bash", args: { command } }));
      return { message: { role: "assistant", text: calls.length > 0 ? "" : "Done.", calls } };
    },
    messages: {
      user: (text) => ({ role: "user", text }),
      toolResults: (results) =>
        results.map(({ call, result }) => ({
          role: "tool",
          results: [{ id: call.id }],
          step: { ...(result.data as Step), claimedMs: result.ranMs },
        })),
      read: (message) => message,
      essence: ({ step, ...message }) => [message, { ...step, claimedMs: undefined }],
    },
    tools: {
      bash: {
        files: "view",
        async execute({ args }, { run }) {
          const command = String(args.command);
          const began = performance.now();
          const { exitCode, stdout, stderr, output } = await run({ script: command, timeoutMs: COMMAND_MS });
          const ms = performance.now() - began;
          const data: Step = { command, exitCode, stdout: `${stdout}`, stderr: `${stderr}`, ms };
          return { text: `${output}`, isError: exitCode !== 0, data };
        },
      },
    },
  };
}
