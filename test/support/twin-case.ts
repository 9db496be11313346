import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import { call } from "./fix-story.ts";
import { scriptTurns, startPi } from "./pi.ts";

/** A guessed turn in a git project with `a.txt`, and what a live turn gives. Scripts run in the project. */
export interface TwinCase {
  name: string;
  env?: Record<string, string>;
  setup?: string;
  /** A string is a command; an object is the write tool's arguments. */
  turn: (string | { path: string; content: string })[];
  /** Text that must not reach the model or the screen before Tab. */
  secret?: string;
  /** What the user does before Tab. */
  meanwhile?: string;
  /** Text that the last tool result holds. */
  result?: string;
  /** Whether the last command's run from before Tab must be the one that is used. */
  served?: boolean;
  check?: string;
  expected?: string;
}

/** Plays the case in real pi. With `bare`, pi has no forerun and the prompt is typed: the live twin. */
export async function playTwinCase(each: TwinCase, { bare = false, waitsOutside = false } = {}) {
  const steps = each.turn.map((step, at) => {
    if (typeof step !== "string") return call("write", step);
    const isTimed = each.served && at === each.turn.length - 1;
    return call("bash", { command: isTimed ? `${step}; echo ran at $(date +%s%3N)` : step });
  });
  const pi = await startPi({
    bare,
    git: true,
    env: each.env,
    files: { "a.txt": "helo\n", "conf.txt": "value=1\n" },
    script: scriptTurns({
      hi: { steps: ["Hello."], next: "go on" },
      "go on": { steps: [...steps, "Turn over."] },
    }),
  });
  const sh = (script = "") =>
    execFileSync("bash", ["-c", script], {
      cwd: pi.project,
      env: pi.env,
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  sh(each.setup);
  pi.submit("hi");
  if (bare) {
    await pi.terminal.waitUntil(() => pi.sessionMessages().at(-1)?.role === "assistant");
    await pi.terminal.waitForGone("Working");
  } else if (waitsOutside) {
    await pi.terminal.waitFor(/^running · step \d+ · /m);
    await new Promise((resolve) => setTimeout(resolve, 1000));
  } else await pi.terminal.waitFor(/^(ready|stopped|\d+ steps? ready|Tab twice)/m);
  if (each.secret) expect(JSON.stringify(pi.requests) + pi.terminal.screen()).not.toContain(each.secret);

  const status = pi.terminal.screen().trimEnd().split("\n").at(-1);
  sh(each.meanwhile);
  const tabbedAt = Date.now();
  if (bare) pi.submit("go on");
  else {
    await pi.waitForSuggestion("go on");
    pi.terminal.press("tab");
  }
  await pi.terminal.waitUntil(() => pi.terminal.shows("Turn over.") || pi.terminal.shows("Tab again"));
  if (!pi.terminal.shows("Turn over.")) {
    await new Promise((resolve) => setTimeout(resolve, 150));
    pi.terminal.press("tab");
  }
  await pi.terminal.waitUntil(() => JSON.stringify(pi.sessionMessages()).includes("Turn over."));
  const last = pi.sessionMessages().findLast(({ role }) => role === "toolResult").content[0].text;
  expect(last).toContain(each.result ?? "");
  if (each.served && !bare && !(Number(/ran at (\d+)/.exec(last)?.[1]) <= tabbedAt)) {
    pi.terminal.paste("/forerun");
    pi.terminal.press("enter");
    await pi.terminal.waitFor("Read cache");
    expect.fail(`The command ran live. Before Tab: ${status}\n${pi.terminal.screen()}`);
  }
  if (each.check) expect(sh(each.check)).toBe(each.expected);
}
