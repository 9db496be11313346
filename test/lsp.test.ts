import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { tool } from "ai";
import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { agent, call, story } from "./support/wire-agent.ts";

const TSC = resolve(import.meta.dirname, "../node_modules/typescript/bin/tsc");
const FILES = {
  "tsconfig.json": '{ "compilerOptions": { "noLib": true, "types": [] } }',
  "a.ts": "export const size = 1 as number;\n",
  "b.ts": 'import { size } from "./a";\nexport const copy = size;\n',
  ".env": "KEY=1\n",
};
const AS_STRING = 'export const size = "1" as string;\n';
const hover = (path = "b.ts") => ({ calls: [call("lsp", { path, line: 1, character: 14 })] });
const EDIT = { calls: [call("write_file", { path: "a.ts", content: AS_STRING })] };

/** TypeScript's language server, over JSON-RPC with Content-Length framing. */
function languageServer(root: string) {
  const child = spawn(process.execPath, [TSC, "--lsp", "--stdio"], {
    cwd: root,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.stdin.end();
    await exited;
  });
  const waiting: ((result: unknown) => void)[] = [];
  const send = (message: object) => {
    const json = JSON.stringify({ jsonrpc: "2.0", ...message });
    child.stdin.write(`Content-Length: ${Buffer.byteLength(json)}\r\n\r\n${json}`);
  };
  const ask = (method: string, params: object) =>
    new Promise((resolve) => send({ id: waiting.push(resolve) - 1, method, params }));
  let unread = "";
  child.stdout.setEncoding("latin1").on("data", (text) => {
    unread += text;
    for (;;) {
      const [header, length] = /^Content-Length: (\d+).*?\r\n\r\n/s.exec(unread) ?? [];
      if (!header || unread.length < header.length + Number(length)) return;
      const { id, method, result, error } = JSON.parse(
        unread.slice(header.length, header.length + Number(length)),
      );
      unread = unread.slice(header.length + Number(length));
      if (!method) waiting[id](result ?? error);
      else if (id !== undefined) send({ id, result: null });
    }
  });
  const ready = ask("initialize", {
    processId: process.pid,
    rootUri: pathToFileURL(root),
    capabilities: {},
  }).then(() => send({ method: "initialized", params: {} }));
  return { ready, send, ask };
}

/** An unmodified tool whose server reads the real tree, which is all that it can see. */
async function withLsp(steps, approvalMode = "auto-edit") {
  const queries: string[] = [];
  const tools = (root: string) => {
    const { ready, send, ask } = languageServer(root);
    const uriOf = (path: string) => pathToFileURL(resolve(root, path));
    const lsp = tool({
      inputSchema: z.object({ path: z.string(), line: z.number(), character: z.number() }),
      async execute({ path, ...position }) {
        queries.push(path);
        await ready;
        send({
          method: "workspace/didChangeWatchedFiles",
          params: { changes: [{ uri: uriOf("a.ts"), type: 2 }] },
        });
        const text = readFileSync(resolve(root, path), "utf8");
        const textDocument = { uri: uriOf(path), languageId: "typescript", version: queries.length, text };
        send({ method: "textDocument/didOpen", params: { textDocument } });
        return ask("textDocument/hover", { textDocument, position });
      },
    });
    return { lsp };
  };
  const script = story(...steps, "Done.");
  const program = await agent({
    script,
    files: FILES,
    tools,
    speculate: { lsp: true },
    settings: { approvalMode },
  });
  /** Accepts, and gives the type that each query found. */
  const types = async () =>
    (await program.say("fix it")).steps
      .flatMap((step) => step.toolResults)
      .flatMap(({ output }) => /copy: (\w+)/.exec(JSON.stringify(output))?.[1] ?? []);
  return { ...program, queries, types };
}

test.each(["default", "auto-edit", "yolo"])("a query runs ahead in %s mode, and is served", async (mode) => {
  const { speculate, types, queries, asked } = await withLsp([hover()], mode);
  expect(await speculate()).toEqual({ status: "completed" });
  expect([await types(), queries, asked()]).toEqual([["number"], ["b.ts"], [0, 1]]);
});

test("a query after a write is a boundary, and sees the write when it runs live", async () => {
  const { speculate, types, queries, asked } = await withLsp([hover(), EDIT, hover()]);
  expect(await speculate()).toMatchObject({ status: "boundary", reason: "lsp cannot see the edits" });
  expect(queries).toHaveLength(1);
  expect([await types(), queries.length, asked()]).toEqual([["number", "string"], 2, [0, 1, 2, 3]]);
});

test("an answer is not served once the user has changed a file that the query did not name", async () => {
  const { speculate, types, at } = await withLsp([hover()]);
  await speculate();
  writeFileSync(at("a.ts"), AS_STRING);
  expect(await types()).toEqual(["string"]);
});

test.each([
  [".env", /\.env/],
  ["../home/c.ts", /outside the project/],
])("a query about %s never reaches the server", async (path, reason) => {
  const { speculate, queries } = await withLsp([hover(path)]);
  expect(await speculate()).toMatchObject({ status: "boundary", reason: expect.stringMatching(reason) });
  expect(queries).toEqual([]);
});
