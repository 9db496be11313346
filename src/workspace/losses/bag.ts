import { timeSlicer } from "../../base/files/slices.ts";

/** Of text decoded as Latin-1, which keeps every byte, so the letters of any encoding are the high ones. */
const WORD = /[\w\x80-\xff]+/g;
const LINE = /[^\n]+/g;
const ITEMS_PER_PAUSE = 1024;

/** A multiset of strings. */
export class Bag {
  readonly counts = new Map<string, number>();
  /** Each string counts as often as it occurs. */
  size = 0;

  /** The lines that are not blank, without the space around them. */
  static async ofLines(bytes: Buffer): Promise<Bag> {
    const bag = new Bag();
    await eachOf(bytes.toString("latin1").matchAll(LINE), ([line]) => bag.add(line.trim(), 1));
    return bag;
  }

  /** The words of these lines, in lower case. */
  async words(): Promise<Bag> {
    const bag = new Bag();
    await eachOf(this.#words(), ([word, count]) => bag.add(word.toLowerCase(), count));
    return bag;
  }

  add(item: string, count: number): void {
    if (!item || count <= 0) return;
    this.counts.set(item, this.count(item) + count);
    this.size += count;
  }

  count(item: string): number {
    return this.counts.get(item) ?? 0;
  }

  minus(other: Bag): Promise<Bag> {
    return this.#recounted((item, count) => count - other.count(item));
  }

  /** What both hold. */
  and(other: Bag): Promise<Bag> {
    return this.#recounted((item, count) => Math.min(count, other.count(item)));
  }

  /** Without any string that `other` holds, however seldom. */
  except(other: Bag): Promise<Bag> {
    return this.#recounted((item, count) => (other.count(item) > 0 ? 0 : count));
  }

  async absorb(other: Bag): Promise<void> {
    await eachOf(other.counts, ([item, count]) => this.add(item, count));
  }

  async #recounted(recount: (item: string, count: number) => number): Promise<Bag> {
    const bag = new Bag();
    await eachOf(this.counts, ([item, count]) => bag.add(item, recount(item, count)));
    return bag;
  }

  *#words(): Generator<[word: string, count: number]> {
    for (const [line, count] of this.counts) for (const [word] of line.matchAll(WORD)) yield [word, count];
  }
}

/** A loop over very many small items, which lets the host's screen be drawn meanwhile. */
export async function eachOf<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
  const pause = timeSlicer();
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % ITEMS_PER_PAUSE === 0) await pause();
  }
}
