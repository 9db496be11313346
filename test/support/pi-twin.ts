import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as pi from "@earendil-works/pi-coding-agent";
import { rgPath } from "@vscode/ripgrep";
import { expect, inject, onTestFinished, vi } from "vitest";
import { Boundary } from "../../src/base/boundary.ts";
import { systemClock } from "../../src/base/clock.ts";
import type { HostTool } from "../../src/base/host.ts";
import { type Files, snapshotTree, writeFiles } from "../../src/cli/demo/tree.ts";
import { OVERLAY_TOOLS } from "../../src/hosts/pi/tools/overlay-tools.ts";
import type { Definition } from "../../src/hosts/pi/tools/registry.ts";
import { judgeTool } from "../../src/policy/verdict.ts";
import { createGuard } from "../../src/workspace/guard.ts";
import { Workspace } from "../../src/workspace/workspace.ts";

const LIVE_TOOLS = {
  read: pi.createReadToolDefinition,
  edit: pi.createEditToolDefinition,
  write: pi.createWriteToolDefinition,
  ls: pi.createLsToolDefinition,
  bash: pi.createBashToolDefinition,
  grep: pi.createGrepToolDefinition,
  find: pi.createFindToolDefinition,
};

export type Call = readonly [tool: keyof typeof LIVE_TOOLS, args: Record<string, unknown>];
export interface Outcome {
  text: string;
  details?: { fullOutputPath?: string };
  threw?: boolean;
}

export interface TwinOptions {
  sandbox?: boolean;
  files: Files;
  git?: boolean;
  home?: Files;
}

/** A project on which pi's tools run ahead, and which is then made anew at the same path for them to run live. */
export function twin({ sandbox = false, files, git = true, home: homeFiles = {} }: TwinOptions) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "forerun-twin-")));
  const root = join(home, "Mon projet [é]");
  const bin = join(home, ".pi/agent/bin");
  writeFiles(bin, { rg: { symlink: rgPath }, ...(inject("fd") && { fd: { symlink: inject("fd") } }) });
  writeFiles(home, homeFiles);
  const env = { HOME: home, PI_OFFLINE: "1", PI_CODING_AGENT_DIR: undefined, XDG_CONFIG_HOME: undefined };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);

  function build() {
    rmSync(root, { recursive: true, force: true });
    mkdirSync(root);
    if (git) execFileSync("git", ["init", "--quiet", "--template=", "--initial-branch=main", root]);
    writeFiles(root, files);
  }
  build();
  const guard = createGuard(root, { approvalMode: "yolo", sandbox });
  const tools: Record<string, HostTool> = {};
  const workspace = new Workspace({ host: { tools }, guard, clock: systemClock });
  const steps: number[] = [];
  let count = 0;
  const discard = () => steps.splice(0).map((step) => workspace.drop(step));
  onTestFinished(async () => {
    discard();
    vi.unstubAllEnvs();
    await workspace.close();
    rmSync(home, { recursive: true });
  });

  async function ahead([name, args]: Call): Promise<Outcome> {
    tools[name] = {
      files: "view",
      async execute(_, context) {
        return { text: "", data: await outcomeOf(OVERLAY_TOOLS.get(name)({ cwd: root }, context), args) };
      },
    };
    const [step, { kind }] = [count++, judgeTool(name, tools[name], "yolo")];
    try {
      const { result, held } = await workspace.run({ step, call: { name, args }, kind });
      if (held) throw new Boundary(held);
      steps.push(step);
      return result.data as Outcome;
    } catch (error) {
      workspace.drop(step);
      throw error;
    }
  }
  const live = ([name, args]: Call) => outcomeOf(LIVE_TOOLS[name](root) as Definition, args);

  /** What applying each step so far comes to. */
  async function retire() {
    const kinds = [];
    for (const step of steps.splice(0))
      kinds.push(
        (await workspace.retire(step, new AbortController().signal)).kind.replace("stale", "conflict"),
      );
    return kinds;
  }

  /** Runs the calls ahead and then live, and expects the same results and the same tree. Gives the results. */
  async function expectSame(...calls: Call[]): Promise<Outcome[]> {
    const before = snapshotTree(root);
    const results = [];
    for (const call of calls) {
      results.push(await ahead(call).catch((error) => expect.fail(`${JSON.stringify(call)}: ${error}`)));
    }
    expect(snapshotTree(root)).toEqual(before);
    expect(await retire()).toEqual(calls.map(() => "applied"));
    const after = snapshotTree(root);
    build();
    for (const [index, call] of calls.entries()) {
      const expected = comparable(call, await live(call));
      expect.soft(comparable(call, results[index] as Outcome), JSON.stringify(call)).toEqual(expected);
    }
    expect(after).toEqual(snapshotTree(root));
    return results;
  }
  return { root, ahead, retire, discard, expectSame };
}

async function outcomeOf(tool: Definition, args: unknown): Promise<Outcome> {
  try {
    const { content, ...rest } = await tool.execute("id", args, undefined, undefined, undefined as never);
    return { ...rest, text: content.map((part) => ("text" in part ? part.text : part.type)).join() };
  } catch (error) {
    if (error instanceof Boundary) throw error;
    return { text: (error as Error).message, threw: true };
  }
}

/** Less what differs between two live runs: the order of a search's files, a duration, a temp file's name. */
function comparable([name]: Call, { details, ...given }: Outcome) {
  // A prediction matters only in what the model reads.
  const outcome = name === "bash" ? { ...given, details } : given;
  const fileOf = (row: string) => row.replace(/[:-]\d+[:-] .*/s, "");
  return JSON.parse(JSON.stringify(outcome), (key, value) => {
    if (key === "wall_time_seconds") return undefined;
    if (typeof value !== "string") return value;
    if (name !== "grep" && name !== "find") return value.replace(/pi-bash-\w+/g, "pi-bash");
    const [rows = "", ...notices] = value.split("\n\n");
    return [rows.split("\n").sort((a, b) => fileOf(a).localeCompare(fileOf(b))), ...notices];
  });
}
