// What a turn is about, and what happens around it: questions, other words, expiry, listed tools, an undo. Each
// kind of case has one of these for certain, and some of the others by chance.
import * as fc from "fast-check";
import { casesIn, chance, edit, oneOf, sometimes, type Theme, weighted } from "./cases.ts";
import { OTHER_PROMPTS, SAME_PROMPTS } from "./model.ts";

const SHARES = {
  plain: 18,
  questions: 20,
  "same words": 2,
  "other words": 6,
  expiry: 4,
  "listed tools": 5,
  "predicted tools": 10,
  commits: 10,
  waits: 4,
  "folder times": 7,
  neighbours: 7,
  undo: 7,
};
export type Kind = keyof typeof SHARES;
export const KINDS = Object.keys(SHARES) as Kind[];
const THEMES: Theme[] = ["commits", "waits", "folder times", "neighbours"];

const answer = fc.record({
  says: weighted([8, oneOf(["yes"])], [3, oneOf(["no", "edited", "interrupt"])]),
  /** What the user waits for, or how many milliseconds. */
  after: fc.oneof(oneOf(["at once", "the effect"]), oneOf(["the rest of the turn"]), fc.nat(60)),
  /** Made while the question is open. */
  edit: sometimes(25, fc.oneof(edit, oneOf(["of the call's own file"]))),
});
export type Answer = typeof answer extends fc.Arbitrary<infer Value> ? Value : never;

const questions = fc.record({
  about: weighted([1, oneOf(["commands", "everything"])], [3, oneOf(["changes"])]),
  /** Whether the host can say beforehand which calls it will ask about. */
  foreseen: fc.boolean(),
  /** Whether there is a guess to accept. Otherwise the first question starts the work. */
  guessed: chance(35),
  /** Used in a circle. */
  answers: fc.array(answer, { minLength: 1, maxLength: 4 }),
});

/** Only a command that ran in the sandbox expires, or is served after other words. */
const needsCommands = (kind: Kind) => kind === "expiry" || kind === "other words";

function casesOf(kind: Kind, setting: { git: boolean; sandbox: boolean }) {
  const percent = (own: Kind) => (kind === own ? 100 : kind === "plain" ? 0 : 12);
  const theme = THEMES.find((each) => each === kind);
  const turn = weighted(
    [100 - percent("listed tools"), casesIn({ ...setting, theme, everyday: needsCommands(kind) })],
    [percent("listed tools"), casesIn({ ...setting, listed: true })],
  );
  const around = fc.record({
    questions: sometimes(percent("questions"), questions),
    /** What the user types in place of pressing Tab. */
    typed: sometimes(
      Math.max(percent("same words"), percent("other words")),
      oneOf(kind === "same words" ? SAME_PROMPTS : Object.keys(OTHER_PROMPTS)),
    ),
    expires: chance(percent("expiry")),
    /** The host runs its own file tools. A newer one words their results otherwise than forerun's copies do. */
    predicts: sometimes(
      kind === "plain" ? 0 : Math.max(30, percent("predicted tools")),
      weighted([4, oneOf(["rightly"])], [1, oneOf(["in other words"])]),
    ),
    /** The user undoes the turn, perhaps after writing to a file. */
    undo: sometimes(
      kind === "commits" ? 50 : percent("undo"),
      fc.record({ afterWriting: sometimes(30, oneOf(["a.txt", "src/c.txt", "new/g.txt"])) }),
    ),
  });
  return fc.tuple(turn, around, chance(55)).map(([turn, around, quiet]) => {
    const given = { ...turn, ...around };
    if (kind === "plain") return given;
    // Only a replaying host asks, or goes on after a call that it ran itself.
    const replays =
      !["listed tools", "undo"].includes(kind) || turn.way !== "inject" || around.questions || around.typed;
    const way = replays ? ("replay" as const) : turn.way;
    return {
      ...given,
      way,
      predicts: way === "replay" ? around.predicts : undefined,
      ending: "accept" as const,
      // Most cases have outside edits, and too few of those get as far as what this kind is about.
      ...(quiet && { edits: undefined, lateEdit: undefined, halt: undefined, endsAt: undefined }),
      ...(around.expires && { halt: undefined, endsAt: undefined }),
    };
  });
}

export function cases(sandboxPercent: number, kinds: readonly Kind[] = KINDS) {
  const ofKind = (kind: Kind) => {
    const settings = (sandbox: boolean) =>
      weighted(
        [kind === "commits" ? 0 : sandbox ? 2 : 6, casesOf(kind, { sandbox, git: false })],
        [1, casesOf(kind, { sandbox, git: true })],
      );
    const percent =
      sandboxPercent > 0 && (needsCommands(kind) || THEMES.includes(kind)) ? 100 : sandboxPercent;
    return weighted([100 - percent, settings(false)], [percent, settings(true)]);
  };
  return fc.noBias(fc.oneof(...kinds.map((kind) => ({ weight: SHARES[kind], arbitrary: ofKind(kind) }))));
}

export type Case = ReturnType<typeof cases> extends fc.Arbitrary<infer Value> ? Value : never;
