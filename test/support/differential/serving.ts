// What must, and must not, have been served in a turn that was accepted.
import assert from "node:assert/strict";
import type { Agent } from "./agent.ts";
import type { Case } from "./kinds.ts";
import type { Labels } from "./labels.ts";
import { OTHER_PROMPTS, PROMPT } from "./model.ts";
import type { User } from "./user.ts";

export interface Serving {
  /** The prompt that the host sent. */
  prompt: string | undefined;
  served: Agent["served"];
  /** How many calls of tools that can be predicted the host ran itself. */
  predicted: number;
  /** How many steps finished ahead. */
  done: number;
  /** How often the model got each request. */
  asked: number[];
  /** Whether anything but the turn changed the project. */
  edited: boolean;
}

export function mentions({ rounds }: Case, pattern: RegExp) {
  return pattern.test(JSON.stringify(rounds));
}

export function checkServing(
  given: Case,
  { prompt, served, predicted, done, asked, edited }: Serving,
  labels: Labels,
) {
  const { typed, expires, endsAt, questions, predicts } = given;
  labels.servedInAll(served.calls, given);
  if (typed && typed in OTHER_PROMPTS) assert.equal(prompt, typed, "Same: the user's prompt was not sent");
  else if (typed && prompt === PROMPT) labels.add("sent in the guess's words");
  if (expires && !questions)
    assert.ok(!labels.has("served a sandboxed command"), "Same: an expired command was served");

  const dropped = done - served.answers - served.calls.length - (predicts ? predicted : 0);
  if (edited) return void labels.add(dropped > 0 ? "conflict" : "edited with no conflict");
  // The overlay does not show one name what happens to another, so such steps are refused when applied.
  if (given.project.hardLink || mentions(given, /cp -l/)) return;
  // A command that the host has run itself may leave other times than the later steps saw.
  if (expires) return;
  if (predicts === "in other words") return;
  // A trial from the clone is only shown.
  if (labels.has("trial")) return;
  const listed = mentions(given, /"(note|peek)"/);
  // Inject stops before a listed tool, and drops what came after it.
  if (listed && given.way !== "replay") return;
  // Nor does it apply a command that is held for its look outside the project.
  if (mentions(given, /\$T|\.\.\/spare/) && given.way !== "replay") return;
  const refused = ["no", "edited", "interrupt"].some((says) => labels.has(`answered ${says}`));
  if (prompt === PROMPT && !listed && !refused)
    assert.ok(
      predicts ? dropped <= 0 : dropped === 0,
      "Once: finished steps were dropped with no outside edit",
    );
  // Typing aborts the call in flight.
  if (labels.has("halted") || (typed && endsAt)) return;
  // An edited call drops the rest, although its result may turn out to read the same.
  if (labels.has("answered edited")) return;
  const repeated = asked.filter((count) => count > 1);
  assert.deepEqual(repeated, [], "Once: a model call was repeated");
  labels.add(questions ? "checked for repeats at questions" : "checked for repeats");
}

/** No earlier yes covers a command that only prints. */
const PRINTS = /^(cat|wc|ls|grep|find|readlink|stat|git diff)\b/;

export function checkRefusals({ approved, refused }: User["commands"], heard: Set<unknown>, labels: Labels) {
  for (const command of refused) {
    if (approved.has(command) || !PRINTS.test(String(command))) continue;
    assert.ok(
      !heard.has(command),
      `Traceless: the model was sent the output of ${command}, which was refused`,
    );
    labels.add("kept a refused command's output from the model");
  }
}
