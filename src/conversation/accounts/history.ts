import { createHash } from "node:crypto";
import type { ReasonCode } from "../../base/reasons.ts";
import { addRating, learntChance } from "./calibration.ts";
import { emptyHistory, type HistoryData, loadLocking, readHistory, updateHistory } from "./history-file.ts";
import { sumTallies, type Tally } from "./tally.ts";

const MAX_HABITS = 8;
const RECENT_DAYS = 7;
/** Up to six plain words: nothing that could be code, a path or a secret. */
const SHORT_PROMPT =
  /^(?=.{1,40}$)[\p{L}\p{M}'’-]{1,20}(?:[,，、]? ?(?<=[ ,，、])[\p{L}\p{M}'’-]{1,20}){0,5}[.!?。！？]?$/u;

/** What forerun remembers across conversations. It works in memory alone while `path` is undefined. */
export class History {
  #path: string | undefined;
  #data: HistoryData = emptyHistory();
  #unsaved: ((data: HistoryData) => void)[] = [];
  #disk: Promise<void> = Promise.resolve();

  use(path: string | undefined): void {
    if (path === this.#path) return;
    this.#path = path;
    this.#unsaved = [];
    this.#data = emptyHistory();
    if (!path) return;
    this.#disk = this.#disk.then(async () => {
      // Loading takes a while, which is better spent now than at the end of the first turn.
      const [stored] = await Promise.all([readHistory(path), loadLocking()]);
      if (stored.kind === "read" && path === this.#path) this.#adopt(stored.data);
    });
  }

  /** The short prompts that this user has typed more than once, commonest first. */
  get habits(): string[] {
    return Object.values(this.#data.prompts)
      .sort((a, b) => b.count - a.count)
      .flatMap(({ text }) => (text && SHORT_PROMPT.test(text) ? text : []))
      .slice(0, MAX_HABITS);
  }

  /** The figures of all conversations in the last week. */
  recent(now: number): Tally {
    const days = Array.from({ length: RECENT_DAYS }, (_, back) => localDate(now - back * 86_400_000));
    return sumTallies(...days.map((day) => this.#data.days[day] ?? {}));
  }

  /** The chance that this user submits a guess with this self-rating, once there have been enough to tell. */
  chanceOf(confidence: number): number | undefined {
    return learntChance(this.#data.ratings, confidence);
  }

  addRating(confidence: number, hit: boolean): void {
    this.#change(({ ratings }) => addRating(ratings, confidence, hit));
  }

  addTally(part: Partial<Tally>, at: number): void {
    const day = localDate(at);
    this.#change(({ days }) => {
      days[day] = sumTallies(days[day] ?? {}, part);
    });
  }

  /** Only the code is stored: the details hold paths, arguments and error text. */
  addBoundary(code: ReasonCode): void {
    this.#change(({ boundaries }) => {
      boundaries[code] = (boundaries[code] ?? 0) + 1;
    });
  }

  addPrompt(text: string): void {
    if (!SHORT_PROMPT.test(text)) return;
    this.#change(({ prompts, salt }) => {
      const key = `p${digest(salt, text.toLowerCase())}`;
      const count = (prompts[key]?.count ?? 0) + 1;
      delete prompts[key];
      prompts[key] = count > 1 ? { count, text } : { count };
    });
  }

  isApproved(project: string, program: string): boolean {
    return this.#data.approved.includes(digest(this.#data.salt, `${project}\0${program}`));
  }

  setApproved(project: string, program: string, approved: boolean): void {
    this.#change((data) => {
      const key = digest(data.salt, `${project}\0${program}`);
      data.approved = [...data.approved.filter((each) => each !== key), ...(approved ? [key] : [])];
    });
  }

  /** True only the first time that it is called for this user. */
  introduce(): boolean {
    if (this.#data.introduced) return false;
    this.#change((data) => {
      data.introduced = true;
    });
    return true;
  }

  /** Never rejects: statistics are not worth disturbing the user for. */
  save(): Promise<void> {
    this.#disk = this.#disk.then(async () => {
      const path = this.#path;
      const changes = this.#unsaved.splice(0);
      if (!path || changes.length === 0) return;
      const saved = await updateHistory(path, (data) => {
        for (const change of changes) change(data);
      }).catch(() => undefined);
      if (saved && path === this.#path) this.#adopt(saved);
    });
    return this.#disk;
  }

  #change(change: (data: HistoryData) => void): void {
    change(this.#data);
    if (this.#path) this.#unsaved.push(change);
  }

  #adopt(data: HistoryData): void {
    for (const change of this.#unsaved) change(data);
    this.#data = data;
  }
}

function digest(salt: string, text: string): string {
  return createHash("sha256")
    .update(salt + text)
    .digest("hex")
    .slice(0, 16);
}

function localDate(at: number): string {
  return new Date(at - new Date(at).getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}
