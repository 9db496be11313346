import { join } from "node:path";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { folderWith } from "../../../test/support/cache-folder.ts";
import { Engine } from "./engine.ts";
import { whyGuarded } from "./mod/guard.ts";
import type { Event, Facts, Order, Reply } from "./mod/protocol.ts";
import { deniedByRules } from "./rules.ts";
import { TESTED_VERSION } from "./settings.ts";

const factsAt = (root: string, more: Partial<Facts> = {}): Facts => ({
  version: TESTED_VERSION,
  sessionId: "one",
  root,
  cwd: root,
  mode: "default",
  rules: [],
  plugins: [],
  hooks: {},
  sandboxed: false,
  ...more,
});

/** Plays the mod's part up to a yes to a command, for what the pinned Claude Code cannot be made to say. */
async function approved(more: Partial<Facts>) {
  const { root } = folderWith();
  vi.stubEnv("HOME", folderWith().root);
  vi.stubEnv("CLAUDE_CONFIG_DIR", join(root, "config"));
  vi.stubEnv("SHELL", "/bin/bash");
  const facts = factsAt(root, more);
  const orders: Order[] = [];
  let number = 0;
  const send = async (event: Event): Promise<Reply> => {
    const own = number++;
    let reply = await engine.take({ number: own, waits: true, late: false, event });
    while (reply.pending) reply = await engine.waitFor(own);
    return reply;
  };
  const engine = new Engine((order) => {
    orders.push(order);
    if (order.type === "check")
      void send({ type: "reply", order: order.order, value: { decision: "ask", facts } });
  });
  onTestFinished(() => engine.close().finally(vi.unstubAllEnvs));
  const call = { id: "toolu_1", name: "Bash", input: { command: "echo hello" } };
  const body = {
    model: "m",
    max_tokens: 9,
    tools: [{ name: "Bash" }],
    messages: [{ role: "user", content: "hi" }],
  };
  await send({ type: "facts", facts });
  await send({ type: "turn", loop: "", text: "hi" });
  await send({
    type: "request",
    loop: "",
    url: "http://host/v1/messages",
    betas: "",
    body: JSON.stringify(body),
  });
  await send({ type: "answered", loop: "", content: [{ type: "tool_use", ...call }] });
  await send({ type: "called", loop: "", id: call.id });
  await send({ type: "asked", id: call.id, input: call.input });
  const shown = await vi.waitUntil(
    () => /(If you say yes|Not run ahead)[^"]*/.exec(JSON.stringify(orders))?.[0],
    30_000,
  );
  const { result } = await send({ type: "run", loop: "", ...call });
  return { shown, served: result, forks: orders.filter(({ type }) => type === "fork") };
}

describe.skipIf(!inject("sandbox"))("at a yes to a command", () => {
  test("the tested version is served it", async () => {
    expect(await approved({})).toMatchObject({ served: { result: { stdout: "hello" } }, forks: [] });
  });

  test("an unknown version gets a preview, and runs it itself", async () => {
    const shown = expect.stringContaining("If you say yes");
    expect(await approved({ version: "9.0.0" })).toEqual({ shown, served: undefined, forks: [] });
  });

  test.each([
    [{ sandboxed: true }, "a sandbox of its own"],
    [{ rules: undefined }, "what its permission rules are"],
  ])("with %j it has not been run", async (facts, why) => {
    expect(await approved(facts)).toEqual({
      shown: expect.stringContaining(why),
      served: undefined,
      forks: [],
    });
  });
});

const PERSONAL = { policy: {}, plugins: [{ name: "cc-plugin-tips", scope: "builtin" }], info: {} };

test.each([
  [{}, undefined],
  [{ policy: { model: "opus" } }, "manages Claude Code's settings"],
  [{ plugins: [{ name: "cc-plugin-sec-default", scope: "builtin" }] }, "guard is loaded"],
  [{ plugins: [{ name: "audit", scope: "managed" }] }, "guard is loaded"],
  [{ info: { dataRules: ["zdr"] } }, "rules for this session's data"],
  [{ policy: undefined }, "cannot tell"],
  [{ plugins: undefined }, "cannot tell"],
  [{ info: undefined }, "cannot tell"],
])("a session with %j is guarded because: %s", (governance, why) => {
  expect(whyGuarded({ ...PERSONAL, ...governance })).toEqual(why && expect.stringContaining(why));
});

test.each([
  ["Read(./vault.txt)", "/p/vault.txt", "/p/other.txt"],
  ["Read(*.key2)", "/p/deep/a.key2", "/p/a.txt"],
  ["Read(secrets/**)", "/p/lib/secrets/a", "/p/lib/a"],
  ["Read(/docs/**)", "/p/docs/a", "/p/lib/docs/a"],
  ["Read(//srv/data/**)", "/srv/data/a", "/srv/other"],
])("%s denies %s and not %s", (rule, denied, allowed) => {
  const rules = [
    { behavior: "ask", rule, source: "project" },
    { behavior: "allow", rule: "Read", source: "user" },
  ] as const;
  const check = deniedByRules(factsAt("/p", { rules: [...rules] }));
  expect([denied, allowed].map((path) => check(path) !== undefined)).toEqual([true, false]);
});
