import * as fs from "node:fs";
import { join } from "node:path";
import { Agent } from "./agent.ts";
import type { PlannedCall } from "./cases.ts";
import { conversation } from "./model.ts";
import { runAhead } from "./ways.ts";
import type { Workbench } from "./workbench.ts";

export interface Load {
  messages: number;
  megabytes: number;
  sandbox: boolean;
  /** One to each answer of the model. */
  calls: PlannedCall[];
}

export const longHistory = (messages: number): Load => ({
  messages,
  megabytes: 0,
  sandbox: false,
  calls: [
    { name: "read", args: { path: "a.txt" } },
    { name: "edit", args: { path: "a.txt", word: "alpha" } },
    { name: "write_file", args: { path: "src/c.txt", content: "SEEN" } },
  ],
});

export const searchedFile = (megabytes: number): Load => ({
  messages: 2,
  megabytes,
  sandbox: false,
  calls: [
    { name: "grep", args: { path: "large.txt", word: "alpha" } },
    { name: "write", args: { path: "a.txt", content: "SEEN" } },
  ],
});

export const rewrittenFile = (megabytes: number): Load => ({
  messages: 2,
  megabytes,
  sandbox: true,
  calls: [
    { name: "bash", args: { command: "(cat large.txt; echo SEEN) > new.txt && mv new.txt large.txt" } },
    { name: "bash", args: { command: "cp large.txt copy.txt && cksum copy.txt" } },
  ],
});

/** Makes the project afresh, and returns the turn to run on it. */
export function prepare(bench: Workbench, { messages, megabytes, sandbox, calls }: Load) {
  const { model, place } = bench;
  bench.clear();
  model.asked.clear();
  fs.mkdirSync(place.root);
  fs.writeFileSync(join(place.root, "a.txt"), "alpha\n");
  fs.writeFileSync(join(place.root, "pause.sh"), 'sleep "$1"\n');
  fs.writeFileSync(join(place.root, "large.txt"), Buffer.alloc(megabytes << 20, "a line of text\r\n"));
  fs.appendFileSync(join(place.root, "large.txt"), "alpha\n");
  const rounds = calls.map((call) => ({ calls: [call] }));
  const base = conversation({ rounds, callIds: true, root: place.root }, messages / 2);
  const agent = new Agent(model, place, base);
  return { agent, runAhead: () => runAhead(agent, base, { way: "replay", approvalMode: "yolo", sandbox }) };
}
