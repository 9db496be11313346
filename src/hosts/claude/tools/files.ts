import { dirname, join, parse, resolve } from "node:path";
import { Boundary } from "../../../base/boundary.ts";
import { isInside } from "../../../base/files/inside.ts";
import type { ToolCall, ToolResult } from "../../../base/host.ts";
import { number, string } from "../../wire/json.ts";
import { asReminder, type Details } from "../messages.ts";
import { KnownFiles } from "./known-files.ts";
import type { PredictedTool, Surroundings } from "./tool.ts";

/** Claude Code refuses a read by its count of tokens, which this stays well under. */
const MAX_READ_CHARACTERS = 60_000;
const NOT_TEXT = /\.(png|jpe?g|gif|webp|pdf|ipynb)$/i;
const OTHER_INSTRUCTIONS = ["AGENTS.md", "CLAUDE.local.md", ".claude"];
const IN_CONTEXT = " (file state is current in your context — no need to Read it back)";

export const readTool: PredictedTool = {
  kind: "read",
  async predict(call, around) {
    const path = pathOf(call, around);
    const content = await textAt(path, around);
    if (content === undefined) return { text: await missing(path, around), isError: true };
    const lines = content.replace(/^\ufeff/, "").split(/\r?\n/);
    const first = number(call.args.offset) ?? 1;
    const shown = lines.slice(first - 1, first - 1 + (number(call.args.limit) ?? lines.length));
    const text = shown.map((line, at) => `${first + at}\t${line}`).join("\n");
    if (content === "" || first < 1 || shown.length === 0 || text.length > MAX_READ_CHARACTERS)
      throw new Boundary("the file is empty there, or too long to predict");
    return { text, data: await instructionsAbove(path, new KnownFiles(call, around), around) };
  },
};

export const writeTool: PredictedTool = {
  kind: "write",
  async predict(call, around) {
    const path = pathOf(call, around);
    const exists = await around.view.stat(path);
    if (typeof call.args.content !== "string") throw new Boundary("the call has no content");
    await put(path, call.args.content, around);
    const named = string(call.args.file_path);
    const said = exists
      ? `The file ${named} has been updated successfully.`
      : `File created successfully at: ${named}`;
    return { text: said + IN_CONTEXT };
  },
};

export const editTool: PredictedTool = {
  kind: "write",
  async predict(call, around) {
    const { old_string: before, new_string: after, replace_all: everywhere, file_path } = call.args;
    const path = pathOf(call, around);
    const content = await textAt(path, around);
    if (typeof before !== "string" || typeof after !== "string" || before === after)
      throw new Boundary("the edit changes nothing");
    if (content === undefined && before !== "") return refusal(await missing(path, around));
    if (content && before === "") throw new Boundary("the file is there already");
    const text = (content ?? "").replaceAll("\r\n", "\n");
    // Deleting the whole of a line's text takes its end too.
    const sought =
      after === "" && !before.endsWith("\n") && text.includes(`${before}\n`) ? `${before}\n` : before;
    const count = before === "" ? 1 : text.split(before).length - 1;
    if (count === 0 && /[‘’“”]/.test(text + before)) throw new Boundary("Claude Code may match other quotes");
    if (count === 0) return refusal(`String to replace not found in file.\nString: ${before}`);
    if (count > 1 && !everywhere) throw new Boundary("the text to replace is there more than once");
    const edited = before === "" ? after : text.split(sought).join(after);
    await put(path, content?.includes("\r\n") ? edited.replaceAll("\n", "\r\n") : edited, around);
    const done = everywhere ? ". All occurrences were successfully replaced." : " successfully.";
    const isKnown = content === undefined || new KnownFiles(call, around).hasWhole(path);
    return { text: `The file ${file_path} has been updated${done}${isKnown ? IN_CONTEXT : ""}` };
  },
};

function pathOf({ args }: ToolCall, { facts }: Surroundings): string {
  const path = string(args.file_path);
  if (path === "" || path.startsWith("~") || NOT_TEXT.test(path))
    throw new Boundary("it is no plain text file");
  return resolve(facts.cwd, path);
}

/** Undefined if nothing is there. */
async function textAt(path: string, { view }: Surroundings): Promise<string | undefined> {
  const stat = await view.stat(path);
  if (!stat) return undefined;
  const bytes = stat.kind === "file" ? await view.read(path) : undefined;
  const text = bytes?.toString();
  if (text === undefined || /[\0\ufffd]/.test(text)) throw new Boundary("it is no plain text file");
  return text;
}

async function put(path: string, text: string, { view }: Surroundings): Promise<void> {
  await view.mkdir(dirname(path));
  await view.write(path, text);
}

function refusal(text: string): ToolResult {
  return { text: `<tool_use_error>${text}</tool_use_error>`, isError: true };
}

async function missing(path: string, { view, facts }: Surroundings): Promise<string> {
  const { dir, name } = parse(path);
  const beside = (await view.stat(dir))?.kind === "dir" ? await view.list(dir) : [];
  const alike = beside.find((entry) => parse(entry.name).name === name);
  const hint = alike ? ` Did you mean ${join(dir, alike.name)}?` : "";
  return `File does not exist. Note: your current working directory is ${facts.cwd}.${hint}`;
}

/** The first read in a subfolder brings the instructions of the folders on the way to it. */
async function instructionsAbove(path: string, known: KnownFiles, around: Surroundings): Promise<Details> {
  const { root } = around.facts;
  const reminders: string[] = [];
  for (let folder = dirname(path); folder !== root && isInside(root, folder); folder = dirname(folder)) {
    for (const other of OTHER_INSTRUCTIONS.map((name) => join(folder, name)))
      if (!known.wasGiven(other) && (await around.view.stat(other)))
        return { unsure: "a folder has instructions of its own" };
    const file = join(folder, "CLAUDE.md");
    const text = known.wasGiven(file) || file === path ? undefined : await textAt(file, around);
    if (text) reminders.unshift(asReminder(`Contents of ${file}:\n\n${text}`));
  }
  return { reminders };
}
