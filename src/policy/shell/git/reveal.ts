import { realPath } from "../../../base/files/real-path.ts";
import type { GitCall } from "../access.ts";
import { type Arg, literal } from "../arg.ts";
import { type Survey, statOf } from "../folder/survey.ts";
import { type Invocation, invocationsOf, splitGitOptions } from "../invocations.ts";
import { parseGitCall } from "./call.ts";
import { knownPaths, mayPrintContent, PATCH_FLAGS, printedPaths, SUMMARY_FLAGS } from "./printed.ts";
import { openRepository, type Repository } from "./repository.ts";
import { SUBCOMMANDS } from "./subcommands.ts";

/** After these subcommands, the real repository no longer tells what a revision or a diff will hold. */
const MOVES = /^(am|apply|checkout|cherry-pick|merge|mv|pull|rebase|reset|restore|revert|rm|stash|switch)$/;
const ALWAYS_PRINTS =
  /^(annotate|archive|blame|cat-file|fast-export|format-patch|grep|merge-tree|range-diff)$/;
const PRINTS_WITH_PATCH = /^(diff-files|diff-index|diff-tree|log|reflog|rev-list|stash|whatchanged)$/;
const BEFORE_HEAD = /^(HEAD|@)[~^][~^\d]*$/;
const NEVER_AN_ALIAS = /^(add|commit|init|push|fetch|worktree)$/;

/** What the speculation has done to the repository by the time that a command runs. */
type Drift = "none" | "committed" | "unknown";

/** Refuses a script in which git could print a denied file's content from its object store. */
export async function checkReveals(script: string, changed: Iterable<string>, survey: Survey): Promise<void> {
  let drift = await driftAfter(changed, survey);
  for (const invocation of invocationsOf(script)) {
    await survey.pause();
    if (mayRemoveDenied(invocation, survey)) drift = "unknown";
    if (invocation.program !== "git") continue;
    const { folders, rest } = splitGitOptions(invocation.args);
    const call = tryParse(rest);
    for (const path of await revealed(
      { ...invocation, folders: [...invocation.folders, ...folders], args: rest },
      drift,
      survey,
    )) {
      await survey.pause();
      survey.refuseDenied(path);
    }
    const subcommand = rest[0]?.text ?? "";
    if (!call && MOVES.test(subcommand)) drift = "unknown";
    else if (subcommand === "commit" && drift === "none") drift = "committed";
  }
}

async function driftAfter(changed: Iterable<string>, survey: Survey): Promise<Drift> {
  let drift: Drift = "none";
  for (const path of changed) {
    await survey.pause();
    if (survey.isDenied(path) || /\/\.git\/(worktrees\/[^/]+\/)?(ORIG_)?HEAD$/.test(path)) return "unknown";
    if (path.includes("/.git/")) drift = "committed";
  }
  return drift;
}

/** A diff prints a removed file's content, and the sandbox sees no open of a file that is only removed. */
function mayRemoveDenied({ program, args, folders }: Invocation, survey: Survey): boolean {
  if (program !== "rm" && program !== "mv") return false;
  return args.some((arg) => {
    const path = realPath(survey.pathOf(arg, folderAfter(folders, survey)));
    return arg.kind !== "literal" || survey.isDenied(path) || statOf(path)?.isDirectory();
  });
}

function folderAfter(folders: readonly Arg[], survey: Survey): string {
  return folders.reduce((from, to) => realPath(survey.pathOf(to, from)), realPath(survey.cwd));
}

async function revealed({ folders, args }: Invocation, drift: Drift, survey: Survey): Promise<string[]> {
  const subcommand = args[0]?.text ?? "";
  const isBuiltIn =
    Object.hasOwn(SUBCOMMANDS, subcommand) || MOVES.test(subcommand) || NEVER_AN_ALIAS.test(subcommand);
  if (isBuiltIn && !mayPrint(args)) return [];
  const folder = folderAfter(folders, survey);
  const isPlaced = folders.every(({ kind }) => kind === "literal") && statOf(folder)?.isDirectory();
  const repository = await openRepository(isPlaced ? folder : realPath(survey.cwd), survey);
  if (!repository) return [];

  const alias = isBuiltIn ? undefined : repository.config.get(`alias.${subcommand.toLowerCase()}`);
  const meanings = alias
    ? invocationsOf(alias.startsWith("!") ? alias.slice(1) : `git ${alias}`)
        .filter(({ program }) => program === "git")
        .map((meaning) => [...splitGitOptions(meaning.args).rest, ...args.slice(1)])
    : [args];
  const paths: string[][] = [];
  for (const meaning of meanings.filter(mayPrint)) {
    const call = tryParse(meaning);
    if (call && isPlaced && drift !== "unknown") {
      for (const variant of variantsOf(call, drift))
        paths.push(await printedPaths(variant, repository, survey));
    } else paths.push(await anyPaths(isPlaced ? meaning : [], repository, survey));
  }
  return paths.flat();
}

function mayPrint(args: readonly Arg[]): boolean {
  const call = tryParse(args);
  if (call) return mayPrintContent(call);
  const [subcommand = "", ...words] = args.map(({ text }) => text);
  const flags = words.map((word) => word.replace(/=.*|(?<=^-[UL]).*/s, ""));
  const asksForPatch = flags.some((flag) => PATCH_FLAGS.includes(flag) || /^--patch|^-p\w$/.test(flag));
  if (subcommand === "diff" || subcommand === "show") {
    const namesFile = subcommand === "show" && words.some((word) => /^[^-].*:|^:/.test(word));
    return asksForPatch || namesFile || !flags.some((flag) => SUMMARY_FLAGS.includes(flag));
  }
  if (subcommand === "stash" && words[0] !== "show" && words[0] !== "list") return false;
  if (subcommand === "status") return flags.some((flag) => /^(-[a-z]*v|--verbose)/.test(flag));
  return ALWAYS_PRINTS.test(subcommand) || (PRINTS_WITH_PATCH.test(subcommand) && asksForPatch);
}

/**
 * The calls to check in place of `call`. The speculation may have made commits that the real repository
 * lacks. So `HEAD~2` may be any real commit from there to `HEAD`, and what is really staged may be committed
 * by then.
 */
function variantsOf(call: GitCall, drift: Drift): GitCall[] {
  const variants = [call];
  if (drift === "committed" && call.subcommand !== "blame" && call.subcommand !== "cat-file") {
    const paths = call.operands.slice(call.separator ?? call.operands.length);
    variants.push({
      ...call,
      subcommand: "diff",
      flags: [{ name: "--cached" }],
      operands: paths,
      separator: 0,
    });
  }
  if (call.subcommand === "show" && call.operands.some(({ text }) => BEFORE_HEAD.test(text))) {
    const operands = call.operands.map((arg) =>
      BEFORE_HEAD.test(arg.text) ? literal(`${arg.text}..HEAD`) : arg,
    );
    variants.push({ ...call, operands });
  }
  return variants;
}

function anyPaths(args: readonly Arg[], repository: Repository, survey: Survey): Promise<string[]> {
  const separator = args.findIndex(({ text }) => text === "--");
  const paths = separator < 0 ? [] : args.slice(separator + 1);
  const pathspecs = paths.every(({ kind }) => kind === "literal") ? paths.map(({ text }) => text) : [];
  return knownPaths(pathspecs, repository, survey);
}

function tryParse(args: readonly Arg[]): GitCall | undefined {
  try {
    return parseGitCall(args);
  } catch {
    return undefined;
  }
}
