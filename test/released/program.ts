// A program as it could be written against the first release (354bb73). It must compile and run unchanged.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Prefetcher, ReadCache, readAndCache, testPairHeuristic } from "../../src/cache/index.ts";
import * as forerun from "../../src/index.ts";

type Message = { role: "user" | "assistant" | "tool"; text: string; calls?: forerun.ToolCall[]; id?: string };

export type ReleasedTypes = [
  ...[forerun.Accepted<Message>, forerun.ApplyResult, forerun.ApprovalMode, forerun.CacheSafeParams<Message>],
  ...[forerun.Candidate, forerun.Clock, forerun.Command, forerun.CommandResult, forerun.DisplayItem],
  ...[
    forerun.FollowupChange,
    forerun.ForerunEvent,
    forerun.ForerunOptions,
    forerun.Ghost,
    forerun.GlobOptions,
  ],
  ...[
    forerun.GrepLine,
    forerun.GrepOptions,
    forerun.HostTool,
    forerun.MessageSummary,
    forerun.ModelCallOptions,
  ],
  ...[
    forerun.PreviewLine,
    forerun.ProjectView,
    forerun.Report,
    forerun.Settings,
    forerun.Speculation<Message>,
  ],
  ...[forerun.SpeculationEvent, forerun.SpeculationOptions, forerun.SpeculationState, forerun.Suggestions],
  ...[
    forerun.ToolContext,
    forerun.ToolDisplay,
    forerun.ToolKind,
    forerun.ToolResult,
    forerun.TurnEnd,
    forerun.Usage,
  ],
];

const SETTINGS: forerun.Settings = {
  suggestions: true,
  speculation: true,
  approvalMode: "auto-edit",
  deniedPaths: ["private/"],
  sandbox: false,
  acceptOnEnter: false,
  fastModel: "",
  speculateOn: "main",
  minConfidence: 0.2,
  maxWasteShare: 0.25,
  maxTokens: 200_000,
  expiryMinutes: 30,
  readCache: true,
  history: false,
};

function hostIn(cwd: string): forerun.Host<Message> {
  const reply = ({ role, text }: Message): Message => {
    if (role === "tool") return { role: "assistant", text: `Saw ${text}` };
    if (text.startsWith(forerun.SUGGESTION_PROMPT)) return { role: "assistant", text: "0.9 write the note" };
    const name = text.split(" ")[0] ?? "";
    return { role: "assistant", text: "", calls: [{ id: "1", name, args: { path: "note.txt" } }] };
  };
  return {
    cwd,
    callModel: async ({ history }) => ({
      message: reply(history.at(-1) as Message),
      usage: { input: 9, output: 1 },
    }),
    messages: {
      user: (text) => ({ role: "user", text }),
      toolResults: (results) =>
        results.map(({ call, result }) => ({ role: "tool", id: call.id, text: result.text })),
      read: ({ role, text, calls = [], id }) =>
        role === "tool"
          ? { role, results: [{ id }] }
          : role === "user"
            ? { role, text }
            : { role, text, calls },
      keep: () => undefined,
    },
    tools: {
      write: {
        async execute({ args }) {
          writeFileSync(String(args.path), "noted", { flag: "a" });
          return { text: "written" };
        },
      },
      search: {
        kind: "search",
        files: "view",
        async execute(_, { view }) {
          const files = await view.glob("*.txt", { asFd: { requireGit: false } });
          const lines = await view.grep("noted", { asRipgrep: true });
          return { text: `${files.length} file, ${lines.length} line` };
        },
      },
      refuse: { kind: "pure", execute: () => Promise.reject(new forerun.Boundary("not now")) },
    },
  };
}

export async function main(cwd: string): Promise<void> {
  const host = hostIn(cwd);
  const note = join(cwd, "note.txt");
  const params = { model: "main", generationConfig: {}, history: [] as Message[] };

  const events: string[] = [];
  const agent = new forerun.Forerun(host, { settings: SETTINGS, onEvent: ({ type }) => events.push(type) });
  await agent.ready;
  agent.recordCall({ request: params, usage: { input: 100, output: 10 }, ms: 5 });
  agent.turnEnded(params, { cacheTtlMs: 60_000, contextLimit: 100_000 });
  while (!agent.status(80)?.startsWith("ready") || !events.includes("pipelined")) await sleep(5);
  assert.equal(agent.input.ghost?.text, "write the note");
  assert.ok(agent.canPreview && (await agent.preview())?.some(({ tone }) => tone === "added"));
  const prompt = agent.input.accept() as string;
  agent.submit(prompt);
  const answer = await agent.answer({ ...params, history: [host.messages.user(prompt)] }, { onChunks() {} });
  assert.equal((await agent.retire(answer?.message.calls?.[0] as forerun.ToolCall))?.text, "written");
  assert.equal(String(await agent.read("note.txt")), "noted");
  agent.mention("note.txt");
  agent.recordCacheRefresh();
  agent.invalidate("the model changed");
  agent.turnEnded(undefined);
  assert.equal(agent.report().tally.accepts, 1);
  agent.configure({ speculation: false });
  assert.deepEqual((await agent.inject("anything")).messages, [host.messages.user("anything")]);
  agent.reset();
  await agent.close();

  const search = forerun.startSpeculation(host, params, "search it", { sandbox: false, maxTokens: 1000 });
  await search.settled;
  const accepted = await forerun.acceptSpeculation(search, { current: params });
  assert.deepEqual(accepted.items.at(-1), { type: "assistant", text: "Saw 1 file, 1 line" });
  assert.deepEqual([accepted.pipelinedSuggestion, search.usage.length], ["write the note", 3]);
  await assert.rejects(forerun.acceptSpeculation(search), forerun.ForerunError);

  const refused = forerun.startSpeculation(host, params, "refuse it", { pipeline: false });
  await refused.settled;
  assert.ok(refused.state.status === "boundary" && refused.state.reason === "not now");
  const { messages, pendingCalls, resume } = await forerun.acceptSpeculation(refused);
  assert.deepEqual([pendingCalls.length, resume([{ text: "ok" }]).length], [1, 3]);
  assert.equal(forerun.ensureToolResultPairing(messages, host.messages).length, 1);
  await forerun.abortSpeculation(refused);

  assert.equal(
    (await forerun.generateSuggestions(host, params, { habits: ["go"] })).candidates[0]?.confidence,
    0.9,
  );
  assert.equal(
    (await forerun.runForkedQuery(host, params, forerun.SUGGESTION_PROMPT)).text,
    "0.9 write the note",
  );
  assert.deepEqual(["ls", "rm a"].map(forerun.isShellCommandReadOnlyAST), [true, false]);

  const overlay = new forerun.OverlayFs(cwd);
  const [writing, reading] = [{ path: "note.txt" }, { path: "note.txt" }];
  await forerun.rewritePathArgs(writing, overlay);
  writeFileSync(writing.path, "again");
  await forerun.resolveReadPaths(reading, overlay);
  assert.equal(reading.path, overlay.resolveReadPath("note.txt"));
  await assert.rejects(overlay.redirectWrite("../outside"), forerun.OutsideProjectError);
  assert.deepEqual([await overlay.applyToReal(), readFileSync(note, "utf8")], [{ kind: "applied" }, "again"]);
  await overlay.cleanup();

  const input = new forerun.FollowupController({ onChange() {} });
  input.offer([{ text: "go on", confidence: 1 }], { immediate: true });
  input.type("go");
  assert.deepEqual([input.ghost?.rest, input.cycle(), input.accept()], [" on", false, "go on"]);

  const cache = new ReadCache({ maxBytes: 1000, ttlMs: 1000 });
  const prefetcher = new Prefetcher(cache, { workers: 1, heuristic: testPairHeuristic });
  assert.equal(String((await readAndCache(cache, note)).bytes), "again");
  prefetcher.start();
  await prefetcher.stop();
}
