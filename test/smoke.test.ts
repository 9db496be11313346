// One turn in each host. `npm run test:slow` has the rest.
import { expect, inject, test } from "vitest";
import { AI_SDK, afterHello, CLAUDE, OPENCODE, PI } from "./support/play.ts";

test.for([PI, CLAUDE, AI_SDK, OPENCODE])(
  "in $name, a finished turn is applied only at Tab, and asks the model nothing more",
  { timeout: 240_000 },
  async (host, { skip }) => {
    skip(!host.present, `there is no ${host.name}`);
    const commit = inject("sandbox") ? ["git commit -qam fix"] : [];
    const it = await afterHello(host, [{ path: "a.txt", content: "hello\n" }, ...commit]);
    expect(await it.stopped()).toMatch(/^ready/);
    expect(it.sh("cat a.txt; git log -1 --format=%s")).toBe("helo\ninit");
    await it.accept();
    expect(it.sh("cat a.txt; git log -1 --format=%s")).toBe(`hello\n${commit.length > 0 ? "fix" : "init"}`);
    expect(it.stepsAsked()).toEqual(commit.length > 0 ? [0, 1, 2] : [0, 1]);
  },
);
