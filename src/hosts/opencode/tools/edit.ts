import { dirname } from "node:path";
import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import { resourceOf } from "../permissions/rules.ts";
import { type AheadContext, absoluteOf, argumentsOf, type PredictedTool } from "./tool.ts";

const BOM = "\ufeff";
const EDIT = {
  path: v.string(),
  oldString: v.string(),
  newString: v.string(),
  replaceAll: v.optional(v.boolean()),
};
const WRITE = { path: v.string(), content: v.string() };

/** A file as OpenCode's tools take it: its text, and apart from that its byte order mark. */
export interface TextFile {
  text: string;
  marked: boolean;
}

export async function readText(path: string, { view }: AheadContext): Promise<TextFile | undefined> {
  if (!(await view.stat(path))) return undefined;
  const whole = (await view.read(path)).toString();
  return { text: whole.replace(/^\ufeff+/, ""), marked: whole.startsWith(BOM) };
}

export async function writeText(
  path: string,
  { text, marked }: TextFile,
  { view, host }: AheadContext,
): Promise<void> {
  if (host.formats) throw new Boundary("OpenCode's formatter runs after each edit");
  await view.mkdir(dirname(path));
  await view.write(path, text.replace(/^\ufeff*/, marked || text.startsWith(BOM) ? BOM : ""));
}

export const writeTool: PredictedTool = {
  kind: "write",
  action: "edit",
  paths: (call) => [argumentsOf(call, WRITE).path],
  async predict(call, context) {
    const { path, content } = argumentsOf(call, WRITE);
    const target = absoluteOf(context.directory, path);
    const before = await readText(target, context);
    await writeText(target, { text: content, marked: before?.marked ?? false }, context);
    return `${before ? "Wrote" : "Created"} file successfully: ${resourceOf(context.directory, target)}`;
  },
};

/** Only exact matches, in a file with one kind of line ending. OpenCode tries looser ones itself. */
export const editTool: PredictedTool = {
  kind: "write",
  action: "edit",
  paths: (call) => [argumentsOf(call, EDIT).path],
  async predict(call, context) {
    const { path, oldString, newString, replaceAll } = argumentsOf(call, EDIT);
    const target = absoluteOf(context.directory, path);
    const before = await readText(target, context);
    if (!before) throw new Boundary(`${path} does not exist`);
    const ending = before.text.includes("\r") ? "\r\n" : "\n";
    const text = before.text.replaceAll("\r\n", "\n");
    if ((text + oldString + newString).includes("\r") || text.replaceAll("\n", ending) !== before.text)
      throw new Boundary(`${path} is edited live, for its line endings`);
    const pieces = oldString && oldString !== newString ? text.split(oldString) : [text];
    const replacements = pieces.length - 1;
    if (replacements === 0 || (replacements > 1 && !replaceAll))
      throw new Boundary(`the edit does not fit ${path} exactly once`);
    await writeText(target, { ...before, text: pieces.join(newString).replaceAll("\n", ending) }, context);
    const counted = `${replacements} replacement${replacements > 1 ? "s" : ""}`;
    return `Edited ${resourceOf(context.directory, target)} (${counted})`;
  },
};
