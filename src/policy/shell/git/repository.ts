import { delimiter, resolve } from "node:path";
import { readOnlyObjects } from "../../../base/files/git-objects.ts";
import { type Listing, listWith } from "../folder/list-with.ts";
import type { Survey } from "../folder/survey.ts";
import { refuse } from "../refuse.ts";

/** A repository that can be asked questions without running a program, using the network or writing. */
export interface Repository {
  cwd: string;
  /** What git's paths are relative to. */
  top: string;
  hasWorkTree: boolean;
  /** The last value of each key. Git gives sections and names in lower case. */
  config: ReadonlyMap<string, string>;
  ask(args: readonly string[], input?: string): Promise<Listing>;
}

const INERT_ENV = {
  GIT_ALLOW_PROTOCOL: "none",
  GIT_NO_LAZY_FETCH: "1",
  GIT_OPTIONAL_LOCKS: "0",
  GIT_TRACE2: "0",
  GIT_TRACE2_EVENT: "0",
  GIT_TRACE2_PERF: "0",
};

const INERT_CONFIG: readonly (readonly [string, string])[] = [
  ["core.fsmonitor", ""],
  ["color.ui", "never"],
  ["color.grep", "never"],
  ["diff.autoRefreshIndex", "false"],
  ["diff.relative", "false"],
  ["log.diffMerges", "separate"],
  ["log.showSignature", "false"],
  ["submodule.recurse", "false"],
];

/** Undefined if `cwd` is in no repository. */
export async function openRepository(cwd: string, survey: Survey): Promise<Repository | undefined> {
  const inherited = Object.entries(survey.env).filter(([name]) => !/^GIT_(TRACE|TEST|CONFIG$)/.test(name));
  const env = {
    ...Object.fromEntries(inherited),
    ...INERT_ENV,
    PATH: survey.searchPath(true).join(delimiter),
  };
  if (!env.PATH) env.PATH = "/usr/bin:/bin";
  const [where, settings] = await Promise.all([
    listWith("git", ["rev-parse", "--is-inside-work-tree", "--show-cdup"], { cwd, env }, survey),
    listWith("git", ["config", "--list", "-z"], { cwd, env }, survey),
  ]);
  if (!where.succeeded) return undefined;
  if (!settings.succeeded) refuse("git's config cannot be read");

  const config = new Map(
    settings.items.map((item): [string, string] => {
      const end = item.indexOf("\n");
      return end < 0 ? [item, "true"] : [item.slice(0, end), item.slice(end + 1)];
    }),
  );
  const filters = [...config.keys()].filter((key) => key.startsWith("filter."));
  // `-c` would cut such a key at its `=`, and leave the filter on.
  if (filters.some((key) => key.includes("=")))
    refuse("git's config has a filter that cannot be switched off");
  const overrides = [...INERT_CONFIG, ...filters.map((key) => [key, ""])].flatMap((pair) => [
    "-c",
    pair.join("="),
  ]);
  const [inside, up = ""] = where.rest.split("\n");
  /** To expand a sparse index, even `ls-files` stores trees. */
  const shieldFor = async (args: readonly string[]): Promise<NodeJS.ProcessEnv> => {
    if (!isOn(config.get("core.sparsecheckout"))) return {};
    const which = args.filter((arg) => arg.startsWith("--git-dir="));
    const { rest } = await listWith(
      "git",
      [...which, "rev-parse", "--git-path", "objects"],
      { cwd, env },
      survey,
    );
    return readOnlyObjects(resolve(cwd, rest.replace(/\n$/, "")));
  };
  return {
    cwd,
    top: inside === "true" ? resolve(cwd, up) : survey.root,
    hasWorkTree: inside === "true",
    config,
    ask: async (args, input) =>
      listWith(
        "git",
        [...overrides, ...args],
        { cwd, env: { ...env, ...(await shieldFor(args)) }, input },
        survey,
      ),
  };
}

export function isOn(value: string | undefined): boolean {
  return value !== undefined && !/^(false|no|off|0|)$/i.test(value);
}
