import { sep } from "node:path";
import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import { absoluteOf, argumentsOf, count, type PredictedTool } from "./tool.ts";

const PAGE_LINES = 2000;
const PAGE_BYTES = 51_200;
const LINE_LENGTH = 2000;
const READ = { path: v.string(), offset: count, limit: count };

interface Page {
  offset?: number;
  limit?: number;
}

export const readTool: PredictedTool = {
  kind: "read",
  action: "read",
  paths: (call) => [argumentsOf(call, READ).path],
  async predict(call, { view, directory }) {
    const { path, ...page } = argumentsOf(call, READ);
    const absolute = absoluteOf(directory, path);
    const found = await view.stat(absolute);
    if (!found) throw new Boundary(`${path} does not exist`);
    const { heading, rows, next } =
      found.kind === "dir"
        ? listing(path, await view.list(absolute), page)
        : numbered(path, await view.read(absolute), page);
    const more = next ? [`[Output truncated. Continue reading with offset: ${next}]`] : [];
    return [heading, ...rows, ...more].join("\n");
  },
};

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
  if (bytes.includes(0)) throw new Boundary(`${path} is not text`);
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
