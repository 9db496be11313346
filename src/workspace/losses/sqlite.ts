import { Bag, eachOf } from "./bag.ts";
import { bytesOf, type Content, MAX_BYTES } from "./content.ts";

/** The layout is from "Database File Format" in SQLite's documentation. */
const MAGIC = "SQLite format 3\0";
const HEADER_BYTES = 100;
const LOG_HEADER_BYTES = 32;
const FRAME_HEADER_BYTES = 24;
const TABLE_LEAF = 0x0d;
const INDEX_LEAF = 0x0a;
const INDEX_INTERIOR = 0x02;
/** The schema's row for the table of AUTOINCREMENT counters, with that table's page before its statement. */
const COUNTERS = /tablesqlite_sequencesqlite_sequence(.{1,4})CREATE/s;
const SCHEMA_ROW = /^.{6,9}(table|index|view|trigger).*CREATE |^.{6,9}indexsqlite_autoindex_/s;

/** Where a file's bytes are, now or after the steps. */
type Contents = (path: string) => Content | undefined;

/** The database that the file at a path is, or whose write-ahead log it is or will be. */
export async function databaseAt(path: string, contents: Contents): Promise<string | undefined> {
  const database = path.replace(/-wal$/, "");
  const content = contents(database);
  return content && isDatabase(await bytesOf(content, 0, MAGIC.length)) ? database : undefined;
}

function isDatabase(bytes: Buffer): boolean {
  return bytes.toString("latin1", 0, MAGIC.length) === MAGIC;
}

/**
 * Whether rows go, or more than one is updated. The bytes cannot tell: an insert moves rows between pages, and a
 * dropped table may stay in the file as free pages. Opening the database with SQLite could write beside it.
 */
export async function losesRows(path: string, old: Contents, now: Contents): Promise<boolean> {
  try {
    const before = await rowsOf(await pagesOf(path, old));
    const after = await rowsOf(await pagesOf(path, now));
    const gone = await before.minus(after);
    return gone.size > 1 || after.size < before.size;
  } catch {
    // The file is too large to read, or is damaged and points outside itself.
    return true;
  }
}

/** The database as SQLite would read it: with the pages that its write-ahead log has committed. */
async function pagesOf(path: string, contents: Contents): Promise<Buffer> {
  const read = async (content: Content | undefined): Promise<Buffer> => {
    if (content && content.size > MAX_BYTES) throw new RangeError("too large");
    return content ? bytesOf(content) : Buffer.alloc(0);
  };
  const file = await read(contents(path));
  const log = await read(contents(`${path}-wal`));
  if (!isDatabase(file) || log.length < LOG_HEADER_BYTES) return file;
  const pageBytes = log.readUInt32BE(8);
  const frameBytes = FRAME_HEADER_BYTES + pageBytes;
  const frames: Buffer[] = [];
  for (let at = LOG_HEADER_BYTES; at + frameBytes <= log.length; at += frameBytes) {
    // A log is written over from its start, and the frames that are left from before have another salt.
    if (!log.subarray(at + 8, at + 16).equals(log.subarray(16, 24))) break;
    frames.push(log.subarray(at, at + frameBytes));
  }
  // The frame that ends a transaction gives the database's size in pages.
  const committed = frames.slice(0, frames.findLastIndex((frame) => frame.readUInt32BE(4) > 0) + 1);
  const pages = committed.at(-1)?.readUInt32BE(4);
  if (!pages) return file;
  const whole = Buffer.concat([file], Math.min(pages * pageBytes, file.length + log.length));
  for (const frame of committed)
    frame.copy(whole, (frame.readUInt32BE(0) - 1) * pageBytes, FRAME_HEADER_BYTES);
  return whole;
}

async function rowsOf(file: Buffer): Promise<Bag> {
  if (!isDatabase(file)) return new Bag();
  const pageBytes = file.readUInt16BE(16) === 1 ? 65536 : file.readUInt16BE(16);
  const usable = pageBytes - file.readUInt8(20);
  const pageAt = (number: number): Buffer => file.subarray((number - 1) * pageBytes, number * pageBytes);
  if (usable < 480) throw new RangeError("no such page size");
  const skipped = freePages(file.readUInt32BE(32), pageAt);
  // Such a table keeps its rows in an index.
  const kinds =
    file.includes("WITHOUT ROWID") || file.includes("without rowid") ? [INDEX_LEAF, INDEX_INTERIOR] : [];
  const rows = new Bag();

  function* cells(): Generator<string> {
    for (let number = 1; number * pageBytes <= file.length; number++) {
      const page = pageAt(number);
      const start = number === 1 ? HEADER_BYTES : 0;
      const kind = page.readUInt8(start);
      if (skipped.has(number) || (kind !== TABLE_LEAF && !kinds.includes(kind))) continue;
      const pointers = start + (kind === INDEX_INTERIOR ? 12 : 8);
      for (let cell = 0; cell < page.readUInt16BE(start + 3); cell++)
        yield payloadAt(page, page.readUInt16BE(pointers + 2 * cell), kind, usable);
    }
  }
  await eachOf(cells(), (row) => {
    if (!SCHEMA_ROW.test(row)) return rows.add(row, 1);
    const page = COUNTERS.exec(row)?.[1];
    if (page) skipped.add(Buffer.from(page, "latin1").readUIntBE(0, page.length));
  });
  return rows;
}

function freePages(first: number, pageAt: (number: number) => Buffer): Set<number> {
  const free = new Set<number>();
  for (let trunk = first; trunk !== 0 && !free.has(trunk); trunk = pageAt(trunk).readUInt32BE(0)) {
    const page = pageAt(trunk);
    free.add(trunk);
    for (let leaf = 0; leaf < page.readUInt32BE(4); leaf++) free.add(page.readUInt32BE(8 + 4 * leaf));
  }
  return free;
}

/** The part of a row that is sure to lie on its own page. Its rowid is left out, as VACUUM may change that. */
function payloadAt(page: Buffer, cell: number, kind: number, usable: number): string {
  let at = kind === INDEX_INTERIOR ? cell + 4 : cell;
  const varint = (): number => {
    let value = 0;
    for (let length = 1; ; length++) {
      const byte = page.readUInt8(at++);
      if (length === 9) return value * 256 + byte;
      value = value * 128 + (byte & 0x7f);
      if (byte < 0x80) return value;
    }
  };
  const size = varint();
  if (kind === TABLE_LEAF) varint();
  const most = kind === TABLE_LEAF ? usable - 35 : Math.floor(((usable - 12) * 64) / 255) - 23;
  const least = Math.floor(((usable - 12) * 32) / 255) - 23;
  return page.toString("latin1", at, at + (size <= most ? size : least));
}
