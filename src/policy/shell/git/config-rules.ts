import type { GitCall } from "../access.ts";
import { has } from "../flags.ts";
import { SIGNATURE_FORMAT } from "./call.ts";
import { PATCH_FLAGS, printsPatch, SUMMARY_FLAGS } from "./printed.ts";
import { SUBCOMMANDS } from "./subcommands.ts";

export interface ConfigRule {
  /** Its first group, if it has one, is a driver's name. */
  key: RegExp;
  /** The values that trip the rule. By default, any value that git does not read as false. */
  value?: RegExp;
  /** A driver matters only to the files that have it as this attribute. */
  attribute?: "diff" | "filter";
  applies(call: GitCall): boolean;
  does: string;
  /** A test sets the key, and checks both commands. */
  example: { key: string; value: string; refused: string; allowed: string };
}

const RUNS = "run a program";
const looksAt = (call: GitCall): string | undefined => SUBCOMMANDS[call.subcommand]?.looksAt;
const isLog = ({ subcommand }: GitCall): boolean =>
  /^(log|show|reflog|stash list|shortlog|rev-list)/.test(subcommand);

/** Comparing files needs their attributes, which git may read from the index. */
function readsIndex(call: GitCall): boolean {
  if (looksAt(call) !== "objects") return looksAt(call) !== "refs";
  const compares = has(call, ...PATCH_FLAGS, ...SUMMARY_FLAGS, "-S", "-G", "--follow") || printsPatch(call);
  return compares || call.operands.some(({ text }) => text.startsWith(":"));
}

/** Whether git looks at the lines of files that it may not print. */
export function searchesLines(call: GitCall): boolean {
  const asks = call.flags.some(({ name }) => /^(-[SGwb]|--quiet|--exit-code|--ignore-.*)$/.test(name));
  return asks && /^(diff|log|show$|stash show)/.test(call.subcommand);
}

function comparesLines(call: GitCall): boolean {
  return printsPatch(call) || searchesLines(call);
}

export function usesExternalDiff(call: GitCall): boolean {
  return /^(diff|stash show)$/.test(call.subcommand) && comparesLines(call) && !has(call, "--no-ext-diff");
}

/** Settings that make a read-only git command run a program, use the network, write or enter submodules. */
export const CONFIG_RULES: readonly ConfigRule[] = [
  {
    key: /^core\.fsmonitor$/,
    applies: readsIndex,
    does: RUNS,
    example: { key: "core.fsmonitor", value: "./x.sh", refused: "status", allowed: "log --oneline" },
  },
  {
    key: /^diff\.external$/,
    value: /^/,
    applies: usesExternalDiff,
    does: RUNS,
    example: { key: "diff.external", value: "./x.sh", refused: "diff", allowed: "diff --no-ext-diff" },
  },
  {
    key: /^diff\.(.+)\.command$/s,
    value: /^/,
    attribute: "diff",
    applies: usesExternalDiff,
    does: RUNS,
    example: { key: "diff.x.command", value: "./x.sh", refused: "diff", allowed: "diff --stat" },
  },
  {
    key: /^diff\.(.+)\.textconv$/s,
    value: /^/,
    attribute: "diff",
    applies: (call) => (comparesLines(call) || call.subcommand === "blame") && !has(call, "--no-textconv"),
    does: RUNS,
    example: { key: "diff.x.textconv", value: "./x.sh", refused: "log -Sa", allowed: "log -p -- src" },
  },
  {
    key: /^filter\.(.+)\.(?:clean|process)$/s,
    value: /./,
    attribute: "filter",
    applies: (call) => looksAt(call) === "files",
    does: RUNS,
    example: { key: "filter.x.clean", value: "./x.sh", refused: "status", allowed: "show" },
  },
  {
    key: /^log\.showsignature$/,
    applies: isLog,
    does: "run gpg",
    example: { key: "log.showSignature", value: "true", refused: "log", allowed: "status" },
  },
  {
    key: /^(?:format\.pretty|pretty\..+|branch\.sort|tag\.sort)$/,
    value: SIGNATURE_FORMAT,
    applies: (call) => isLog(call) || call.subcommand === "branch" || call.subcommand === "tag",
    does: "run gpg",
    example: { key: "format.pretty", value: "%h %G?", refused: "log", allowed: "status" },
  },
  {
    key: /^(?:extensions\.partialclone|remote\..+\.(?:promisor|partialclonefilter))$/s,
    applies: (call) =>
      looksAt(call) !== "refs" || call.operands.length > 0 || call.flags.some(({ value }) => value),
    does: "fetch missing objects",
    example: { key: "remote.origin.promisor", value: "true", refused: "show", allowed: "branch" },
  },
  {
    key: /^log\.diffmerges$/,
    value: /^r/,
    applies: (call) => isLog(call) && has(call, "-m"),
    does: "run merge drivers",
    example: { key: "log.diffMerges", value: "remerge", refused: "log -m -p", allowed: "log -p" },
  },
  {
    key: /^diff\.submodule$/,
    value: /^diff$/,
    applies: printsPatch,
    does: "run git in submodules",
    example: { key: "diff.submodule", value: "diff", refused: "show", allowed: "show --stat" },
  },
  {
    key: /^status\.submodulesummary$/,
    applies: (call) => call.subcommand === "status" && !has(call, "-s", "--short", "--porcelain"),
    does: "run git in submodules",
    example: { key: "status.submoduleSummary", value: "true", refused: "status", allowed: "status -s" },
  },
  {
    key: /^submodule\.recurse$/,
    applies: (call) => call.subcommand === "grep",
    does: "search submodules",
    example: { key: "submodule.recurse", value: "true", refused: "grep a", allowed: "status" },
  },
  {
    key: /^trace2\.(?:normal|perf|event)target$/,
    applies: () => true,
    does: "write a trace",
    example: { key: "trace2.eventTarget", value: "/nowhere/trace", refused: "branch", allowed: "" },
  },
];
