import { describe, expect, inject, test } from "vitest";
import { SUGGESTION_PROMPT } from "../src/index.ts";
import { call, ECHO, READ, stepsAsked, suggesting } from "./support/fix-story.ts";
import { type Pi, startPi } from "./support/pi.ts";
import { startCodex } from "./support/wire-codex.ts";

const READY = /^ready/m;

async function command(pi: Pi, text: string, sign: string | RegExp) {
  pi.terminal.paste(text);
  pi.terminal.press("enter");
  await pi.terminal.waitFor(sign);
}

test("on Codex, forks leave the conversation's socket and its place alone", async () => {
  const question = JSON.stringify(SUGGESTION_PROMPT).slice(1, 40);
  const { requests, sockets, ...access } = await startCodex((body) =>
    body.includes(question) ? "0.9 fix it" : body.includes("something else") ? "Else done." : "Hello.",
  );
  const codex = { ...access, api: "openai-codex-responses", models: [{ id: "gpt-5", contextWindow: 1e6 }] };
  const pi = await startPi({
    script: () => ({ status: 400 }),
    agentFiles: { "models.json": JSON.stringify({ providers: { codex } }) },
    settings: { defaultProvider: "codex", defaultModel: "gpt-5", forerun: { maxWasteShare: 10 } },
  });
  pi.submit("hi");
  await pi.terminal.waitFor(READY);
  pi.submit("something else");
  await pi.terminal.waitFor("Else done.");
  const own = requests.filter(({ over }) => over === "socket").map(({ body }) => JSON.parse(body));
  expect(own.map(({ previous_response_id }) => previous_response_id)).toEqual([undefined, "resp_1"]);
  expect(sockets).toHaveLength(1);
});

describe("a before_provider_request hook", () => {
  const extensions = {
    "mood.ts": `import { existsSync } from "node:fs";
      export default (pi) => pi.on("before_provider_request", ({ payload }) => {
        if (existsSync("../wild")) payload.temperature = 2;
        return { ...payload, user: "me" };
      });`,
  };
  const mood = ({ raw }) => `At ${JSON.parse(raw).temperature ?? "ease"} for ${JSON.parse(raw).user}.`;

  test.for([
    ["that rewrites as it did ahead is served", {}, "At ease for me.", [0, 1]],
    ["that rewrites otherwise at Tab gets a live answer", { "../wild": "" }, "At 2 for me.", [0, 1, 0, 1]],
  ] as const)("%s", async ([, files, shown, asked]) => {
    const pi = await suggesting([READ, mood], { extensions });
    await pi.terminal.waitFor(READY);
    pi.write(files);
    pi.terminal.press("tab");
    await pi.terminal.waitFor(shown);
    expect(stepsAsked(pi)).toEqual(asked);
  });
});

test("another extension's calls keep their options, and what it registers later takes effect", async () => {
  const other = `export default (pi) => pi.registerCommand("aside", { async handler(_, ctx) {
    const messages = [{ role: "user", content: "aside", timestamp: 0 }];
    await ctx.modelRegistry.complete({ ...ctx.model, reasoning: true }, { messages }, { reasoningEffort: "high" });
    pi.registerProvider("scripted", { headers: { "x-later": "yes" } });
    ctx.ui.notify("Asked aside");
  } });`;
  const turns = { again: { steps: ["Again."], next: "fix it" } };
  const pi = await suggesting(["Fixed."], {
    extensions: { "other.ts": other },
    turns,
    settings: { forerun: { maxWasteShare: 10 } },
  });
  await command(pi, "/aside", "Asked aside");
  expect(JSON.parse(pi.requestsFor("aside")[0].raw).reasoning_effort).toBe("high");
  pi.submit("again");
  await pi.terminal.waitFor("Again.");
  await pi.waitForSuggestion("fix it");
  expect(pi.requestsFor("again")[0].headers["x-later"]).toBe("yes");
});

test("a command prefix is run before a command, also without a sandbox", async () => {
  const settings = { shellCommandPrefix: "export LC_ALL=C", forerun: { sandbox: false } };
  const pi = await suggesting([call("bash", { command: "cat a.txt" }), ECHO], { settings });
  await pi.terminal.waitFor(READY);
  pi.terminal.press("tab");
  await pi.terminal.waitFor("Saw: one bug.");
  expect(stepsAsked(pi)).toEqual([0, 1]);
});

test.skipIf(!inject("sandbox"))(
  "a served command has the prefix, and shows how long it ran, also when resumed",
  async () => {
    const settings = { shellCommandPrefix: "WHO=me" };
    const files = { "slow.sh": "sleep 1.2" };
    const pi = await suggesting([call("bash", { command: "sh slow.sh; echo $WHO" }), ECHO], {
      settings,
      files,
    });
    await pi.terminal.waitFor(READY);
    pi.terminal.press("tab");
    await pi.ended("Saw: me.");
    const took = /Took ([\d.]+)s/.exec(pi.terminal.screen());
    expect(Number(took?.[1])).toBeGreaterThan(0.9);
    await pi.restart({ args: ["--continue"] });
    await pi.terminal.waitFor(took[0]);
  },
);

test("a resumed conversation keeps its figures, which never reach the model", async () => {
  const pi = await suggesting([READ, "All fixed."]);
  await pi.terminal.waitFor(READY);
  pi.terminal.press("tab");
  await pi.ended("All fixed.");
  const ACCEPTED = "1, of which 1 accepted";
  await command(pi, "/forerun", ACCEPTED);
  await pi.restart({ args: ["--continue"] });
  await command(pi, "/forerun", ACCEPTED);
  pi.submit("thanks");
  await pi.ended("OK.");
  expect(pi.sessionEntries().map(({ customType }) => customType)).toContain("forerun_figures");
  expect(pi.requests.filter(({ raw }) => raw.includes("savedMs"))).toEqual([]);
  await command(pi, "/new", /New session/i);
  await command(pi, "/forerun", "forerun is on");
  expect(pi.terminal.shows(ACCEPTED)).toBe(false);
});

test("work that destroys a file takes a second Tab", async () => {
  const pi = await suggesting([call("write", { path: "a.txt", content: "other\n" }), "Replaced."]);
  await pi.terminal.waitFor("Tab twice");
  pi.terminal.press("tab");
  await pi.terminal.waitFor("Tab again");
  expect(pi.read("a.txt")).toBe("one bug\n");
  await pi.tabAgain();
  await pi.ended("Replaced.");
  expect(pi.read("a.txt")).toBe("other\n");
});
