import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as v from "valibot";
import { stateFolder } from "../../base/files/folders.ts";
import { printable } from "../../base/printable.ts";
import { parsed } from "../wire/json.ts";

const FILE = "claude-predictions.json";
const MAX_ROWS = 20;
const RECENT = 12;
/** Forks are made once this many of the recent predictions have held, and twice as many as have missed. */
export const NEEDED = 3;

const Row = v.object({
  /** Claude Code's. */
  version: v.string(),
  model: v.string(),
  held: v.number(),
  /** Every other request, whether forerun predicted it wrongly or knew that it could not. */
  missed: v.number(),
  causes: v.record(v.string(), v.number()),
  /** Whether each of the last predictions of a tool's result held, oldest first. */
  recent: v.array(v.boolean()),
  /** What Claude Code tells a model that has been silent for some steps. Empty if nothing. */
  nudge: v.optional(v.string()),
});
const Stored = v.object({ version: v.literal(1), rows: v.array(Row) });

export type PredictionRow = v.InferOutput<typeof Row>;

/** Oldest first. A file that is missing, damaged or of a later forerun has none. */
export function readPredictions(folder = stateFolder()): PredictionRow[] {
  try {
    return v.parse(Stored, parsed(readFileSync(join(folder, FILE), "utf8"))).rows;
  } catch {
    return [];
  }
}

export function writePredictions(rows: readonly PredictionRow[], folder = stateFolder()): void {
  const file = join(folder, FILE);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.${process.pid}`, JSON.stringify({ version: 1, rows }), { mode: 0o600 });
  renameSync(`${file}.${process.pid}`, file);
}

export function hasHeld({ recent }: Pick<PredictionRow, "recent">): boolean {
  const held = recent.filter(Boolean).length;
  return held >= NEEDED && held >= 2 * (recent.length - held);
}

/** What held for one version and model, for `doctor` and `/forerun`. */
export function predictionLines(row: PredictionRow): string[] {
  const { version, model, held, missed, causes } = row;
  const state = hasHeld(row) ? "turns are carried on" : "previews only, until more have held";
  const commonest = Object.entries(causes).sort((a, b) => b[1] - a[1]);
  return [
    `Claude Code ${version}, ${model}: ${held} of ${held + missed} requests predicted; ${state}`,
    ...commonest.slice(0, 3).map(([cause, times]) => `  ${times} not predicted: ${cause}`),
  ].map(printable);
}

/** How forerun's predictions of one Claude Code version's requests have done on this machine. */
export class Predictions {
  readonly #version: string;
  readonly #mayStore: () => boolean;
  #rows = readPredictions();

  constructor(version: string, mayStore: () => boolean) {
    this.#version = version;
    this.#mayStore = mayStore;
  }

  get rows(): PredictionRow[] {
    return this.#rows.filter(({ version }) => version === this.#version);
  }

  of(model: string): PredictionRow {
    const fresh = { version: this.#version, model, held: 0, missed: 0, causes: {}, recent: [] };
    return this.rows.find((row) => row.model === model) ?? fresh;
  }

  /** A model that has not been silent yet is taken to be told what another was. */
  nudgeFor(model: string): string | undefined {
    return this.of(model).nudge ?? this.rows.findLast(({ nudge }) => nudge)?.nudge;
  }

  /** `cause` is undefined if the prediction held. Only one that `decides` opens or closes the forks. */
  add(model: string, cause: string | undefined, decides: boolean): void {
    this.change(model, (row) => {
      if (cause === undefined) row.held++;
      else {
        row.missed++;
        row.causes[cause] = (row.causes[cause] ?? 0) + 1;
      }
      if (decides) row.recent = [...row.recent, cause === undefined].slice(-RECENT);
    });
  }

  /** Two sessions that write at once can lose one count, which is not worth a lock. */
  change(model: string, change: (row: PredictionRow) => void): void {
    const stored = this.#mayStore() ? readPredictions() : [];
    if (stored.length > 0) this.#rows = stored;
    const row = this.of(model);
    change(row);
    this.#rows = [...this.#rows.filter((each) => each !== row), row].slice(-MAX_ROWS);
    try {
      if (this.#mayStore()) writePredictions(this.#rows);
    } catch {
      // The counts still serve this session.
    }
  }
}
