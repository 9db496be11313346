import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import type { ToolCall } from "../../../base/host.ts";
import { resourceOf } from "../permissions/rules.ts";
import { readText, writeText } from "./edit.ts";
import { absoluteOf, argumentsOf, type PredictedTool } from "./tool.ts";

interface Section {
  type: "add" | "update";
  path: string;
  body: string[];
}

const unusual = (): Boundary => new Boundary("this patch is applied live");

/** What GPT models get in place of edit and write. Deletions, moves and inexact matches are left to OpenCode. */
export const patchTool: PredictedTool = {
  kind: "write",
  action: "edit",
  paths: (call) => sectionsOf(call).map(({ path }) => path),
  async predict(call, context) {
    const rows = ["Success. Updated the following files:"];
    for (const { type, path, body } of sectionsOf(call)) {
      const target = absoluteOf(context.directory, path);
      const before = await readText(target, context);
      if ((type === "add") !== (before === undefined)) throw unusual();
      const lines = before ? updated(before.text, body) : added(body);
      const text = [...lines, ...(lines.at(-1) === "" ? [] : [""])].join("\n");
      await writeText(target, { text, marked: before?.marked ?? false }, context);
      rows.push(`${type === "add" ? "A" : "M"} ${resourceOf(context.directory, target)}`);
    }
    return rows.join("\n");
  },
};

function sectionsOf(call: ToolCall): Section[] {
  const { patchText } = argumentsOf(call, { patchText: v.string() });
  const lines = patchText.trim().split("\n");
  if (lines.shift() !== "*** Begin Patch" || lines.pop() !== "*** End Patch" || patchText.includes("\r"))
    throw unusual();
  const sections: Section[] = [];
  for (const line of lines) {
    const [, verb, path = ""] = /^\*\*\* (Add|Update) File: (.+)$/.exec(line) ?? [];
    const open = sections.at(-1);
    if (verb) sections.push({ type: verb === "Add" ? "add" : "update", path: path.trim(), body: [] });
    else if (open && /^([-+ ]|@@( |$)|$)/.test(line)) open.body.push(line);
    else throw unusual();
  }
  if (sections.length === 0 || sections.some(({ body }) => body.length === 0)) throw unusual();
  return sections;
}

function added(body: readonly string[]): string[] {
  if (!body.every((line) => line.startsWith("+"))) throw unusual();
  return body.map((line) => line.slice(1));
}

/** Each hunk applies at the first place after the one before, and after the line that its `@@` names. */
function updated(text: string, body: readonly string[]): string[] {
  const lines = text === "" ? [] : text.replace(/\n$/, "").split("\n");
  const starts = body.flatMap((line, at) => (at === 0 || line.startsWith("@@") ? [at] : []));
  let result: string[] = [];
  let searched = 0;
  let copied = 0;
  const find = (wanted: readonly string[]): number => {
    const at = lines.findIndex(
      (_, at) => at >= searched && wanted.every((line, n) => lines[at + n] === line),
    );
    if (at < 0 || wanted.length === 0) throw unusual();
    searched = at + wanted.length;
    return at;
  };
  for (const [n, start] of starts.entries()) {
    const hunk = body.slice(start, starts[n + 1]);
    const anchor = hunk[0]?.startsWith("@@") ? hunk.shift()?.trimEnd().slice(3) : undefined;
    if (anchor) find([anchor]);
    const without = (sign: string): string[] =>
      hunk.filter((line) => line[0] !== sign).map((line) => line.slice(1));
    result = result.concat(lines.slice(copied, find(without("+"))), without("-"));
    copied = searched;
  }
  return result.concat(lines.slice(copied));
}
