import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { writeFiles } from "../src/cli/demo/tree.ts";
import { askingHost, read, sh, write } from "./support/asking-host.ts";

function outsideFolder(files) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "forerun-outside-")));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFiles(folder, files);
  return folder;
}

describe("a file outside the project", () => {
  /** The first turn reads `lib/a.txt` live, and the guessed one makes the call that `ahead` gives. */
  async function afterOneRead(ahead, { answer = "unasked", mayAsk = () => true, ...more } = {}) {
    const files = { "a.txt": "A", "b.txt": "B", ".env": "KEY=4711", "deep/c.txt": "C" };
    const lib = outsideFolder(files);
    const turns = { first: [[read(join(lib, "a.txt"))]], go: [[ahead(lib)]] };
    const agent = await askingHost(turns, { guess: "go", mayAsk, ...more });
    const inView = (live, ahead) => ({
      files: "view",
      execute: async (call, context) =>
        context ? { text: String(await ahead(call.args, context.view)) } : live.execute(call),
    });
    const { tools } = agent.host;
    tools.read_file = inView(tools.read_file, (args, view) => view.read(args.file_path));
    tools.write_file = inView(tools.write_file, (args, view) => view.write(args.file_path, args.content));
    tools.grep = inView({}, (args, view) => view.grep(".", args));
    const [call] = await agent.next("first");
    if (answer !== "unasked") {
      agent.forerun.configure({ speculation: false });
      await agent.ask(call);
    }
    if (answer === "no") agent.no(call);
    else await agent.yes(call);
    await agent.next();
    agent.forerun.configure({ speculation: true });
    agent.forerun.turnEnded(agent.params);
    return { agent, lib, state: await agent.stopped() };
  }
  const sibling = (lib) => read(join(lib, "b.txt"));

  test("is read ahead in a folder that the conversation has read in, and checked at Tab", async () => {
    const { agent, lib, state } = await afterOneRead(sibling);
    expect([state.status, agent.requests.find(({ toolResults }) => toolResults[0] === "B")?.prompt]).toEqual([
      "completed",
      "go",
    ]);
    writeFileSync(join(lib, "b.txt"), "changed");
    expect(await agent.yes((await agent.next("go"))[0])).toBe("changed");
  });

  test.for([
    ["in a folder below", (lib) => read(join(lib, "deep/c.txt")), {}, "outside-project"],
    [
      "by a search that goes below",
      (lib) => ({ name: "grep", args: { path: lib, glob: "*.txt" } }),
      {},
      "outside-project",
    ],
    ["if it is denied", (lib) => read(join(lib, ".env")), {}, "denied-path"],
    ["by a tool that writes", (lib) => write(join(lib, "b.txt"), "new"), {}, "outside-project"],
    ["if a hook asked about the first read", sibling, { answer: "yes" }, "outside-project"],
    ["if the first read was refused", sibling, { answer: "no", mayAsk: () => false }, "outside-project"],
    ["if the host does not say when it asks", sibling, { mayAsk: () => undefined }, "outside-project"],
    ["if the host will ask", sibling, { veto: () => ({ reason: "a rule", asks: true }) }, "held"],
  ])("does not reach the model %s", async ([, ahead, options, code]) => {
    const { agent, state } = await afterOneRead(ahead, options);
    expect([state.code, agent.stepsAsked("go")]).toEqual([code, [0]]);
  });
});

describe("a read from the network", () => {
  /** A host with a stand-in for gh, and a web tool. Both note each call in one file. */
  async function withNetwork(calls, more) {
    const gh = { content: '#!/bin/sh\necho "$*" >> "$(dirname "$0")/heard"\necho open\n', mode: 0o755 };
    const bin = outsideFolder({ gh, heard: "" });
    const agent = await askingHost({ go: [calls] }, { guess: "go", mayAsk: () => false, ...more });
    const env = { PATH: `${bin}:${process.env.PATH}` };
    agent.host.tools.bash.execute = async ({ args }, { run }) => ({
      text: String((await run({ script: args.command, env })).output),
    });
    agent.host.tools.web_fetch.execute = async ({ args }) => {
      writeFileSync(join(bin, "heard"), `${args.url}\n`, { flag: "a" });
      return { text: "a page" };
    };
    return { agent, heard: () => readFileSync(join(bin, "heard"), "utf8") };
  }
  const fetchPage = { name: "web_fetch", args: { url: "docs" } };
  const allowsByName = ({ name, args }) => name === "web_fetch" || /^gh (pr|api) /.test(args.command);

  test("runs ahead where the host's rules name it", async () => {
    const calls = [
      sh("gh pr view 7 --json state | head -1"),
      sh("gh api repos/{owner}/{repo}/pulls"),
      fetchPage,
    ];
    const { agent, heard } = await withNetwork(calls, { allowsByName });
    expect((await agent.speculate()).status).toBe("completed");
    expect(heard()).toBe("pr view 7 --json state\napi repos/{owner}/{repo}/pulls\ndocs\n");
  });

  test.for([
    ["gh pr merge 7", {}],
    ["gh api repos/a/b/issues -f title=x", {}],
    ["gh api -X DELETE repos/a/b", {}],
    ["gh pr view 7 && gh issue list", {}],
    ["gh pr view 7 > out.txt", {}],
    ["gh pr view $(cat a.txt)", {}],
    ["gh pr view 7", { veto: () => ({ reason: "a rule", asks: true }) }],
    ["gh pr view 8", { mayAsk: () => true }],
  ])("does not make %s run ahead", async ([command, more]) => {
    const { agent, heard } = await withNetwork([sh(command)], { allowsByName, ...more });
    expect([(await agent.speculate()).code, heard()]).toEqual(["needs-outside", ""]);
  });

  test.for([
    [sh("gh run view 12 --log-failed 2>&1 | tail"), "gh run view"],
    [fetchPage, "web_fetch"],
  ])("is offered for the list at the second stop, and once", async ([call, entry]) => {
    const { agent, heard } = await withNetwork([call], { allowsByName: () => false });
    const offers = [];
    for (const turn of [1, 2, 3]) {
      await agent.next("hello");
      agent.forerun.turnEnded(agent.params);
      await agent.stopped(turn);
      offers.push(agent.events.filter(({ type }) => type === "notice").length);
    }
    expect([offers, heard()]).toEqual([[0, 1, 1], ""]);
    expect(agent.events.find(({ type }) => type === "notice").text).toMatch(
      new RegExp(`/forerun allow ${entry}$`),
    );
  });
});
