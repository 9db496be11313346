// One set of scenarios, played in every host.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, inject, test } from "vitest";
import { type Script, textOf } from "../src/cli/demo/scripted-model.ts";
import { openClone } from "../src/sandbox/clone/open.ts";
import { LIMITS } from "../src/sandbox/limits.ts";
import { call, type OpenCode, SETTINGS, startOpenCode } from "./support/opencode.ts";
import { FILES, type Seat, seatAtAiSdk, seatAtOpenCode, seatAtPi, until } from "./support/seats.ts";
import { scriptTurns } from "./support/turns.ts";
import { inBackground, SECRET_ENV, TWIN_CASES, type TwinCase } from "./support/twin-cases.ts";

const STOPPED = /^ *(ready|stopped|\d+ steps? ready|Tab twice).*/m;
/** Longer than the pause that tells a second Tab from a held one. */
const SECOND_TAB_MS = 250;

interface Host {
  name: string;
  shell: string;
  present: boolean;
  seat(script: Script): Promise<Seat>;
}

let opencode: Promise<OpenCode> | undefined;
afterAll(async () => (await opencode)?.close());

const HOSTS: Host[] = [
  { name: "pi", shell: "bash", present: true, seat: seatAtPi },
  { name: "the AI SDK", shell: "bash", present: true, seat: seatAtAiSdk },
  {
    name: "OpenCode",
    shell: "shell",
    present: inject("opencode") !== "",
    async seat(script) {
      opencode ??= startOpenCode({ settings: SETTINGS, files: FILES, env: SECRET_ENV });
      return seatAtOpenCode(await opencode, script);
    },
  },
];

/** The host after a first turn, with "go on" to come. */
async function afterHello(host: Host, turn: readonly (TwinCase["turn"][number] | Script)[], setup = "") {
  const steps = turn.map((step) =>
    typeof step === "function"
      ? step
      : typeof step === "string"
        ? call(host.shell, { command: step })
        : call("write", step),
  );
  const seat = await host.seat(
    scriptTurns({ hi: { steps: ["Hello."], next: "go on" }, "go on": { steps: [...steps, "Turn over."] } }),
  );
  const sh = (script = "") =>
    execFileSync("bash", ["-c", script], {
      cwd: seat.project,
      env: seat.env,
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  sh(setup);
  await seat.say("hi", "Hello.");
  const shows = (text: RegExp) =>
    until(() => text.test(seat.screen())).catch(() =>
      expect.fail(`No ${text} on the screen:\n${seat.screen()}`),
    );
  return {
    ...seat,
    sh,
    shows,
    stopped: () => shows(STOPPED).then(() => STOPPED.exec(seat.screen())?.[0].trim()),
    stepsAsked: () =>
      seat.requests.filter((it) => it.prompt === "go on" && !it.isSuggestion).map(({ step }) => step),

    async accept() {
      await seat.suggested("go on");
      const twice = /Tab twice/.test(seat.screen());
      seat.tab();
      if (twice)
        await shows(/Tab again/)
          .then(() => sleep(SECOND_TAB_MS))
          .then(seat.tab);
      await seat.ended("Turn over.");
    },

    /** The conversation as the host has kept it, which it sends with a later prompt. */
    async history() {
      await seat.say("and so?", "OK.");
      return seat.requests.findLast((it) => it.prompt === "and so?" && !it.isSuggestion)?.messages ?? [];
    },
  };
}

/** With `live`, the prompt is typed in a host that has no forerun. */
async function playTwinCase(host: Host, each: TwinCase, { live = false, waitsOutside = false } = {}) {
  const turn = each.turn.map((step, at) =>
    each.served && at === each.turn.length - 1 ? `${step}; echo ran at $(date +%s%3N)` : step,
  );
  const it = await afterHello(host, turn, each.setup);
  if (waitsOutside) await it.shows(/^ *running · step 4 · /m).then(() => sleep(1000));
  const status = live || waitsOutside ? undefined : await it.stopped();
  if (each.secret) expect(JSON.stringify(it.requests) + it.screen()).not.toContain(each.secret);

  it.sh(each.meanwhile);
  const tabbedAt = Date.now();
  await (live ? it.say("go on", "Turn over.") : it.accept());
  const last =
    (await it.history())
      .filter(({ role }) => role === "tool")
      .map(textOf)
      .at(-1) ?? "";
  expect(last).toContain(each.result ?? "");
  if (each.served && !live)
    expect(Number(/ran at (\d+)/.exec(last)?.[1]), `when the command ran (${status})`).toBeLessThanOrEqual(
      tabbedAt,
    );
  if (each.check) expect(it.sh(each.check)).toBe(each.expected);
}

describe.skipIf(!inject("sandbox"))("live, in pi alone", () => {
  const bare: Host = {
    name: "",
    shell: "bash",
    present: true,
    seat: (script) => seatAtPi(script, { bare: true }),
  };
  test.each(TWIN_CASES)("$name", (each) => playTwinCase(bare, each, { live: true }));
});

describe("by Tab, in pi without user namespaces", { timeout: 120_000 }, () => {
  const host: Host = {
    name: "",
    shell: "bash",
    present: true,
    seat: (script) => seatAtPi(script, { inClone: true }),
  };
  // Tests the machine once, and not in the first case.
  beforeAll(() => openClone(LIMITS), 180_000);
  test.each(TWIN_CASES)("$name", (each) =>
    playTwinCase(host, { ...each, served: each.served && !each.liveInClone }),
  );
});

for (const host of HOSTS) {
  describe.skipIf(!inject("sandbox") || !host.present)(
    `by Tab, in ${host.name}`,
    { timeout: 120_000 },
    () => {
      const FIX = { path: "a.txt", content: "hello\n" };

      test("a finished turn is applied only at Tab, and asks the model nothing more", async () => {
        const it = await afterHello(host, [FIX, "git commit -qam fix"]);
        expect(await it.stopped()).toMatch(/^ready/);
        expect(it.sh("cat a.txt; git log --format=%s")).toBe("helo\nStart");
        await it.accept();
        expect(it.sh("git status --short; cat a.txt; git log --format=%s")).toBe("hello\nfix\nStart");
        expect(it.stepsAsked()).toEqual([0, 1, 2]);
      });

      test("another prompt leaves no trace of the guess", async () => {
        const it = await afterHello(host, [FIX, "git commit -qam fix; touch made"]);
        await it.stopped();
        expect(JSON.stringify(await it.history())).not.toContain("go on");
        expect(it.sh("git status --short; cat a.txt; git log --format=%s")).toBe("helo\nStart");
      });

      test("the user's edit is seen, and the steps before it are kept", async () => {
        const it = await afterHello(host, [FIX, "cp conf.txt copy.txt"]);
        await it.stopped();
        it.sh("echo value=mine >conf.txt");
        await it.accept();
        expect(it.sh("cat a.txt conf.txt copy.txt")).toBe("hello\nvalue=mine\nvalue=mine");
        expect(it.stepsAsked().filter((step) => step < 2)).toEqual([0, 1]);
      });

      test("an early Tab joins the model call that is under way", async () => {
        const rest = Promise.withResolvers<void>();
        const it = await afterHello(host, [
          FIX,
          () => ({ text: "It is done. Turn over.", midGate: rest.promise }),
        ]);
        await until(() => it.stepsAsked().length === 2);
        const accepted = it.accept();
        await until(() => it.sh("cat a.txt") === "hello");
        rest.resolve();
        await accepted;
        expect(it.stepsAsked()).toEqual([0, 1]);
      });

      test("a push waits for Tab, and finds the commit before it", async () => {
        const setup = "git init -q --bare ../origin.git; git remote add origin ../origin.git";
        const it = await afterHello(host, [FIX, "git commit -qam fix", "git push -q origin main"], setup);
        expect(await it.stopped()).toMatch(/steps ready/);
        expect(it.sh("git ls-remote origin")).toBe("");
        await it.accept();
        expect([it.sh("git -C ../origin.git log -1 --format=%s main"), it.stepsAsked()]).toEqual([
          "fix",
          [0, 1, 2, 3],
        ]);
      });

      test("work that destroys an untracked folder is named, and takes a second Tab", async () => {
        const it = await afterHello(
          host,
          ["rm -r ../project/drafts"],
          "mkdir drafts; echo mine | tee drafts/{a,b}.md",
        );
        expect(await it.stopped()).toMatch(/^Tab twice: it destroys the untracked folder drafts/);
        await it.suggested("go on");
        it.tab();
        await it.shows(/Tab again to destroy the untracked folder drafts/);
        expect(it.sh("cat drafts/a.md")).toBe("mine");
        await sleep(SECOND_TAB_MS);
        it.tab();
        await it.ended("Turn over.");
        expect(it.sh("ls")).toBe("a.txt\nconf.txt");
      });

      test.each(TWIN_CASES)("$name", (each) => playTwinCase(host, each));

      test.each([
        ["a file", "true", "until [ -e up ]; do sleep 0.1; done; touch went; echo WENT", "touch up"],
        ["a pipe", "mkfifo pipe", "read word <pipe; touch went; echo $word", inBackground("echo WENT >pipe")],
      ])("a command that waits for %s does not hang", async (name, setup, command, meanwhile) => {
        const turn = [{ path: "first.txt", content: "" }, command];
        await playTwinCase(
          host,
          { name, setup, turn, meanwhile, result: "WENT" },
          { waitsOutside: name === "a file" },
        );
      });
    },
  );
}
