import { join, resolve } from "node:path";
import type { GitCall } from "../access.ts";
import type { Arg } from "../arg.ts";
import { type Flag, has, spell, valuesOf } from "../flags.ts";
import type { Survey } from "../folder/survey.ts";
import { widen } from "../folder/wildcard.ts";
import { isOn, type Repository } from "./repository.ts";

/** How far back to look when it is not known which commits a command means. */
const MAX_COMMITS = 2_000;

export const PATCH_FLAGS =
  "-p -u -U -W -c -L --patch --unified --function-context --binary --cc --check --word-diff --color-words".split(
    " ",
  );
export const SUMMARY_FLAGS =
  "-s --no-patch --quiet --stat --numstat --shortstat --dirstat --summary --compact-summary --raw --name-only --name-status".split(
    " ",
  );
/** These change only how the output looks, and would spoil a listing. */
const LAYOUT_FLAGS = "-z --color --exit-code --format --graph --oneline --pretty --relative".split(" ");
const AS_LISTING = ["--raw", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"];

/** Whether the command prints lines of the files that it compares. */
export function printsPatch(call: GitCall, repository?: Repository): boolean {
  const byDefault = has(call, ...PATCH_FLAGS) || !has(call, ...SUMMARY_FLAGS);
  switch (call.subcommand) {
    case "diff":
    case "show":
      return byDefault;
    case "stash show":
      return call.flags.length > 0
        ? byDefault
        : !repository || isOn(repository.config.get("stash.showpatch"));
    case "log":
    case "diff-index":
    case "diff-tree":
      return has(call, ...PATCH_FLAGS);
    case "status":
      return has(call, "-v", "--verbose");
    default:
      return false;
  }
}

/** False only if no repository could make the command print a file's content. */
export function mayPrintContent(call: GitCall): boolean {
  if (call.subcommand === "cat-file") return !has(call, "-e", "-s", "-t");
  return printsPatch(call) || ["show", "grep", "blame"].includes(call.subcommand);
}

/** The absolute paths whose content the command could print, from git's listing of the same changes. */
export async function printedPaths(call: GitCall, repository: Repository, survey: Survey): Promise<string[]> {
  if (!mayPrintContent(call)) return [];
  const { subcommand } = call;
  const takesPattern = subcommand === "grep" && !has(call, "-e");
  const { revisions, paths } = operandsOf(call, repository, survey, takesPattern ? 1 : 0);
  if (subcommand === "blame") return [...revisions, ...paths].map((path) => resolve(repository.cwd, path));

  const named = revisions.flatMap((revision) => pathIn(revision, repository) ?? []);
  const plain = revisions.filter((revision) => pathIn(revision, repository) === undefined);
  if (await namesBareObject(plain, subcommand, repository)) return knownPaths([], repository, survey);
  const showsOnlyFiles = subcommand === "show" && named.length > 0 && plain.length === 0;
  if (subcommand === "cat-file" || showsOnlyFiles) return named;

  const operands = [
    ...(subcommand === "show" ? plain : revisions),
    ...(paths.length > 0 ? ["--", ...paths] : []),
  ];
  const printed = new Set(named);
  for (const question of questionsFor(call, operands, repository)) {
    const { items, succeeded } = await repository.ask(question);
    if (!succeeded) return [...named, ...(await knownPaths(paths, repository, survey))];
    for (const item of items) {
      await survey.pause();
      if (/(^|\n):+\d{6} |^[\da-f]{40,}$/.test(item)) continue;
      const revision = subcommand === "grep" && revisions.find((text) => item.startsWith(`${text}:`));
      const name = revision ? item.slice(revision.length + 1) : item;
      // Under `REV:folder`, names are relative to that folder.
      for (const base of [repository.top, ...named]) printed.add(join(base, name));
    }
  }
  return [...printed];
}

function questionsFor(call: GitCall, operands: string[], repository: Repository): string[][] {
  const { subcommand } = call;
  if (subcommand === "grep") {
    const where = spell(call.flags.filter(({ name }) => name === "--cached" || name === "--untracked"));
    return [["grep", "-l", "-z", "--full-name", ...where, "-e", "", ...operands]];
  }
  if (!printsPatch(call, repository)) return [];
  if (subcommand === "status")
    return [
      ["diff", ...AS_LISTING, "--cached"],
      ["diff", ...AS_LISTING],
    ];

  // These print a patch, but also choose the files. To `stash show`, `-u` means the untracked ones.
  const choosing = ["-c", "--cc", ...(subcommand === "stash show" ? ["-u"] : [])];
  const isKept = ({ name }: Flag): boolean =>
    choosing.includes(name) || ![...PATCH_FLAGS, ...SUMMARY_FLAGS, ...LAYOUT_FLAGS].includes(name);
  const question = [...subcommand.split(" "), ...spell(call.flags.filter(isKept)), ...AS_LISTING];
  if (subcommand === "log" || subcommand === "show") question.push("--format=");
  if (subcommand === "diff-tree") question.push("-r");
  if (has(call, "--graph")) question.push("--topo-order", "--parents");
  const traced = valuesOf(call, "-L").map((range) => range.slice(range.lastIndexOf(":") + 1));
  if (traced.length === 0) return [[...question, ...operands]];
  return traced.map((path) => ["log", ...AS_LISTING, "--format=", "--follow", ...operands, "--", path]);
}

/** Splits the operands at `--`. The `revisions` may hold paths too, which only git can tell apart. */
export function operandsOf(
  { operands, separator = operands.length }: GitCall,
  { cwd }: Repository,
  survey: Survey,
  skipped = 0,
): { revisions: string[]; paths: string[] } {
  const text = (arg: Arg): string => {
    const path = "home" in arg && arg.home ? survey.pathOf(arg, cwd) : arg.text;
    return arg.kind === "glob" && !path.includes(":") ? widen(path) : path;
  };
  return {
    revisions: operands.slice(skipped, separator).map(text),
    paths: operands.slice(Math.max(skipped, separator)).map(text),
  };
}

/** The path in `REV:path`, `:path` or `:2:path`. */
function pathIn(revision: string, { top, cwd }: Repository): string | undefined {
  const path = /^(?::\d(?=:)|(?:[^:{]|\{[^}]*\})*):(.*)$/s.exec(revision)?.[1];
  if (path === undefined || /^:[!^(/]/.test(revision)) return undefined;
  return join(/^\.\.?\//.test(path) ? cwd : top, path);
}

/** A blob or a tree named by its id comes with no path to judge. */
async function namesBareObject(
  revisions: string[],
  subcommand: string,
  repository: Repository,
): Promise<boolean> {
  if (revisions.length === 0 || subcommand === "log") return false;
  const input = revisions.flatMap((text) => text.split(/\.{2,3}/)).map((text) => `${text}^{}\n`);
  const { rest } = await repository.ask(["cat-file", "--batch-check=%(objecttype)"], input.join(""));
  return (subcommand === "show" || subcommand === "cat-file" ? /^blob$/m : /^(blob|tree)$/m).test(rest);
}

/** Every path in the index or in recent history that matches, for when nothing more exact is known. */
export async function knownPaths(
  pathspecs: string[],
  repository: Repository,
  survey: Survey,
): Promise<string[]> {
  const history = [
    "log",
    "--all",
    "--reflog",
    `-${MAX_COMMITS}`,
    "--format=",
    "--name-only",
    "--no-renames",
    "-z",
  ];
  const listings = await Promise.all([
    repository.ask(["ls-files", "-z", "--full-name", "--", ...(pathspecs.length > 0 ? pathspecs : [":/"])]),
    repository.ask([...history, "--", ...pathspecs]),
  ]);
  const paths = new Set<string>();
  for (const { items } of listings) {
    for (const item of items) {
      await survey.pause();
      paths.add(join(repository.top, item));
    }
  }
  return [...paths];
}
