// Plays a case in a host, as its user would. The suite and the runner of case files both use it.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, inject, onTestFinished, vi } from "vitest";
import { type Reply, type Script, textOf } from "../../src/cli/demo/scripted-model.ts";
import { KEY_REPEAT_MS } from "../../src/hosts/kit/keys.ts";
import { openClone } from "../../src/sandbox/clone/open.ts";
import { LIMITS } from "../../src/sandbox/limits.ts";
import { type Seat, type SeatOptions, seatAtAiSdk, seatAtClaude, seatAtOpenCode, seatAtPi } from "./seats.ts";
import { scriptTurns } from "./turns.ts";

/** Every case starts in a git project with `a.txt` and `conf.txt` committed. Scripts run in the project. */
interface Case extends Pick<SeatOptions, "setup" | "env"> {
  name: string;
  /** The value of FORERUN_SANDBOX. */
  sandbox?: string;
  /** What the user does once the work ahead has stopped. */
  meanwhile?: string;
  /** Text that must not reach the model without the user's Tab or yes. */
  secret?: string;
}

/** A guessed turn, and what a live turn gives. */
export interface TwinCase extends Case {
  /** A string is a command; an object is the write tool's arguments. */
  turn: (string | { path: string; content: string })[];
  /** Text that the last tool result holds. */
  result?: string;
  /** Whether the last command's run from before Tab must be the one that is used. */
  served?: boolean;
  /** A script to run afterwards, which must print `expected`. */
  check?: string;
  expected?: string;
}

/** A call at an approval prompt, which the user refuses. */
export interface PromptCase extends Case {
  /** A command, or the arguments of pi's edit tool. */
  call: string | Edit;
  /** Patterns that the screen must and must not match while the question is open. */
  shows?: string;
  hides?: string;
}

interface Edit {
  path: string;
  edits: [{ oldText: string; newText: string }];
}

export interface Host {
  name: string;
  /** The name of its tool for commands. */
  shell: string;
  present: boolean;
  seat(options: SeatOptions): Promise<Seat>;
  editArgs?(edit: Edit): Record<string, unknown>;
}

export const PI: Host = { name: "pi", shell: "bash", present: true, seat: seatAtPi };
export const AI_SDK: Host = { name: "the AI SDK", shell: "bash", present: true, seat: seatAtAiSdk };
export const CLAUDE: Host = {
  name: "Claude Code",
  shell: "bash",
  present: inject("claude") !== "",
  seat: seatAtClaude,
};
export const OPENCODE: Host = {
  name: "OpenCode",
  shell: "shell",
  present: inject("opencode") !== "",
  seat: seatAtOpenCode,
  editArgs: ({ path, edits: [{ oldText, newText }] }) => ({ path, oldString: oldText, newString: newText }),
};

/** Claude Code puts a sign and the plugin's name first. */
const STOPPED =
  /^ *(?:⚠ forerun: )?((?:ready|stopped|not run ahead|\d+ steps? ready|(?:Tab|Enter) twice).*)/m;
const EFFECT = /If you say yes|Not run ahead/;
/** The work past a question has gone as far as it will. */
const SETTLED = /the rest of the turn|Then live|Not run ahead|only after a yes/;
/** A Tab has not been enough. Claude Code says so in words of its own. */
const REFUSED = /Tab again|Prompt dropped/;

const call = (name: string, args: object): Reply => ({ calls: [{ name, args: { ...args } }] });

async function sitDown(host: Host, each: Omit<Case, "name">, options: Pick<SeatOptions, "script" | "asks">) {
  // The clone's self-test is remembered, and is no part of a case.
  if (each.sandbox === "clone") await openClone(LIMITS);
  const env = { ...each.env, ...(each.sandbox && { FORERUN_SANDBOX: each.sandbox }) };
  const seat = await host.seat({ ...options, setup: each.setup, env });
  const until = (condition: () => unknown, what = String(condition)) =>
    vi
      .waitUntil(condition, { timeout: 45_000, interval: 25 })
      .catch((error) => expect.fail(`Waiting for ${what}: ${error}`));
  const it = {
    ...seat,
    until,
    shows: (text: RegExp) => until(() => text.test(seat.screen()), `${text} on the screen`),
    ended: (closing: string) => until(() => seat.hasEnded(closing), `the turn to end with "${closing}"`),
    async say(prompt: string, closing: string) {
      await seat.submit(prompt);
      await it.ended(closing);
    },
    sent: () => seat.requests.map(({ raw }) => raw).join("\n"),

    /** The conversation as the host has kept it, which it sends with a later prompt. */
    async history() {
      await it.say("and so?", "That is all.");
      return seat.requests.findLast((one) => one.prompt === "and so?" && !one.isSuggestion)?.messages ?? [];
    },
  };
  showOnFailure(seat);
  return it;
}

function printScreen(seat: Seat): void {
  console.log(`The screen:\n${seat.screen().replace(/\n{2,}/g, "\n")}`);
}

/** Hooks run last first, so this one sees the screen before the host is closed. */
function showOnFailure(seat: Seat): void {
  onTestFinished(({ task }) => {
    if (task.result?.errors?.length) printScreen(seat);
  });
}

/** The host after a first turn, with "go on" to come. */
export async function afterHello(
  host: Host,
  turn: readonly (TwinCase["turn"][number] | Script)[],
  each: Omit<Case, "name"> = {},
) {
  const steps = turn.map((step) => {
    if (typeof step === "function") return step;
    return typeof step === "string" ? call(host.shell, { command: step }) : call("write", step);
  });
  const script = scriptTurns({
    hi: { steps: ["Hello."], next: "go on" },
    "go on": { steps: [...steps, "Turn over."] },
    "and so?": { steps: ["That is all."] },
  });
  const it = await sitDown(host, each, { script });
  await it.say("hi", "Hello.");
  const status = () => STOPPED.exec(it.screen())?.[1]?.trim();
  const wantsTab = () => it.suggests("go on") && REFUSED.test(it.screen());

  /** Call it once the first Tab's effect shows. One that follows sooner would pass for a key that is held down. */
  async function tabAgain() {
    await sleep(2 * KEY_REPEAT_MS);
    await it.tab();
    await it.until(() => !wantsTab(), "the second Tab to be taken");
  }
  return {
    ...it,
    tabAgain,
    stopped: () => it.until(status, "the work ahead to stop"),
    suggested: () => it.until(() => it.suggests("go on"), "the suggestion"),
    stepsAsked: () =>
      it.requests.filter((one) => one.prompt === "go on" && !one.isSuggestion).map(({ step }) => step),

    /** Presses Tab, and again if forerun asks for that. Says yes to what the host asks. */
    async accept() {
      await it.until(() => it.suggests("go on"), "the suggestion");
      await it.tab();
      while (!it.hasEnded("Turn over.")) {
        await it.until(() => it.hasEnded("Turn over.") || it.isAsking() || wantsTab(), "the turn to end");
        if (it.isAsking()) await it.answer("yes");
        else if (wantsTab()) await tabAgain();
      }
    },
  };
}

/** With `live`, the prompt is typed, for a host that has no forerun. */
export async function playTwin(host: Host, each: TwinCase, { live = false } = {}): Promise<void> {
  const turn = each.turn.map((step, at) =>
    each.served && at === each.turn.length - 1 ? `${step}; echo ran at $(date +%s%3N)` : step,
  );
  const it = await afterHello(host, turn, each);
  const status = live ? undefined : await it.stopped();
  it.sh(each.meanwhile);
  if (process.env.SHOW_SCREENS) printScreen(it);
  if (each.secret) expect(it.sent().includes(each.secret), "the model has the secret before Tab").toBe(false);

  const tabbedAt = Date.now();
  await (live ? it.say("go on", "Turn over.") : it.accept());
  const results = (await it.history()).filter(({ role }) => role === "tool").map(textOf);
  expect(results).toHaveLength(turn.length);
  const last = results.at(-1) ?? "";
  if (each.result) expect(last).toContain(each.result);
  if (each.served && !live) {
    const ranAt = Number(/ran at (\d+)/.exec(last)?.[1]);
    expect(ranAt <= tabbedAt, `the last command was served (${status})`).toBe(true);
  }
  if (each.check) expect(it.sh(`${each.check}\ntrue`)).toBe(each.expected);
}

export async function playPrompt(host: Host, each: PromptCase): Promise<void> {
  const asked =
    typeof each.call === "string"
      ? call(host.shell, { command: each.call })
      : call("edit", host.editArgs?.(each.call) ?? each.call);
  const script = scriptTurns({
    "do it": { steps: [asked, "Turn over."] },
    "and so?": { steps: ["That is all."] },
  });
  const it = await sitDown(host, each, { script, asks: true });
  await it.submit("do it");
  await it.until(it.isAsking, "the question");
  await it.shows(EFFECT);
  it.sh(each.meanwhile);
  if (each.shows) await it.shows(new RegExp(each.shows));
  if (each.hides) expect(new RegExp(each.hides).exec(it.screen())?.[0], "on the screen").toBeUndefined();
  if (each.secret) await it.shows(SETTLED);
  if (process.env.SHOW_SCREENS) printScreen(it);

  await it.answer("no");
  await it.ended("do it");
  await it.history();
  if (each.secret) expect(it.sent().includes(each.secret), "the model has the secret").toBe(false);
}
