import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Forerun } from "../src/index.ts";
import { manualClock } from "./support/manual-clock.ts";
import { smallHost } from "./support/small-host.ts";

const USAGE = { input: 4000, cached: 3500, output: 100 };
const GUESS = "run the tests";
const READ = { name: "read_file", args: { file_path: "a.txt" } };
const plain = (request) =>
  request.isSuggestion
    ? { text: `0.6 ${GUESS}` }
    : request.step === 0
      ? { calls: [READ] }
      : { text: "Finished." };

/** A replaying agent with a scripted user's side: `say` a prompt, and get what is then on offer. */
async function conversation({
  script = plain,
  settings = {},
  limits = {},
  // No guess is made ahead where the budget is short.
  mayPipeline = true,
  state = mkdtempSync(join(tmpdir(), "forerun-state-")),
} = {}) {
  vi.stubEnv("FORERUN_STATE_DIR", state);
  const live = { now: false };
  const { host, params, requests } = await smallHost(
    (request) => ({ usage: USAGE, ...script(request, live.now) }),
    { "a.txt": "a", "b.txt": "b" },
  );
  const [clock, events] = [manualClock(), []];
  const forerun = new Forerun(host, { clock, settings, onEvent: (event) => events.push(event) });
  onTestFinished(async () => {
    await forerun.close();
    rmSync(state, { recursive: true, force: true });
  });

  async function play(prompt) {
    params.history.push(host.messages.user(prompt));
    for (let calls = [READ]; calls.length > 0; ) {
      let answer = await forerun.answer(params);
      if (!answer) {
        live.now = true;
        answer = await host.callModel(params);
        live.now = false;
        forerun.recordCall({ request: params, usage: answer.usage });
      }
      ({ calls } = answer.message);
      const results = await Promise.all(
        calls.toReversed().map(async (call) => ({
          call,
          result: (await forerun.retire(call)) ?? (await host.tools[call.name].execute(call)),
        })),
      );
      params.history.push(answer.message, ...host.messages.toolResults(results.toReversed()));
    }
  }
  const until = (condition) => vi.waitUntil(condition, { timeout: 20_000, interval: 2 });
  async function say(prompt, beforeEnd = () => {}) {
    await play(prompt);
    beforeEnd();
    const from = events.length;
    const since = (...types) => events.slice(from).find(({ type }) => types.includes(type));
    forerun.turnEnded(params, limits);
    await until(() => since("suggested", "withheld"));
    clock.advance(300);
    await until(() => !forerun.status()?.startsWith("running"));
    if (forerun.status()?.startsWith("ready") && mayPipeline) await until(() => since("pipelined"));
    return since("withheld", "skipped")?.reason ?? (since("started") ? "speculated" : "suggested");
  }
  const many = async (count, prompt) => {
    const outcomes = [];
    for (let n = 0; n < count; n++) outcomes.push(await say(prompt(n)));
    return outcomes;
  };
  return {
    host,
    forerun,
    clock,
    events,
    requests,
    params,
    state,
    say,
    many,
    play,
    until,
    accept: () => forerun.input.accept(),
  };
}

describe("the budget", () => {
  /** The model rates each guess as the last prompt says, and a guess's work has `length` calls. */
  const rating =
    (length = 2) =>
    (request, live) => {
      if (request.isSuggestion) return { text: `${Number.parseFloat(request.prompt) || 0.6} ${GUESS}` };
      return request.step < (live ? 1 : length - 1) ? { calls: [READ] } : { text: "Finished." };
    };

  test("a user who ignores everything wastes at most the cap of 32 calls or more, and is told so", async () => {
    const { forerun, say, requests } = await conversation();
    const outcomes = [];
    for (let turns = 1; turns <= 24; turns++) {
      outcomes.push(await say(`task ${turns}`));
      // The last piece of work, of two calls, is not held against a guess.
      expect(requests.length - 2 * turns).toBeLessThanOrEqual(0.25 * Math.max(32, 2 * turns) + 3);
    }
    expect(outcomes[0]).toBe("speculated");
    expect(forerun.report().tally.offers).toBeGreaterThan(6);
    await say("one more");
    const { wasteShare, tally, lines } = forerun.report();
    const unused = (requests.length - Number(Boolean(forerun.input.ghost))) * 4100 - tally.liveTokens;
    expect(wasteShare).toBe(unused / tally.liveTokens);
    expect(lines.join()).toContain(`Wasted        ${unused.toLocaleString("en")} tokens`);
    expect(lines.join()).toMatch(
      /Budget +\d+% spent, of 25% of at least 32 calls, +only work that is \d+% likely/,
    );
  });

  test("as it tightens the best guesses are the last to go, whatever was ignored before them", async () => {
    const { many } = await conversation({ script: rating(), mayPipeline: false });
    const outcomes = await many(8, (n) => ["0.1", "0.1", "0.1", "0.1", "0.1", "0.1", "0.3", "0.7"][n]);
    expect(outcomes.slice(-2)).toEqual(["the budget is kept for likelier work", "speculated"]);
  });

  test("a long wrong guess is stopped while there is still enough for the next, right one", async () => {
    const { forerun, say } = await conversation({ script: rating(15), mayPipeline: false });
    await say("0.25");
    expect(forerun.status(99)).toContain("the budget is kept for likelier work");
    expect(await say("0.6")).toBe("speculated");
    expect(forerun.status(99)).toMatch(/^1\d steps ready/);
  });

  test("a likely guess that was wrong and took it all does not silence the next", async () => {
    const { forerun, say } = await conversation({ script: rating(15), mayPipeline: false });
    await say("0.7");
    expect([await say("0.7"), forerun.input.ghost?.text]).toEqual([
      "waste has reached the 25% budget",
      GUESS,
    ]);
    expect(await say("0.8")).toBe("speculated");
  });

  test("a conversation that has spent it all says so, and is not paused when it is resumed", async () => {
    const { forerun, say, many } = await conversation({ script: rating(), mayPipeline: false });
    await many(9, () => "0.1");
    expect(forerun.status()).toBe("forerun paused · waste has reached the 25% budget");
    forerun.reset(forerun.figures());
    expect(forerun.status()).toBeUndefined();
    expect(await say("0.6")).toBe("speculated");
  });

  test.each([
    [0.5, true, /^ready/],
    [0.4, true, /limit of 20/],
    [0.9, undefined, /limit of 20/],
  ])("the work of a guess rated %d, with longRuns %s, ends as %s", async (rated, longRuns, status) => {
    const settings = { longRuns, maxWasteShare: 10 };
    const { forerun, say } = await conversation({ script: rating(25), settings });
    await say(String(rated));
    expect(forerun.status(99)).toMatch(status);
  });

  test("a new conversation draws on what the last week's left of their budget", async () => {
    const first = await conversation();
    await first.say("hi");
    await first.many(60, first.accept);
    await first.forerun.close();
    const second = await conversation({ state: first.state });
    expect(await second.many(4, (n) => `task ${n}`)).toEqual(Array(4).fill("speculated"));
    second.clock.advance(8 * 86_400_000);
    expect(await second.say("a week later")).toContain("reached the 25% budget");
  });

  test("a host that reports none of its calls is not stopped by unused guesses", async () => {
    const unsure = (request) =>
      request.isSuggestion && request.prompt !== "task 2" ? { text: "0.1 go on" } : plain(request);
    const { forerun, many } = await conversation({ script: unsure });
    forerun.recordCall = () => {};
    expect((await many(3, (n) => `task ${n}`)).at(-1)).toBe("speculated");
  });

  test("a guess on the fast model that is cut short is not charged at the main model's price", async () => {
    const script = (request) => (request.isSuggestion ? { fault: "hang" } : plain(request));
    const { forerun, params, requests, until } = await conversation({
      script,
      settings: { fastModel: "fast" },
    });
    forerun.recordCall({ request: params, usage: { ...USAGE, cost: 1 } });
    forerun.turnEnded(params);
    await until(() => requests.length > 0);
    forerun.input.type("x");
    expect(forerun.report().tally).toMatchObject({ suggestionCalls: 1, unusedSuggestionCost: 0 });
  });

  test("a guess that was made ahead is waste if its turn never comes, and is not if the user takes it", async () => {
    const { forerun, say, play, accept } = await conversation();
    await say("hi");
    await say(accept());
    expect(forerun.report().tally).toMatchObject({ suggestionCalls: 3, unusedSuggestionTokens: 0 });
    await play("something else");
    expect(forerun.report().tally).toMatchObject({ suggestionCalls: 3, unusedSuggestionTokens: 2 * 4100 });
  });

  test("a guess that is cut short is booked as reported, or else as an estimate", async () => {
    for (const reported of [undefined, { input: 77, output: 5 }]) {
      const { host, forerun, play, params, events, until } = await conversation();
      await play("hi");
      const callModel = vi.spyOn(host, "callModel").mockImplementation((_, { onUsage }) => {
        if (reported) onUsage(reported);
        return new Promise(() => {});
      });
      forerun.turnEnded(params);
      await until(() => callModel.mock.calls.length > 0);
      forerun.input.type("x");
      const usage = reported ?? { input: USAGE.input, output: 0, estimated: true };
      expect(events.findLast(({ type }) => type === "spent")).toMatchObject({ account: "suggestion", usage });
      expect(forerun.report().tally).toMatchObject({
        unusedSuggestionTokens: usage.input + usage.output,
        estimatedTokens: reported ? 0 : USAGE.input,
      });
    }
  });

  test("a resumed conversation keeps its figures, and figures that cannot be read count as none", async () => {
    const { forerun, say, accept } = await conversation();
    await say("hi");
    await say(accept());
    const [{ tally }, stored] = [forerun.report(), JSON.parse(JSON.stringify(forerun.figures()))];
    forerun.reset({ ...stored, tally: { offers: "many" } });
    await forerun.close();
    expect(forerun.report().tally).toMatchObject({ offers: 0, wastedTokens: 0 });
    forerun.reset(stored);
    expect(forerun.report().tally).toEqual(tally);
  });

  test.each([true, false])(
    "with history %s, the log is resumed or not, and stays out of the figures",
    async (history) => {
      const first = await conversation({ settings: { history } });
      await first.say("hi");
      await first.say(first.accept());
      const stored = JSON.stringify(first.forerun.figures());
      await first.forerun.close();
      const second = await conversation({ settings: { history }, state: first.state });
      second.forerun.reset(JSON.parse(stored));
      await second.play("later");
      const headings = second.forerun.log().flatMap(({ tone, text }) => (tone === "heading" ? text : []));
      expect(headings).toEqual(
        history ? ['Turn 1: "hi"', `Turn 2: "${GUESS}"`, 'Turn 3: "later"'] : ['Turn 1: "later"'],
      );
      expect([stored.includes(GUESS), existsSync(join(first.state, "logs"))]).toEqual([false, history]);
    },
  );

  test("a user who accepts everything is never throttled, even with no cache hits, and pays for nothing twice", async () => {
    const script = (request, live) => ({ ...plain(request), usage: { ...USAGE, cached: live ? 3500 : 0 } });
    const { forerun, say, many, accept, requests } = await conversation({ script });
    await say("hi");
    expect(new Set(await many(15, accept))).toEqual(new Set(["speculated"]));
    expect(forerun.report().tally).toMatchObject({
      offers: 16,
      accepts: 15,
      wastedTokens: 0,
      liveTokens: 8200,
      usedTokens: 15 * 8200,
    });
    expect(requests.filter(({ isSuggestion }) => !isSuggestion)).toHaveLength(2 * 17);
  });

  test("an unsure guess is shown and not run ahead", async () => {
    const { forerun, say } = await conversation({
      script: (request) => ({ text: request.isSuggestion ? `0.19 ${GUESS}` : "Hello." }),
    });
    expect(await say("hi")).toBe("the guess is unsure (19%)");
    expect(forerun.input.ghost?.text).toBe(GUESS);
  });

  test("a call that typing cut short is charged too", async () => {
    const script = (request, live) => (live || request.isSuggestion ? plain(request) : { fault: "hang" });
    const { forerun, play, params, requests, until } = await conversation({ script });
    await play("hi");
    forerun.turnEnded(params);
    await until(() => requests.at(-1).prompt === GUESS);
    forerun.input.type("x");
    await until(() => requests.at(-1).aborted);
    await play("x");
    expect(forerun.report().tally.wastedTokens).toBe(USAGE.input);
  });
});

describe("backing off", () => {
  const settings = { maxWasteShare: 10 };

  test.each([
    "You have hit your ChatGPT usage limit (plus plan).",
    "ThrottlingException: Too many tokens, please wait before trying again.",
    '{"type":"overloaded_error","message":"Overloaded"}',
    "RESOURCE_EXHAUSTED",
  ])("takes %s for a rate limit", async (error) => {
    const { forerun, say } = await conversation();
    expect(await say("hi", () => forerun.recordCall({ error }))).toBe(
      "the provider's rate limit was reached",
    );
  });

  test("inject tells the throttle how large the conversation has grown, and that its context drifts", async () => {
    const script = (request, live) => ({
      ...plain(request),
      ...(!live && { usage: { ...USAGE, input: 9500 } }),
    });
    const large = await conversation({ script });
    await large.say("hi");
    large.params.history.push(...(await large.forerun.inject(large.accept())).messages);
    large.params.history.push({ role: "assistant", content: "Anything else?" });
    large.forerun.turnEnded(large.params, { contextLimit: 10_000 });
    expect(large.forerun.report().lastReason).toBe("no suggestion: compaction is near");

    const { forerun, params, say, accept, clock, until } = await conversation({ settings });
    await say("hi");
    for (const n of [1, 2]) {
      await forerun.inject(accept(), { current: { ...params, generationConfig: { n } } });
      forerun.turnEnded(params);
      await until(() => forerun.input.current);
      clock.advance(300);
    }
    expect(forerun.status(99)).toBe("not run ahead · the system prompt or context changes every turn");
  });

  test("a guess made ahead is aborted before the host has to call the model itself", async () => {
    const script = (request) =>
      request.isSuggestion && requests.length > 4 ? { fault: "hang" } : plain(request);
    const { host, forerun, play, params, requests, clock, accept, until } = await conversation({ script });
    await play("hi");
    forerun.turnEnded(params);
    await until(() => requests.length === 6);
    clock.advance(300);
    writeFileSync(join(host.cwd, "a.txt"), "changed");
    await play(accept());
    await until(() => requests[5].aborted);
    expect(requests[5].isSuggestion).toBe(true);
  });

  test.each([429, 529])("rests for a minute after a status %i", async (status) => {
    let limited = true;
    const script = (request) => (request.isSuggestion && limited ? { status } : plain(request));
    const { say, clock } = await conversation({ script });
    expect(await say("one")).toContain("the call failed");
    limited = false;
    expect(await say("two")).toBe("the provider's rate limit was reached");
    clock.advance(60_000);
    expect(await say("three")).toBe("speculated");
  });

  test("skips when compaction is near, or the cache has probably expired", async () => {
    expect(await (await conversation({ limits: { contextLimit: 4400 } })).say("hi")).toBe(
      "compaction is near",
    );
    const { say, clock, accept } = await conversation();
    await say("hi");
    clock.advance(6 * 60_000);
    expect(await say(accept())).toBe("the prompt cache has probably expired");
  });

  test.each([
    ["get no prompt cache hits", (live) => live],
    ["evict your prompt cache", (live, step) => !live || step > 0],
  ])("pauses when background calls %s, says so, and tries again later", async (reason, hits) => {
    const script = (request, live) => ({
      ...plain(request),
      usage: { ...USAGE, cached: hits(live, request.step) ? 3500 : 0 },
    });
    const { forerun, many } = await conversation({ script, settings });
    expect(await many(3, (n) => `task ${n}`)).toEqual([
      "speculated",
      "speculated",
      `background calls ${reason}`,
    ]);
    expect(forerun.status()).toBe(`forerun paused · background calls ${reason}`);
    expect(await many(11, (n) => `later ${n}`)).toContain("speculated");
  });
});

describe("the trace", () => {
  test("sibling calls that arrive together and backwards retire in order", async () => {
    const args = { file_path: "c.txt", content: "new" };
    const calls = ["write_file", "read_file"].map((name) => ({ name, args }));
    const script = (request, live) =>
      !live && !request.isSuggestion && request.step === 0 ? { calls } : plain(request);
    const { say, accept, params, events } = await conversation({
      script,
      settings: { approvalMode: "auto-edit" },
    });
    await say("hi");
    await say(accept());
    expect(params.history.at(-2).content).toBe("new");
    expect(events.find(({ type }) => type === "replayed")).toMatchObject({ retired: 4, reason: undefined });
  });

  test("is given up after a day, and the prompt then runs live", async () => {
    const { forerun, say, clock, accept } = await conversation();
    await say("hi");
    clock.advance(24 * 60 * 60_000);
    expect(forerun.status()).toBe("not run ahead · it expired");
    await say(accept());
    expect(forerun.report().tally).toMatchObject({ usedTokens: 0, liveTokens: 2 * 8200 });
  });

  test("a candidate that is shown again goes on where it was halted", async () => {
    let hang = true;
    const script = (request, live) => {
      if (request.isSuggestion) return { text: `${GUESS}\ncommit this` };
      return !live && request.step === 1 && hang ? { fault: "hang" } : plain(request);
    };
    const { forerun, play, params, requests, clock, until } = await conversation({ script });
    const asked = () => requests.filter(({ prompt, isSuggestion }) => prompt === GUESS && !isSuggestion);
    await play("hi");
    forerun.turnEnded(params);
    await until(() => asked().length === 2);
    clock.advance(300);
    hang = false;
    forerun.input.cycle();
    forerun.input.cycle();
    clock.advance(300);
    await until(() => forerun.status()?.startsWith("ready"));
    expect(asked().map(({ step }) => step)).toEqual([0, 1, 1]);
    expect(requests.some(({ prompt }) => prompt === "commit this")).toBe(false);
  });

  test("an exception while a speculation starts only skips it", async () => {
    const { host, say, accept, params } = await conversation();
    const { messages } = host;
    const user = (text) => (text === GUESS ? JSON.parse("{") : messages.user(text));
    expect(await say("hi", () => Object.assign(host, { messages: { ...messages, user } }))).toContain(
      "forerun failed",
    );
    host.messages = messages;
    await say(accept());
    expect(params.history.at(-1).content).toBe("Finished.");
  });

  test("inject serves the same trace, and gives only the prompt for any other", async () => {
    const { forerun, say, accept } = await conversation();
    await say("hi");
    expect(await forerun.inject(accept())).toMatchObject({ completed: true, messages: { length: 4 } });
    expect(await forerun.inject("other")).toMatchObject({
      completed: false,
      messages: [{ content: "other" }],
    });
  });
});

describe("what is remembered", () => {
  test("the fork's base is versioned on the system prompt and tools, and cleared by a reset", async () => {
    const { forerun, say, params } = await conversation({ settings: { suggestions: false } });
    const versions = [];
    for (const change of [
      () => {},
      () => {},
      () => params.generationConfig.tools.push("new"),
      () => params.history.splice(0, 1, { role: "system", content: "New." }),
    ]) {
      await say("hi", change);
      versions.push(forerun.params?.version);
    }
    expect(versions).toEqual([1, 1, 2, 3]);
    forerun.reset();
    expect(forerun.params).toBeUndefined();
  });

  test("the model is given the prompts that the user has typed twice", async () => {
    const { many, requests } = await conversation({ settings: { speculation: false, maxWasteShare: 10 } });
    await many(3, (n) => ["ship it", "only once", "ship it"][n]);
    const told = requests.filter(({ isSuggestion }) => isSuggestion).map(({ lastUserText }) => lastUserText);
    expect(told.map((text) => text.includes("ship it"))).toEqual([false, false, true]);
    expect(told.join()).not.toContain("only once");
  });

  test("a boundary is remembered by its code alone", async () => {
    const fetch = { calls: [{ name: "web_fetch", args: { url: "private" } }] };
    const { forerun, say, state } = await conversation({
      script: (request, live) => (live || request.isSuggestion ? plain(request) : fetch),
    });
    await say("hi");
    await forerun.close();
    expect(JSON.parse(readFileSync(join(state, "history.json"), "utf8")).boundaries).toEqual({
      "unknown-tool": 1,
    });
  });

  test.each([true, false])("with history %s, a file is kept or not", async (history) => {
    const { forerun, say, state } = await conversation({ settings: { history } });
    await say("hi");
    await forerun.close();
    expect(existsSync(join(state, "history.json"))).toBe(history);
  });
});

describe("the user's own words and habits", () => {
  const settings = { maxWasteShare: 10 };
  const guesses = (requests) => requests.filter(({ isSuggestion }) => isSuggestion).length;
  const texts = (lines) => lines.map(({ text }) => text);

  test.each([true, false])("with looseMatch %s, other words are served or not", async (looseMatch) => {
    const { forerun, say } = await conversation({ settings: { ...settings, looseMatch } });
    await say("hi");
    forerun.input.type("Run the tests, please.");
    await say(forerun.input.reword() ?? forerun.input.typed);
    expect(forerun.report().tally.usedTokens).toBe(looseMatch ? 8200 : 0);
  });

  test.for([
    ["is sent when the guess's turn has ended, with no guess between", GUESS, true, true],
    ["comes back if that turn fails", GUESS, false, false],
    ["comes back if the host submits another prompt", "other", true, false],
  ] as const)("a step that is added to a guess %s", async ([, prompt, succeeds, send]) => {
    const { forerun, say, play, params, events } = await conversation({ settings });
    await say("hi");
    forerun.input.type(`${GUESS}, then push it`);
    expect(forerun.input.acceptAddition()).toBe(GUESS);
    await play(prompt);
    expect(forerun.status()).toBe(prompt === GUESS ? 'then sends "push it"' : undefined);
    forerun.turnEnded(succeeds ? params : undefined);
    expect(events.filter(({ type }) => type === "added")).toEqual([{ type: "added", text: "push it", send }]);
    expect(forerun.input.waiting).toBe(prompt !== GUESS);
  });

  test("words are not changed for a guess that has no work", async () => {
    const { forerun, say } = await conversation({ settings: { minConfidence: 0.9 } });
    await say("hi");
    forerun.input.type("Run the tests.");
    expect(forerun.input.wording).toBeUndefined();
  });

  test("guesses that the model doubts are run once this user has kept taking them, and the reverse", async () => {
    const rated = (rating) => (request) =>
      request.isSuggestion ? { text: `${rating} ${GUESS}` } : plain(request);
    const taking = await conversation({ script: rated(0.1), settings });
    expect((await taking.many(11, () => GUESS)).slice(-2)).toEqual([
      "the guess is unsure (10%)",
      "speculated",
    ]);
    const { say } = await conversation({ script: rated(0.3), settings });
    for (let n = 0; n < 10; n++) expect(await say(`task ${n}`)).toBe("speculated");
    expect(await say("task")).toBe("you take about 15% of such guesses");
  });

  test("a guess that typing kept back is made when the box is empty, once", async () => {
    const script = (request) => (request.isSuggestion ? { fault: "hang" } : plain(request));
    const { forerun, say, clock, requests, until } = await conversation({ script, settings });
    expect(await say("hi", () => forerun.input.type("x"))).toBe("you were typing");
    forerun.input.type("");
    clock.advance(300);
    await until(() => guesses(requests) === 1);
    for (const text of ["x", ""]) forerun.input.type(text);
    clock.advance(300);
    expect(forerun.input.waiting).toBe(false);
  });

  test("a guess that is asked for is made over the budget, once at a time, and says what became of it", async () => {
    const { forerun, say, requests, until } = await conversation({ settings: { maxWasteShare: 0 } });
    forerun.ask();
    expect(forerun.status()).toBe("no guess · there is no finished turn to guess from");
    await say("hi");
    expect(await say("other")).toContain("reached the 0% budget");
    const before = guesses(requests);
    forerun.ask();
    forerun.ask();
    expect(forerun.status()).toBe("guessing…");
    await until(() => forerun.input.ghost);
    expect([guesses(requests) - before, forerun.status()]).toEqual([
      1,
      expect.stringMatching(/^not run ahead · waste/),
    ]);
  });

  test("a changed conversation keeps its guess while its last answer stands, and the new work is served", async () => {
    const { forerun, say, play, accept, params, events, until } = await conversation({ settings });
    const count = (type) => events.filter((event) => event.type === type).length;
    await say("hi");
    forerun.conversationChanged(params);
    expect(count("started")).toBe(1);
    params.model = "other";
    forerun.conversationChanged(params);
    await until(() => count("pipelined") === 2);
    expect(count("suggested")).toBe(1);
    await play(accept());
    expect(forerun.report().tally).toMatchObject({ offers: 1, usedTokens: 8200, wastedTokens: 8200 });
    forerun.turnEnded(params);
    params.history.splice(3);
    await until(() => count("suggested") === 2);
    forerun.conversationChanged(params);
    await until(() => count("suggested") === 3);
  });

  test("the log tells each turn, with what to do about each setback", async () => {
    const fetch = { calls: [{ name: "web_fetch", args: { url: "a\x1b[2Jb" } }] };
    const script = (request, live) =>
      !live && !request.isSuggestion && request.step === 1 ? fetch : plain(request);
    const { host, forerun, say, accept } = await conversation({ script, settings });
    await say("hi");
    writeFileSync(join(host.cwd, "a.txt"), "changed");
    await say(accept(), () => forerun.configure({ suggestions: false }));
    expect(texts(forerun.log(2))).toEqual([
      'Turn 2: "run the tests"',
      '  Guessed "run the tests" 60%',
      '  Ran "run the tests" ahead on main',
      "    read_file: a.txt",
      "    web_fetch: ab (not finished)",
      "  Stopped: web_fetch uses the network",
      "    → List it in safeTools if it has no effects, or in fixedAnswers if its answer is known.",
      expect.stringMatching(/^ {2}Served 1 step, saving [\d.]+ s$/),
      "  Went live: a.txt has changed",
      "    → Nothing to do if you changed it. Otherwise stop the watcher or formatter that did.",
      "  Cost: guesses 4,100 tokens · served 4,100 tokens · thrown away 4,100 tokens · live 4,100 tokens",
      "Turn 3: to come",
      "  No guess: suggestions are off",
      "    → Turn suggestions on, and leave plan mode.",
    ]);
  });

  test("the preview has a whole command, the end of its output and the whole answer, but nothing that is held", async () => {
    const commands = ["echo 'subject\n\nbody'; cat long.txt", "cat held.txt"];
    const script = (request, live) => {
      if (live || request.isSuggestion) return plain(request);
      const command = commands[request.step];
      return { text: "First.\n\nSecond.", calls: [{ name: "run_shell_command", args: { command } }] };
    };
    const { host, forerun, say } = await conversation({ script, settings: { sandbox: false } });
    host.veto = ({ args }) =>
      args.command === commands[1] ? { reason: "it may ask", hold: true } : undefined;
    writeFileSync(
      join(host.cwd, "long.txt"),
      Array.from({ length: 100 }, (_, n) => `line ${n + 1}\n`).join(""),
    );
    writeFileSync(join(host.cwd, "held.txt"), "swordfish");
    await say("hi");
    const preview = texts(await forerun.preview()).join("\n");
    expect(preview).toMatch(
      /First\.\n\n +Second\.\n.*echo 'subject\n\n +body'.*earlier lines\n +│ line 95\n.*│ line 100\n.*output not shown/s,
    );
    expect(preview + texts(forerun.log())).not.toContain("swordfish");
  });
});
