import { isUtf8 } from "node:buffer";
import { SMALL_FILE_BYTES } from "../../base/files/slices.ts";
import { Bag } from "./bag.ts";
import { bytesReplaced } from "./content.ts";

/** An edit may take out this many more lines than it puts in. A file tool's call quotes them, or its result. */
const MAX_DROPPED_LINES = { command: 8, tool: 20 };
/** An edit may remove this many more different words than the call writes in their place. */
const MAX_DROPPED_WORDS = { command: 20, tool: 60 };
/** A setting this short, such as a port, is no key or password. */
const SHORT_VALUE = 5;
/** A larger text is judged by how many of its bytes were replaced. */
const MAX_COMPARED_BYTES = 4 * 1024 * 1024;
const SMALL_EDIT_BYTES = 512;
/** What formatters add and remove. */
const LAYOUT = /[\t-\r "'`,;(){}\\]+/g;
const REPLACEMENT_CHARACTER = Buffer.from("\ufffd");

/** One text file's change, and what is known around it. */
export interface Rewrite {
  old: Buffer;
  /** Empty if the file goes. */
  now: Buffer;
  by: "command" | "tool";
  /** The words of the calls that changed the file. The conversation keeps them, and the user can read them. */
  quoted: Bag;
  /** Whether each value counts, as in a file of keys. */
  precious: boolean;
  /** Whether `now` is another file's content or a version that git holds, so that nothing was edited at all. */
  isCopy(): Promise<boolean>;
  /** The version that git keeps, whose lines cannot be lost. */
  base(): Promise<Buffer | undefined>;
  /** The lines that other files gain. */
  elsewhere(): Promise<Bag>;
}

/** Whether text that exists nowhere else goes, beyond what formatting or an ordinary edit takes. */
export async function losesText(rewrite: Rewrite): Promise<boolean> {
  const { old, now, by, quoted } = rewrite;
  const replaced = bytesReplaced(old, now);
  if (Math.max(old.length, now.length) > MAX_COMPARED_BYTES) return replaced > SMALL_EDIT_BYTES;
  if (isGarbled(old, now)) return true;
  if (isRecoded(old, now)) return false;
  const isSmall = Math.max(old.length, now.length) <= SMALL_FILE_BYTES;
  if (isSmall && withoutLayout(old) === withoutLayout(now)) return false;

  const oldLines = await Bag.ofLines(old);
  const newLines = await Bag.ofLines(now);
  const removed = await oldLines.minus(newLines);
  const added = await newLines.minus(oldLines);
  const vanished = await (await removed.words()).minus(await added.words());
  const unquoted = await vanished.except(quoted);
  const isSpelledOut = now.length > 0 && vanished.size > 0 && unquoted.size === 0;
  if (isSpelledOut && removed.size - added.size <= MAX_DROPPED_LINES[by]) return false;
  const isCopy = !isSpelledOut && now.length > 0 && (await rewrite.isCopy());
  // Only lines were added, moved or wrapped anew.
  if (vanished.size === 0 && !(isCopy && by === "command")) return false;

  const base = await rewrite.base();
  // Taking lines out is work too, and a checkout undoes it.
  if (vanished.size === 0) return base !== undefined;
  const baseLines = await Bag.ofLines(base ?? Buffer.alloc(0));
  const own = await oldLines.minus(baseLines);
  const gone = await unmoved(await removed.and(own), rewrite);
  if (gone.size === 0) return false;
  const fresh = await added.and(await newLines.minus(baseLines));
  const freshWords = await fresh.words();
  const lost = await (await gone.words()).minus(freshWords);
  if (lost.size === 0) return false;

  // Sorting out duplicates drops lines, but no content.
  if ((await gone.except(newLines)).size === 0 && base === undefined) return false;
  if (Math.min(gone.size - fresh.size, lost.size) > MAX_DROPPED_LINES[by]) return true;
  if (isSpelledOut) return false;
  if (isCopy || (now.length === 0 && gone.size === own.size)) return true;
  const unseen = await lost.except(quoted);
  const written = await (await freshWords.minus(await gone.words())).and(quoted);
  if (rewrite.precious) return !isSettingChanged(unseen, written);
  if (unseen.counts.size - written.counts.size > MAX_DROPPED_WORDS[by]) return true;
  const isRetouched = own.size === 1 && fresh.size > 0 && replaced <= 2;
  return !isRetouched && unseen.size * 2 > (await own.words()).size;
}

/** Lines count as moved only if most of them turn up in other files: any two files share a few. */
async function unmoved(gone: Bag, { elsewhere }: Rewrite): Promise<Bag> {
  if (gone.size === 0) return gone;
  const rest = await gone.minus(await elsewhere());
  return rest.size * 2 <= gone.size ? rest : gone;
}

function isSettingChanged(unseen: Bag, written: Bag): boolean {
  return unseen.size <= written.size && [...unseen.counts.keys()].every((word) => word.length <= SHORT_VALUE);
}

/** Text in another encoding that was read as UTF-8 and saved has lost its accented letters. */
function isGarbled(old: Buffer, now: Buffer): boolean {
  return now.includes(REPLACEMENT_CHARACTER) && !old.includes(REPLACEMENT_CHARACTER) && !isUtf8(old);
}

function isRecoded(old: Buffer, now: Buffer): boolean {
  return !isUtf8(old) && Buffer.from(old.toString("latin1")).equals(now);
}

function withoutLayout(bytes: Buffer): string {
  return bytes.toString("latin1").replace(LAYOUT, "");
}
