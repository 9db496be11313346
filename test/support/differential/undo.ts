// What must hold when the user undoes a turn.
import assert from "node:assert/strict";
import { Forerun } from "../../../src/index.ts";
import type { Agent } from "./agent.ts";
import type { Case } from "./kinds.ts";
import type { Labels } from "./labels.ts";
import { makeEdit, type Place, visibleStateOf } from "./project.ts";

const MINE = "written after the turn\n";
/** More than a generated turn has Tabs and yeses. */
const MAX_UNDOS = 25;

export interface Undoing {
  place: Place;
  host: Agent["host"];
  beforeTab: ReturnType<typeof visibleStateOf>;
  /** Whether every change since the Tab went through forerun. */
  isCovered: boolean;
}

/** Undoes as far as it goes, in a new conversation. */
export async function checkUndo(
  { afterWriting }: NonNullable<Case["undo"]>,
  undoing: Undoing,
  labels: Labels,
) {
  const { place, host, beforeTab, isCovered } = undoing;
  const afterTurn = visibleStateOf(place);
  if (afterWriting) makeEdit(place, { kind: "write", path: afterWriting, content: MINE });
  const mine = () =>
    Object.entries(visibleStateOf(place).project).filter(([, entry]) => entry.endsWith(MINE));
  const written = mine();

  const forerun = new Forerun(host, { settings: { history: false } });
  const said: string[] = [];
  try {
    for (let count = 0; count < MAX_UNDOS; count++) {
      const before = visibleStateOf(place);
      const { lines, confirm } = await forerun.undo();
      assert.deepEqual(visibleStateOf(place), before, "Undo: files changed before it was confirmed");
      const words = lines.map(({ text }) => text).join("\n");
      if (words === said.at(-1) && !confirm) break;
      said.push(words);
      said.push(...((await confirm?.()) ?? []).map(({ text }) => text));
    }
  } finally {
    await forerun.close();
  }

  const transcript = `\n${said.join("\n")}`;
  assert.deepEqual(mine(), written, `Undo: a later edit was lost${transcript}`);
  if (written.length > 0 && /Cannot undo/.test(transcript)) labels.add("refused to undo over a later edit");
  if (!isCovered || written.length > 0) return;
  assert.deepEqual(visibleStateOf(place), beforeTab, `Undo: the files are not as before Tab${transcript}`);
  if (JSON.stringify(afterTurn) !== JSON.stringify(beforeTab)) labels.add("undid a turn");
  if (afterTurn.git[0] !== beforeTab.git[0]) labels.add("undid a commit");
}
