import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { abortSpeculation, acceptSpeculation, startSpeculation } from "../src/index.ts";
import { smallHost } from "./support/small-host.ts";
import { scriptTurns } from "./support/turns.ts";

/** Speculates on one command, in which `URL` stands for a server on loopback whose `/builds/` is listed. */
async function speculated(command: string, { listed = true } = {}) {
  const server = { answer: "passing", heard: [] as string[] };
  const listener = createServer((request, response) => {
    server.heard.push(`${request.method} ${request.url}`);
    response.end(server.answer);
  }).listen(0, "127.0.0.1");
  await once(listener, "listening");
  onTestFinished(() => void listener.close());
  const url = `http://127.0.0.1:${(listener.address() as AddressInfo).port}`;

  const calls = [{ name: "bash", args: { command: command.replaceAll("URL", url) } }];
  const script = scriptTurns({ "go on": { steps: [{ calls }, "Done."] } });
  const { host, params, requests } = await smallHost(script, { "a.txt": "private", ".env": "KEY=4711" });
  const bash = {
    files: "view",
    execute: async ({ args }, { run }) => ({
      text: String((await run({ script: args.command, env: { PATH: process.env.PATH } })).output),
    }),
  };
  const speculation = startSpeculation({ ...host, tools: { bash } }, params, "go on", {
    pipeline: false,
    approvalMode: "yolo",
    networkCommands: listed ? [`curl ${url}/builds/*`] : undefined,
  });
  onTestFinished(() => abortSpeculation(speculation));
  await speculation.settled;
  return { server, speculation, requests };
}

test("a listed command runs ahead, and again on accept", async () => {
  const { server, speculation } = await speculated("curl -s URL/builds/7 | head -1");
  expect([speculation.state.status, server.heard]).toEqual(["completed", ["GET /builds/7"]]);
  const { completed, messages } = await acceptSpeculation(speculation);
  expect([completed, messages[2].content, server.heard.length]).toEqual([true, "passing", 2]);
});

test("a listed command is not served once the server answers differently", async () => {
  const { server, speculation } = await speculated("curl -s URL/builds/7");
  server.answer = "failing";
  const accepted = await acceptSpeculation(speculation);
  expect(accepted).toMatchObject({ completed: false, reason: "a command's output changed" });
  expect(JSON.stringify(accepted.messages)).not.toContain("passing");
});

test.for([
  ["curl -s URL/builds/7", false],
  ["curl -s URL/admin", true],
  ["curl -s URL/builds/7; rm a.txt", true],
  ["curl -s URL/builds/$(cat a.txt)", true],
  ["curl -s -d @a.txt URL/builds/7", true],
  ["curl -s URL/builds/7; cat .env", true],
] as const)("the server hears nothing of %s (with a list: %s)", async ([command, listed]) => {
  const { server, speculation, requests } = await speculated(command, { listed });
  expect([speculation.state.status, server.heard, requests.length]).toEqual(["boundary", [], 1]);
});
