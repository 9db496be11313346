import { dirname, join, sep } from "node:path";
import * as v from "valibot";
import { Boundary, type ToolCall } from "../../../index.ts";
import { resourceOf } from "../permissions/rules.ts";
import { type AheadTool, absoluteOf, argumentsOf, count, type Place } from "./tool.ts";

const [PAGE_LINES, PAGE_BYTES, LINE_LENGTH] = [2000, 51_200, 2000];
/** Above this size OpenCode reads a file in pieces, and pages it by slightly other rules. */
const ONE_PIECE_BYTES = 262_144;
/** The starts of the formats that OpenCode attaches, where no zero byte gives them away. */
const MEDIA = /^(\x89PNG|\xff\xd8\xff|GIF8|%PDF-|RIFF)/;

interface Page {
  offset?: number;
  limit?: number;
}

const read = (call: ToolCall): Page & { path: string } =>
  argumentsOf(call, { path: v.string(), offset: count, limit: count });

export const readTool: AheadTool = {
  kind: "read",
  action: "read",
  resources: (call, directory) => [resourceOf(directory, absoluteOf(directory, read(call).path))],
  async run(call, place) {
    const { path, ...page } = read(call);
    const absolute = absoluteOf(place.directory, path);
    const found = await place.view.stat(absolute);
    if (!found) throw new Boundary(`${path} does not exist`);
    await refuseNewInstructions(found.kind === "dir" ? absolute : dirname(absolute), absolute, place);
    const { heading, rows, next } =
      found.kind === "dir"
        ? listing(path, await place.view.list(absolute), page)
        : numbered(path, await place.view.read(absolute), page);
    const more = next ? [`[Output truncated. Continue reading with offset: ${next}]`] : [];
    return { content: [heading, ...rows, ...more].join("\n") };
  },
};

/** Reading under a folder that has an AGENTS.md adds that file to the conversation, once. */
async function refuseNewInstructions(from: string, target: string, place: Place): Promise<void> {
  for (let folder = from; folder.startsWith(place.directory + sep); folder = dirname(folder)) {
    const path = join(folder, "AGENTS.md");
    if (path !== target && !place.hasInstructions(path) && (await place.view.stat(path))?.kind === "file")
      throw new Boundary(`OpenCode will load ${resourceOf(place.directory, path)}`);
  }
}

interface Shown {
  heading: string;
  rows: string[];
  next?: number;
}

function listing(
  path: string,
  entries: { name: string; kind: string }[],
  { offset = 1, limit = PAGE_LINES }: Page,
): Shown {
  const names = (folders: boolean): string[] =>
    entries
      .filter(({ kind }) => kind !== "special" && (kind === "dir") === folders)
      .map(({ name }) => (folders ? name + sep : name))
      .sort((a, b) => a.localeCompare(b));
  const all = [...names(true), ...names(false)];
  const rows = all.slice(offset - 1, offset - 1 + Math.min(limit, PAGE_LINES));
  const last = offset + rows.length - 1;
  const span = rows.length > 0 ? `entries ${offset}-${last}` : "0 entries";
  return { heading: `Read directory ${path}, ${span}`, rows, next: last < all.length ? last + 1 : undefined };
}

function numbered(path: string, bytes: Buffer, page: Page): Shown {
  if (bytes.includes(0) || MEDIA.test(bytes.toString("latin1", 0, 8)))
    throw new Boundary(`${path} is not text`);
  if (bytes.length > ONE_PIECE_BYTES) throw new Boundary(`${path} is large`);
  const { offset = 1, limit } = page;
  const text = new TextDecoder().decode(bytes);
  const all = text === "" ? [] : text.replace(/\n$/, "").split("\n");
  const paged = bytes.length > PAGE_BYTES || page.offset !== undefined || limit !== undefined;
  const lines = paged ? pageOf(all.slice(offset - 1), limit) : all.map(clipped);
  if (lines.length === 0 && offset > 1) throw new Boundary(`${path} has no line ${offset}`);
  const last = offset + lines.length - 1;
  // A page of one blank line counts as none.
  const rows = paged && lines.join("\n") === "" ? [] : lines.map((line, at) => `${offset + at}: ${line}`);
  const span = rows.length > 0 ? `lines ${offset}-${last}` : "0 lines";
  return { heading: `Read file ${path}, ${span}`, rows, next: last < all.length ? last + 1 : undefined };
}

/** Only a page loses its carriage returns. */
function pageOf(lines: readonly string[], limit = PAGE_LINES): string[] {
  const page = lines.slice(0, Math.min(limit, PAGE_LINES)).map((line) => clipped(line.replace(/\r$/, "")));
  let size = -1;
  const over = page.findIndex((line) => {
    size += Buffer.byteLength(line) + 1;
    return size > PAGE_BYTES;
  });
  return over < 0 ? page : page.slice(0, over);
}

function clipped(line: string): string {
  return line.length > LINE_LENGTH
    ? `${line.slice(0, LINE_LENGTH)}... (line truncated to ${LINE_LENGTH} chars)`
    : line;
}
