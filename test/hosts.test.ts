// One set of scenarios, played in every host.
import { describe, expect, inject, test } from "vitest";
import { AI_SDK, afterHello, CLAUDE, type Host, OPENCODE, PI, playTwin } from "./support/play.ts";
import { lacks, lacksFor } from "./support/programs.ts";
import { seatAtPi } from "./support/seats.ts";
import { inBackground, TWIN_CASES } from "./support/twin-cases.ts";

describe.skipIf(!inject("sandbox"))("live, in pi alone", () => {
  const bare: Host = { ...PI, seat: (options) => seatAtPi(options, { bare: true }) };
  test.for(TWIN_CASES)("$name", (each, { skip }) => {
    skip(lacksFor(each));
    return playTwin(bare, each, { live: true });
  });
});

describe.skipIf(lacks("unshare"))("by Tab, in pi without user namespaces", { timeout: 240_000 }, () => {
  const host: Host = { ...PI, seat: (options) => seatAtPi({ ...options, inClone: true }) };
  test.for(TWIN_CASES)("$name", (each, { skip }) => {
    skip(lacksFor(each));
    return playTwin(host, { ...each, sandbox: "clone", served: false });
  });
});

for (const host of [PI, CLAUDE, AI_SDK, OPENCODE]) {
  describe.skipIf(!inject("sandbox") || !host.present)(
    `by Tab, in ${host.name}`,
    { timeout: 120_000 },
    () => {
      const FIX = { path: "a.txt", content: "hello\n" };

      test("another prompt leaves no trace of the guess", async () => {
        const it = await afterHello(host, [FIX, "git commit -qam fix; touch made"]);
        await it.stopped();
        expect(JSON.stringify(await it.history())).not.toContain("go on");
        expect(it.sh("git status --short; cat a.txt; git log --format=%s")).toBe("helo\ninit");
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
        await it.until(() => it.stepsAsked().length === 2);
        const accepted = it.accept();
        await it.until(() => it.sh("cat a.txt") === "hello");
        rest.resolve();
        await accepted;
        expect(it.stepsAsked()).toEqual([0, 1]);
      });

      test("a push waits for Tab, and finds the commit before it", async () => {
        const setup = "git init -q --bare ../origin.git; git remote add origin ../origin.git";
        const it = await afterHello(host, [FIX, "git commit -qam fix", "git push -q origin main"], { setup });
        expect(await it.stopped()).toMatch(/steps ready/);
        expect(it.sh("git ls-remote origin")).toBe("");
        await it.accept();
        expect([it.sh("git -C ../origin.git log -1 --format=%s main"), it.stepsAsked()]).toEqual([
          "fix",
          [0, 1, 2, 3],
        ]);
      });

      // Claude Code confirms with Enter, and its writes break hard links. test/cases plays the twins in it.
      if (host === CLAUDE) return;

      test("work that destroys an untracked folder is named, and takes a second Tab", async () => {
        const it = await afterHello(host, ["rm -r ../project/drafts"], {
          setup: "mkdir drafts; echo mine | tee drafts/{a,b}.md",
        });
        expect(await it.stopped()).toMatch(/^Tab twice: it destroys the untracked folder drafts/);
        await it.suggested();
        it.tab();
        await it.shows(/Tab again to destroy the untracked folder drafts/);
        expect(it.sh("cat drafts/a.md")).toBe("mine");
        await it.tabAgain();
        await it.ended("Turn over.");
        expect(it.sh("ls")).toBe("a.txt\nconf.txt");
      });

      test.for(TWIN_CASES)("$name", (each, { skip }) => {
        skip(lacksFor(each));
        return playTwin(host, each);
      });

      test.each([
        ["a file", "true", "until [ -e up ]; do sleep 0.1; done; touch went; echo WENT", "touch up"],
        ["a pipe", "mkfifo pipe", "read word <pipe; touch went; echo $word", inBackground("echo WENT >pipe")],
      ])("a command that waits for %s does not hang", async (name, setup, command, meanwhile) => {
        const turn = [{ path: "first.txt", content: "" }, command];
        await playTwin(host, { name, setup, turn, meanwhile, result: "WENT" });
      });
    },
  );
}
