import { describe, expect, test } from "vitest";
import { limitOf, startWire, type WireFormat, type WireReply } from "../../../test/support/wire.ts";
import { DIALECTS } from "../../../test/support/wire-formats.ts";
import { RequestShape } from "../../engine/match.ts";
import { priced } from "../opencode/models.ts";
import { readRequest, recordedResponse, WireForks, watchAnswer, wireMessages } from "./index.ts";

const ASKED = {
  "openai-chat": ["/chat/completions", { model: "m", stream: true, messages: [] }],
  "openai-responses": ["/responses", { model: "m", stream: true, store: false, input: [] }],
  anthropic: ["/messages", { model: "m", stream: true, max_tokens: 9000, messages: [] }],
  gemini: ["/models/m:streamGenerateContent?alt=sse&key=k3y", { contents: [] }],
} as const;
type Format = keyof typeof ASKED & WireFormat;
const FORMATS = Object.keys(ASKED) as Format[];
/** For requests that are read, or sent to a function, and reach no server. */
const NOWHERE = "http://127.0.0.1:1/v1";
const REPLY = { reasoning: "Hm, é.", text: "Voilà 😀 it is.", calls: [{ name: "ls", args: { path: "é" } }] };

function requestTo(base: string, format: Format, more: object = {}, headers = {}) {
  const [path, body] = ASKED[format];
  return readRequest({ url: base + path, headers, body: JSON.stringify({ ...body, ...more }) });
}

function fork(forks: WireForks, request, options: object = {}) {
  const history = [...request.history, wireMessages.user("go")];
  const usual = { signal: new AbortController().signal, purpose: "speculation", light: false, onChunk() {} };
  return forks.call({ ...request, history }, { ...usual, ...options } as never);
}

async function replayOf(format: Format, reply: WireReply) {
  const { url } = await startWire(format, () => reply);
  return recordedResponse(({ onChunks }) =>
    fork(new WireForks(), requestTo(url, format), { onChunk: (chunk) => onChunks([chunk]) }).then(
      () => true,
      () => false,
    ),
  );
}

const eventsOf = (format: Format): (object | string)[] =>
  DIALECTS[format].events({
    ...REPLY,
    id: "1",
    model: "m",
    signature: "c2ln",
    calls: REPLY.calls.map((call) => ({ ...call, id: "call_1" })),
    usage: { input: 30, cached: 20, output: 7 },
  });
const framed = (events: unknown[]) =>
  events
    .map((each) => `: ping\r\ndata: ${typeof each === "string" ? each : JSON.stringify(each)}\r\n\r\n`)
    .join("");
/** One byte at a time, which splits every character and line ending. */
const dripped = (text: string) =>
  new Response(ReadableStream.from([...Buffer.from(text)].map((byte) => Uint8Array.of(byte))));
const answerOf = (format: Format, events: unknown[]) =>
  fork(new WireForks(async () => new Response(framed(events))), requestTo(NOWHERE, format));

describe.each(FORMATS)("%s", (format) => {
  const limited = (limit: number, fitsLimit: boolean) => {
    const [path, body] = ASKED[format];
    const more = {
      "openai-responses": { max_output_tokens: limit },
      gemini: { generationConfig: { maxOutputTokens: limit } },
    }[format] ?? { max_tokens: limit };
    return readRequest({
      url: NOWHERE + path,
      headers: {},
      body: JSON.stringify({ ...body, ...more }),
      fitsLimit,
    });
  };

  test.each([true, false])("the output limit is matched unless the client fits it (%s)", (fitsLimit) => {
    const shape = RequestShape.of(limited(9000, fitsLimit), wireMessages);
    expect(!shape.difference(limited(8000, fitsLimit))).toBe(fitsLimit);
  });

  test("a fork asks for no more output than the window has left", async () => {
    const limits: unknown[] = [];
    const forks = new WireForks(async ({ body }) => {
      limits.push(limitOf({ body: JSON.parse(body) }));
      return new Response(framed(eventsOf(format)));
    });
    for (const room of [50_000, 5000, 10]) await fork(forks, limited(9000, true), { room });
    expect(limits).toEqual([9000, expect.toSatisfy((limit) => limit > 4900 && limit < 5000), 1024]);
  });

  test("an answer is read, and passed on and replayed byte for byte, however its bytes are split", async () => {
    const stream = framed(eventsOf(format));
    const request = requestTo(NOWHERE, format);
    const { response, answer } = watchAnswer(request, dripped(stream));
    expect(await response.text()).toBe(stream);
    expect(wireMessages.read((await answer).message)).toMatchObject({ text: REPLY.text, calls: REPLY.calls });
    expect((await answer).usage).toEqual({ input: 30, cached: 20, output: 7 });

    const chunks = [];
    const usages = [];
    const hooks = { onChunk: (chunk) => chunks.push(chunk), onUsage: (usage) => usages.push(usage) };
    expect(await fork(new WireForks(async () => dripped(stream)), request, hooks)).toEqual(await answer);
    expect(usages.at(-1)).toEqual((await answer).usage);
    const replayed = await recordedResponse(async ({ onChunks }) => onChunks(chunks) ?? true);
    expect(await replayed.text()).toBe(stream);
  });

  test("a stream that ends cleanly before its last word is a failure, wherever it ends", async () => {
    const events = eventsOf(format);
    const whole = format === "openai-chat" ? events.length - 2 : events.length;
    for (let count = 0; count < whole; count++)
      await expect(answerOf(format, events.slice(0, count))).rejects.toThrow("cut short");
    await expect(answerOf(format, events.slice(0, whole))).resolves.toBeDefined();
    const failed = [
      ...events.slice(0, 2),
      { type: "error", error: { message: "Overloaded" } },
      ...events.slice(2),
    ];
    await expect(answerOf(format, failed)).rejects.toThrow("Overloaded");
  });

  test("a joined call that is refused goes live, and one that breaks after output breaks the stream", async () => {
    expect(await replayOf(format, { status: 429 })).toBeUndefined();
    const broken = await replayOf(format, { text: "one two three four five six seven eight", cut: true });
    await expect(broken.text()).rejects.toThrow("cut short");
  });

  test("an HTTP error reaches the client as it is, and forerun with its status", async () => {
    const body = '{"error":{"message":"Slow down"}}';
    const live = new Response(body, { status: 429, headers: { "retry-after": "3" } });
    const { response, answer } = watchAnswer(requestTo(NOWHERE, format), live);
    expect([response.status, response.headers.get("retry-after"), await response.text()]).toEqual([
      429,
      "3",
      body,
    ]);
    await expect(answer).rejects.toMatchObject({ status: 429, message: "Slow down" });
  });

  test("a fork has the request's credentials, which are in nothing that can be logged", async () => {
    const { url, requests } = await startWire(format, () => "Yes.");
    const headers = {
      authorization: "k3y",
      "x-initiator": "agent",
      "content-length": "2",
      "idempotency-key": "1",
    };
    const request = requestTo(url, format, {}, headers);
    await fork(new WireForks(), { ...request, model: "fast" });
    expect(requests).toMatchObject([
      { model: "fast", headers: { authorization: "k3y", "x-initiator": "user" } },
    ]);
    expect(requests[0].headers).not.toHaveProperty("idempotency-key");
    expect(JSON.stringify(request)).not.toContain("k3y");
  });
});

test("the last event of a replay waits until the step has retired", async () => {
  const chunks = [];
  const stream = framed(eventsOf("anthropic"));
  await fork(new WireForks(async () => dripped(stream)), requestTo(NOWHERE, "anthropic"), {
    onChunk: (chunk) => chunks.push(chunk),
  });
  const retired = Promise.withResolvers<boolean>();
  const response = await recordedResponse(({ onChunks }) => onChunks(chunks) ?? retired.promise);
  const pieces: string[] = [];
  const read = response.body
    .pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (piece) => void pieces.push(piece) }));
  await expect.poll(() => pieces.join(""), { timeout: 30_000 }).toContain("message_stop");
  expect(pieces.join("")).not.toBe(stream);
  retired.resolve(true);
  await read;
  expect(pieces.join("")).toBe(stream);
});

test("a client that hangs up at the last event has had a whole answer", async () => {
  const open = new ReadableStream({
    start: (output) => output.enqueue(Buffer.from(framed(eventsOf("gemini")))),
  });
  const { response, answer } = watchAnswer(requestTo(NOWHERE, "gemini"), new Response(open));
  const reader = response.body.getReader();
  await reader.read();
  await reader.cancel();
  expect(wireMessages.read((await answer).message)).toMatchObject({ text: REPLY.text });
});

test.each([
  ["another API", "/embeddings", '{"model":"m","input":[]}'],
  ["a count of tokens", "/messages/count_tokens", '{"model":"m","messages":[]}'],
  ["Bedrock's Converse", "/model/m/converse-stream", '{"messages":[]}'],
  ["a body that is not JSON", "/chat/completions", Uint8Array.of(0x1f, 0x8b, 8)],
  ["a list for a body", "/chat/completions", "[]"],
  ["an entry that is no object", "/chat/completions", '{"model":"m","messages":[null]}'],
  ["several choices", "/chat/completions", '{"model":"m","messages":[],"n":2}'],
  ["a history that the provider keeps", "/responses", '{"model":"m","input":[],"previous_response_id":"r"}'],
  [
    "a thread that the provider keeps",
    "/messages",
    '{"model":"m","max_tokens":9,"messages":[],"thread":{"type":"create"}}',
  ],
  ["a stream without events", "/models/m:streamGenerateContent", '{"contents":[]}'],
  [
    "a signed body",
    "/chat/completions",
    '{"model":"m","messages":[]}',
    { authorization: "AWS4-HMAC-SHA256 x" },
  ],
])("%s is left to pass through", (_, path, body, headers = {}) => {
  expect(readRequest({ url: NOWHERE + path, headers, body })).toBeUndefined();
});

describe("matching", () => {
  const marker = { cache_control: { type: "ephemeral" } };
  const talk = ({
    text = "hi",
    input = {},
    result = "ok",
    image = "AA",
    mark = {},
    system = "Be brief.",
  }) => ({
    system: [{ type: "text", text: system, ...mark }],
    messages: [
      {
        role: "user",
        content: [
          { type: "text", text, ...mark },
          { type: "image", source: image, ...mark },
        ],
      },
      { role: "assistant", content: [{ type: "tool_use", id: "1", name: "ls", input, ...mark }] },
      { role: "user", content: [{ type: "tool_result", tool_use_id: "1", content: result, ...mark }] },
    ],
  });
  const difference = (more: object, headers = {}, base = NOWHERE) =>
    RequestShape.of(requestTo(NOWHERE, "anthropic", talk({})), wireMessages).difference(
      requestTo(base, "anthropic", more, headers),
    )?.reason;

  test("ignores cache markers and headers that name the request", () => {
    expect(difference({ ...talk({ mark: marker }), ...marker }, { "x-request-id": "2" })).toBeUndefined();
  });

  test.each([
    { text: "hi " },
    { input: marker },
    { result: "ok\n" },
    { image: "AB" },
    { system: "Be long." },
  ])("notices %j", (change) => expect(difference(talk(change))).toMatch(/changed/));

  test("notices another option, model, feature or server", () => {
    expect(difference({ ...talk({}), temperature: 1 })).toMatch(/options changed/);
    expect(difference({ ...talk({}), model: "n" })).toMatch(/model changed/);
    expect(difference(talk({}), { "anthropic-beta": "long" })).toMatch(/options changed/);
    expect(difference(talk({}), {}, `${NOWHERE}/other`)).toMatch(/options changed/);
  });
});

test.each([
  ["openai-chat", { web_search_options: {} }],
  ["openai-responses", { tools: [{ type: "web_search" }] }],
  ["anthropic", { tools: [{ type: "web_search_20250305", name: "web_search" }] }],
  ["anthropic", { mcp_servers: [{ name: "search" }] }],
  ["gemini", { tools: [{ googleSearch: {} }] }],
] as const)("%s with %j is not run ahead, and its guess has no such tool", async (format, tools) => {
  const { url, requests } = await startWire(format, () => "Yes.");
  const request = requestTo(url, format, tools);
  await expect(fork(new WireForks(), request)).rejects.toThrow(/the provider runs .* itself/);
  await fork(new WireForks(), request, { purpose: "suggestion" });
  expect(requests.map(({ body }) => /search/i.test(JSON.stringify(body)))).toEqual([false]);
});

test("a guess keeps Anthropic's thinking budget and its marker off the question; a fast model does not think", async () => {
  const { url, requests } = await startWire("anthropic", () => "Yes.");
  const request = requestTo(url, "anthropic", {
    thinking: { type: "enabled", budget_tokens: 4000 },
    cache_control: { type: "ephemeral" },
    messages: [{ role: "assistant", content: "Hi." }],
  });
  const guess = { purpose: "suggestion", maxOutputTokens: 256 };
  await fork(new WireForks(), request, guess);
  await fork(new WireForks(), request, { ...guess, light: true });
  expect(
    requests.map(({ body, marked }) => [body.max_tokens, body.thinking, body.cache_control, marked]),
  ).toEqual([
    [4256, { type: "enabled", budget_tokens: 4000 }, undefined, [0]],
    [256, undefined, undefined, [0]],
  ]);
});

test("chat calls come in pieces, with their signatures, and malformed arguments name no tool", async () => {
  const delta = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
  const piece = (index: number, text: string, id?: string, more = {}) =>
    delta({ tool_calls: [{ index, id, function: { name: id && "ls", arguments: text }, ...more }] });
  const thought = (more: object) =>
    delta({ reasoning_details: [{ type: "reasoning.text", index: 0, ...more }] });
  const extra_content = { google: { thought_signature: "c2ln" } };
  const { message } = await answerOf("openai-chat", [
    ...[thought({ text: "Hm" }), thought({ text: ".", signature: "s" })],
    ...[piece(0, '{"a":', "A", { extra_content }), piece(1, "", "B"), piece(0, " 1}"), piece(1, '{"b', "C")],
    delta({}, "tool_calls"),
  ]);
  expect(wireMessages.read(message)).toMatchObject({
    calls: [{ id: "A", args: { a: 1 } }, { id: "B", name: "ls" }, { name: "ls with malformed arguments" }],
  });
  expect(message.entries).toMatchObject([
    {
      reasoning_details: [{ text: "Hm.", signature: "s" }],
      tool_calls: [{ extra_content, function: { arguments: '{"a":1}' } }, {}, {}],
    },
  ]);
});

test("Gemini's signature on a last, empty piece stays with the text, and a malformed call is a failure", async () => {
  const event = (part: object, finishReason?: string) => ({
    candidates: [{ content: { parts: [part] }, finishReason }],
  });
  const { message } = await answerOf("gemini", [
    event({ text: "Hi." }),
    event({ text: "", thoughtSignature: "s" }, "STOP"),
  ]);
  expect(message.entries).toEqual([{ role: "model", parts: [{ text: "Hi.", thoughtSignature: "s" }] }]);
  await expect(answerOf("gemini", [event({}, "MALFORMED_FUNCTION_CALL")])).rejects.toThrow("MALFORMED");
});

test.each(["openai-chat", "openai-responses", "gemini"] as const)(
  "a guess on %s has no output limit where the client's request had none",
  async (format) => {
    const { url, requests } = await startWire(format, () => "Yes.");
    await fork(new WireForks(), requestTo(url, format), { purpose: "suggestion", maxOutputTokens: 256 });
    expect(requests.map(limitOf)).toEqual([undefined]);
  },
);

test("X-Initiator says agent for a guess, whatever the last request said", async () => {
  const { url, requests } = await startWire("openai-chat", () => "Yes.");
  await fork(new WireForks(), requestTo(url, "openai-chat", {}, { "x-initiator": "user" }), {
    purpose: "suggestion",
  });
  expect(requests[0].headers["x-initiator"]).toBe("agent");
});

test.each([
  ["anthropic", "tool_use"],
  ["openai-chat", "tool_calls"],
] as const)("on %s an answer that fills the model's window is cut off", async (format, reason) => {
  const stream = framed(eventsOf(format)).replace(
    `_reason":"${reason}"`,
    '_reason":"model_context_window_exceeded"',
  );
  const request = requestTo(NOWHERE, format, { max_tokens: 9000 });
  const answer = fork(new WireForks(async () => new Response(stream)), request, { room: 2000 });
  await expect(answer).rejects.toThrow("the model's window is nearly full");
});

test.each([
  ["anthropic", '"cache_creation_input_tokens":0', '"cache_creation_input_tokens":6', 36],
  ["openai-chat", '"cached_tokens":20', '"cached_tokens":20,"cache_write_tokens":6', 30],
  ["openai-chat", '"cached_tokens":20', '"cached_tokens":20,"cache_creation_input_tokens":6', 30],
  ["openai-responses", '"cached_tokens":20', '"cached_tokens":20,"cache_write_tokens":6', 30],
] as const)("cache writes on %s are counted and priced", async (format, given, writing, input) => {
  const stream = framed(eventsOf(format)).replaceAll(given, writing);
  const { usage } = await fork(new WireForks(async () => new Response(stream)), requestTo(NOWHERE, format));
  expect(usage).toEqual({ input, cached: 20, cacheWritten: 6, output: 7 });
  const costAt = (write: number) =>
    priced(usage, { cost: [{ input: 4, output: 10, cache: { read: 1, write } }] }).cost * 1e6;
  expect(costAt(5)).toBeCloseTo((input - 26) * 4 + 20 + 6 * 5 + 70);
  expect(costAt(0)).toBeCloseTo((input - 20) * 4 + 20 + 70);
});

describe("a system message in mid-conversation", () => {
  const said = (role: string, content: unknown) => ({ role, content });
  const effort = { role: "system", content: [], output_config: { effort: "low" } };
  const TALK = [said("user", "hi"), said("system", "It is late."), effort, said("assistant", "Hi.")];
  const sent = async (format: Format, messages: object[], options: object, from = 0) => {
    const { url, requests } = await startWire(format, () => "Yes.");
    const request = requestTo(url, format, { messages });
    await fork(new WireForks(), { ...request, history: request.history.slice(from) }, options);
    return requests[0].items.map(({ role, content }) => `${role} ${content}`);
  };
  const guess = { purpose: "suggestion", light: true };

  test("is left out of a fast model's guess, also where the recent history begins with it", async () => {
    const prompted = [said("system", "Be brief."), ...TALK];
    expect(await sent("openai-chat", prompted, guess)).toEqual([
      "system Be brief.",
      "user hi",
      "assistant Hi.",
      "user go",
    ]);
    expect(await sent("anthropic", TALK, guess, 1)).toEqual(["assistant Hi.", "user go"]);
  });

  test("reaches a fast model's work as the user's, and the conversation's own model as it is", async () => {
    expect(await sent("anthropic", TALK, { light: true })).toEqual([
      "user hi",
      "user It is late.",
      "assistant Hi.",
      "user go",
    ]);
    expect(await sent("anthropic", TALK, { purpose: "suggestion" })).toContain("system It is late.");
  });
});
