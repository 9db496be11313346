import { describe, expect, it } from "vitest";
import { cloneWorkshop, WAYS_TO_CLONE } from "../../../test/support/sandbox.ts";
import { BULKY } from "./left-out.ts";

/** Sparse, and so quick to copy. */
const bulk = (file: string, bytes = BULKY.bytes + 1): string => `truncate -s ${bytes} ${file}`;
const PROJECT = `mkdir -p app/packages/tool/in lib; cd app/packages; ${bulk("bundle")}
  echo tool > tool/file; ln -s ../../lib own; cd ../..; ln -s app/packages/own way
  echo own > lib/file; echo 1 > app/main; echo packages > .gitignore
  git init -q; git add -A; git commit -qm start; echo 2 > app/main`;

async function workshop(setUp = PROJECT) {
  const made = await cloneWorkshop("traced", setUp);
  async function run(script: string, options: Parameters<typeof made.run>[1] = {}) {
    let starts = 0;
    const step = await made.run(script, { ...options, onStart: () => starts++ });
    return { ...step, starts };
  }
  return { ...made, run };
}

describe.runIf(WAYS_TO_CLONE.includes("traced"))("a bulky folder that git does not track", () => {
  it("is not copied for a commit, even if it would not fit", async () => {
    const { run, live } = await workshop(`${PROJECT}; ${bulk("app/packages/huge", 3 * 1024 ** 3)}`);
    await expect(run("cat app/packages/tool/file")).rejects.toThrow("too large to clone");
    const step = await run("test ! -e app/packages/none && git add -A && git commit -qm next");
    expect(step.starts).toBe(1);
    expect(await step.apply()).toEqual({ kind: "applied" });
    expect(live("git show HEAD:app/main; ls app/packages")).toBe("2\nbundle\nhuge\nown\ntool\n");
  });

  it.for([
    "if test -e app/packages/tool/file; then echo there; fi",
    "if test -e way/file; then echo there; fi",
    "if test -e /proc/self/cwd/app/packages/tool; then echo there; fi",
    "echo app/*/*",
    "find app/packages -prune -printf '%n\\n'",
    "mv app moved; ls moved/packages; mv moved app",
  ])("is copied for `%s`, which starts again and prints what it does live", async (script) => {
    const { run, live } = await workshop();
    const { text, starts } = await run(script, { wantsTrial: () => true });
    expect({ text, starts }).toEqual({ text: live(script), starts: 2 });
  });

  it("is not missed in silence by a call that the trace does not show", async () => {
    const { run } = await workshop();
    await expect(run("touch -c app/packages/tool/file")).rejects.toThrow("writes an untracked file");
  });

  it("is removed with all that it holds, and copied at once for later commands", async () => {
    const { run, live } = await workshop();
    await run("cat app/packages/tool/file");
    const step = await run("rm -r app/packages");
    expect(step.starts).toBe(1);
    expect(await step.apply()).toEqual({ kind: "applied" });
    expect(live("ls app")).toBe("main\n");
  });

  it("may be git's objects, to which a commit adds", async () => {
    const { run, live } = await workshop(
      `${PROJECT}; ${bulk(".git/objects/info/bulk")}; echo git commit -qam next > commit`,
    );
    expect((await run("cat lib/file")).starts).toBe(1);
    const step = await run("sh commit");
    expect(step.starts).toBe(2);
    expect(await step.apply()).toEqual({ kind: "applied" });
    expect(live("git fsck; git log --format=%s")).toBe("next\nstart\n");
  });
});
