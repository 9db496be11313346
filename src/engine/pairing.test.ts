import { expect, test } from "vitest";
import { ensureToolResultPairing } from "./pairing.ts";

/** Messages with all results in one, and ids only where given, as Gemini has them. */
const access = {
  read: ({ calls, results, text = "" }) =>
    results ? { role: "tool", results } : calls ? { role: "assistant", text, calls } : { role: "user", text },
  keep(message, positions) {
    const key = message.calls ? "calls" : "results";
    return positions.length > 0 || message.text
      ? { ...message, [key]: positions.map((at) => message[key][at]) }
      : undefined;
  },
};
const edit = (file, id?) => ({ id, name: "edit", args: { file } });

test("of two calls of one tool with a boundary between them, the first is kept", () => {
  const paired = ensureToolResultPairing([{ calls: [edit("a"), edit("b")] }, { results: [{}] }], access);
  expect(paired).toEqual([{ calls: [edit("a")] }, { results: [{}] }]);
});

test("ids decide where there are any, and a result with no call goes", () => {
  const messages = [{ calls: [edit("a", "1"), edit("b", "2")] }, { results: [{ id: "2" }, { id: "9" }] }];
  expect(ensureToolResultPairing(messages, access)).toEqual([
    { calls: [edit("b", "2")] },
    { results: [{ id: "2" }] },
  ]);
});

test("an id that a later answer uses again pairs nothing before it", () => {
  const messages = [
    { calls: [edit("a", "0")] },
    { text: "stop" },
    { calls: [edit("b", "0")] },
    { results: [{ id: "0" }] },
  ];
  const paired = ensureToolResultPairing(messages, access);
  expect(paired).toEqual(messages.slice(1));
  expect(paired[1]).toBe(messages[2]);
});

test("a host that cannot cut its messages is told so", () => {
  expect(() => ensureToolResultPairing([{ calls: [edit("a")] }], { read: access.read })).toThrow(
    /messages\.keep/,
  );
});
