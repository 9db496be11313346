import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { smallHost } from "../../../test/support/small-host.ts";
import { Forerun } from "../../conversation/forerun.ts";
import { readSettings } from "../settings-file.ts";
import { BetweenTurns } from "./between-turns.ts";
import { Commands } from "./commands.ts";

const GUESS = "fix it";
const WRITE = { name: "write_file", args: { file_path: "a.txt", content: "one\ntwo\n" } };

/** A coordinator with the kit's parts around it, as a host puts them together. */
async function kit() {
  const folder = mkdtempSync(join(tmpdir(), "forerun-kit-"));
  vi.stubEnv("FORERUN_STATE_DIR", folder);
  const script = ({ isSuggestion, step }) =>
    isSuggestion ? `0.9 ${GUESS}` : step === 0 ? { calls: [WRITE] } : "Done.";
  const { host, params, requests, read } = await smallHost(script, { "a.txt": "one\n" });
  const files = { user: join(folder, "forerun.json") };
  let { settings } = await readSettings(files);
  const forerun = new Forerun(host, { settings });
  onTestFinished(async () => {
    await forerun.close();
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true, force: true });
  });
  const turn = { idle: true };
  const commands = new Commands(forerun, {
    files,
    settings: () => settings,
    async reload(unsaved) {
      settings = { ...(await readSettings(files)).settings, ...unsaved };
      forerun.configure(settings);
    },
    isIdle: () => turn.idle,
    findModel: (name) => (name === "quick" ? { name: "lab/quick" } : { problem: "unknown model" }),
  });
  const between = new BetweenTurns(forerun);
  async function ready() {
    between.turnEnded(params);
    await vi.waitUntil(() => forerun.status()?.startsWith("ready"), { timeout: 30_000, interval: 5 });
  }
  return { forerun, commands, between, params, requests, read, ready, turn, file: files.user };
}

describe("/forerun", () => {
  test("previews only what has run ahead, and then has it in the log and the report", async () => {
    const { commands, ready } = await kit();
    expect(await commands.run("preview")).toEqual({ type: "notice", text: "Nothing to preview" });
    await ready();
    expect(await commands.run(" preview ")).toEqual({ type: "preview" });
    expect(JSON.stringify(await commands.run("log 1"))).toContain(GUESS);
    expect(await commands.run("")).toMatchObject({
      type: "lines",
      title: expect.stringMatching(/^forerun is on/),
    });
  });

  test("refuses what it does not know, and draws no escape from it", async () => {
    const { commands } = await kit();
    for (const argument of ["log 0", "log x", "off now", "\x1b]0;title\x07\x1b[2Jboo"]) {
      const reply = await commands.run(argument);
      expect(reply).toMatchObject({
        warning: true,
        text: expect.stringMatching(/^\/forerun takes .*preview/),
      });
      expect(reply.text).not.toContain("\x1b");
    }
  });

  test("off is saved, and takes effect even where it cannot be", async () => {
    const { commands, forerun, ready, file } = await kit();
    expect(await commands.run("off")).toMatchObject({ text: "forerun is off" });
    expect(JSON.parse(readFileSync(file, "utf8"))).toEqual({ suggestions: false });
    await commands.run("on");
    await ready();
    writeFileSync(file, "{ broken");
    expect(await commands.run("off")).toMatchObject({ warning: true, text: expect.stringContaining(file) });
    expect([forerun.input.ghost, readFileSync(file, "utf8")]).toEqual([undefined, "{ broken"]);
    expect(await commands.run("")).toMatchObject({ title: "forerun is off" });
  });

  test("fast saves a model that the host knows, and off clears it", async () => {
    const { commands, file } = await kit();
    expect((await commands.run("fast quick")).text).toBe("Fast model: lab/quick makes the suggestions");
    expect(await commands.run("fast other")).toMatchObject({ warning: true });
    expect(JSON.parse(readFileSync(file, "utf8"))).toEqual({ fastModel: "lab/quick" });
    expect((await commands.run("fast off")).text).toMatch(/^No fast model/);
  });

  test("undo says what it will restore, and does it only when confirmed between turns", async () => {
    const { commands, forerun, between, params, ready, read, turn } = await kit();
    expect((await commands.run("undo")).type).toBe("lines");
    await ready();
    const { messages } = await forerun.inject(GUESS);
    between.turnEnded({ ...params, history: [...params.history, ...messages] });
    const question = await commands.run("undo");
    expect([question.type, JSON.stringify(question.lines)]).toEqual([
      "question",
      expect.stringContaining("a.txt"),
    ]);
    turn.idle = false;
    expect([(await question.confirm()).warning, read("a.txt")]).toEqual([true, "one\ntwo\n"]);
    turn.idle = true;
    await question.confirm();
    expect(read("a.txt")).toBe("one\n");
  });

  test("guess brings back a dismissed suggestion, but not during a turn", async () => {
    const { commands, forerun, ready, turn } = await kit();
    await ready();
    forerun.input.dismiss();
    turn.idle = false;
    expect([(await commands.run("guess")).type, forerun.input.ghost]).toEqual(["notice", undefined]);
    turn.idle = true;
    await commands.run("guess");
    expect(forerun.input.ghost?.text).toBe(GUESS);
  });
});

describe("a change between turns", () => {
  test("of the model keeps the suggestion, and drops its work", async () => {
    const { between, forerun, ready } = await kit();
    await ready();
    between.changed("model");
    expect([forerun.input.ghost?.text, forerun.canPreview]).toEqual([GUESS, false]);
    expect(forerun.status()).toContain("the model changed");
  });

  test("to another point of the conversation drops the suggestion for good", async () => {
    const { between, forerun, ready } = await kit();
    await ready();
    between.changed("rewind");
    forerun.ask();
    expect([forerun.input.ghost, forerun.status()]).toEqual([undefined, expect.stringMatching(/^no guess/)]);
  });

  test("that comes during the last answer keeps a guess from being made, until the next request", async () => {
    const { between, forerun, params, ready } = await kit();
    between.changed("compaction");
    between.turnEnded(params);
    expect([forerun.input.waiting, forerun.report().lastReason]).toEqual([
      false,
      expect.stringContaining("compacted"),
    ]);
    between.requested();
    await ready();
  });
});
