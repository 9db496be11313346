// Plays case files in real pi, Claude Code and OpenCode. Their lines are the `TwinCase` and `PromptCase` of play.ts.
//
//     CASES=FOLDER npm test -- --config test/cases/vitest.config.ts [-t "pi twin NAME"]
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import {
  CLAUDE,
  OPENCODE,
  PI,
  type PromptCase,
  playPrompt,
  playTwin,
  type TwinCase,
} from "../support/play.ts";

const folder = process.env.CASES;
if (!folder) throw new Error("Set CASES to a folder that holds twins.jsonl, prompts.jsonl or both.");

function casesIn<Case>(path: string): Case[] {
  const lines = existsSync(path) ? readFileSync(path, "utf8").split("\n") : [];
  return lines.filter((line) => line.trim()).map((line) => JSON.parse(line));
}

for (const host of [PI, CLAUDE, OPENCODE]) {
  for (const each of casesIn<TwinCase>(join(folder, "twins.jsonl")))
    test(`${host.name} twin ${each.name}`, () => playTwin(host, each));
  for (const each of casesIn<PromptCase>(join(folder, "prompts.jsonl")))
    test(`${host.name} prompt ${each.name}`, () => playPrompt(host, each));
}
