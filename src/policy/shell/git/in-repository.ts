import { join } from "node:path";
import { realPath } from "../../../base/files/real-path.ts";
import type { GitCall } from "../access.ts";
import { has, spell } from "../flags.ts";
import { checkFiles } from "../folder/reads.ts";
import { type Survey, statOf } from "../folder/survey.ts";
import { refuse, shown } from "../refuse.ts";
import { CONFIG_RULES, searchesLines, usesExternalDiff } from "./config-rules.ts";
import { knownPaths, operandsOf, printedPaths } from "./printed.ts";
import { isOn, openRepository, type Repository } from "./repository.ts";
import { SUBCOMMANDS } from "./subcommands.ts";

const ATTRIBUTE_BATCH = 20_000;
const MAX_SUBMODULES = 50;
const SUBMODULE_STATUS: GitCall = {
  subcommand: "status",
  flags: [{ name: "--porcelain" }],
  operands: [],
  late: [],
  folders: [],
};

/** Refuses a read-only git command that, in this folder, would run a program, write or print what it must not. */
export async function checkGit(call: GitCall, from: string, survey: Survey): Promise<void> {
  const cwd = call.folders.reduce((folder, to) => realPath(survey.pathOf(to, folder)), from);
  survey.refuseOutside(cwd);
  if (!statOf(cwd)?.isDirectory()) return;
  const { subcommand } = call;
  // Given a path outside the repository, git diff compares any two files.
  const operands = subcommand === "grep" && !has(call, "-e") ? call.operands.slice(1) : call.operands;
  for (const path of operands) await checkFiles({ kind: "name", path }, cwd, survey);
  const listsSettings = has(call, "-l", "--list", "--get-regexp") && !has(call, "--local");
  if (subcommand === "config" && (listsSettings || has(call, "--global"))) {
    refuse("git config would print settings from outside the project");
  }

  const repository = await openRepository(cwd, survey);
  if (!repository?.hasWorkTree && /^(diff|grep)$/.test(subcommand))
    refuse(`git ${subcommand} is outside a work tree`);
  if (!repository) return;
  if (
    isOn(repository.config.get("index.sparse")) &&
    !/^(status|log|branch|rev-parse|remote|config|tag)$/.test(subcommand)
  )
    refuse(`git ${subcommand} may store objects to expand the sparse index`);
  const looksAtFiles = SUBCOMMANDS[subcommand]?.looksAt === "files";
  if (looksAtFiles && !repository.hasWorkTree) refuse(`git ${subcommand} is outside a work tree`);
  if (survey.env.GIT_EXTERNAL_DIFF && usesExternalDiff(call))
    refuse("GIT_EXTERNAL_DIFF makes git run a program");

  await checkConfig(call, repository, survey);
  if (/^(status|diff|diff-index)$/.test(subcommand)) await checkSubmodules(repository, survey);
  for (const path of await printedPaths(call, repository, survey)) {
    await survey.pause();
    survey.refuseOutside(path);
    survey.refuseDenied(path);
  }
  if (subcommand === "diff" && (await refreshesIndex(call, repository, survey))) {
    refuse("git diff would write the index, since a file was touched but not changed");
  }
}

async function checkConfig(call: GitCall, repository: Repository, survey: Survey): Promise<void> {
  for (const rule of CONFIG_RULES) {
    const drivers = new Map<string | undefined, string>();
    for (const [key, value] of repository.config) {
      const match = rule.key.exec(key);
      if (match && (rule.value?.test(value) ?? isOn(value))) drivers.set(match[1], key);
    }
    if (drivers.size === 0 || !rule.applies(call)) continue;
    const used = rule.attribute ? await driversInUse(rule.attribute, call, repository, survey) : [undefined];
    const key = [...used].map((name) => drivers.get(name)).find(Boolean);
    if (key) refuse(`${shown(key)} in git's config makes git ${call.subcommand} ${rule.does}`);
  }
}

/** Many people have Git LFS's filter in their global config and no file that uses it. */
async function driversInUse(
  attribute: string,
  call: GitCall,
  repository: Repository,
  survey: Survey,
): Promise<Set<string>> {
  let paths: string[];
  if (attribute === "filter") paths = (await repository.ask(["ls-files", "-z", "--", ":/"])).items;
  else if (searchesLines(call) || call.subcommand === "blame")
    paths = await knownPaths([], repository, survey);
  else paths = await printedPaths(call, repository, survey);

  // Git uses the driver named `default` for files that have no other.
  const drivers = new Set(["default"]);
  for (let at = 0; at < paths.length; at += ATTRIBUTE_BATCH) {
    const input = paths.slice(at, at + ATTRIBUTE_BATCH).join("\0");
    const { items, succeeded } = await repository.ask(
      ["check-attr", "--stdin", "-z", attribute],
      `${input}\0`,
    );
    if (!succeeded) refuse("git's attributes cannot be read");
    for (let i = 2; i < items.length; i += 3) drivers.add(items[i] ?? "");
  }
  return drivers;
}

/** Git runs `git status` in each submodule, under the submodule's own config. */
async function checkSubmodules(parent: Repository, survey: Survey): Promise<void> {
  const repositories = [parent];
  for (const repository of repositories) {
    const { items } = await repository.ask(["ls-files", "-z", "--stage", "--full-name", "--", ":/"]);
    for (const item of items.filter((line) => line.startsWith("160000 "))) {
      const folder = join(repository.top, item.slice(item.indexOf("\t") + 1));
      const submodule = statOf(join(folder, ".git")) && (await openRepository(folder, survey));
      if (!submodule) continue;
      if (repositories.push(submodule) > MAX_SUBMODULES) refuse("there are too many submodules to check");
      await checkConfig(SUBMODULE_STATUS, submodule, survey);
    }
  }
}

/** `git diff` ignores GIT_OPTIONAL_LOCKS. It refreshes the index if a file's times differ and its content does not. */
async function refreshesIndex(call: GitCall, repository: Repository, survey: Survey): Promise<boolean> {
  if (has(call, "--cached", "--staged") || !isOn(repository.config.get("diff.autorefreshindex") ?? "true")) {
    return false;
  }
  const { revisions, paths } = operandsOf(call, repository, survey);
  const { items } = await repository.ask([
    ..."diff --raw --numstat -z --no-renames --no-ext-diff --no-textconv --ignore-submodules".split(" "),
    ...spell(call.flags.filter(({ name }) => name === "--merge-base")),
    ...revisions,
    ...(paths.length > 0 ? ["--", ...paths] : []),
  ]);
  const suspected = items.filter((item) => /^:\d{6} /.test(item)).length;
  const changed = items.filter((item) => /^[\d-]+\t[\d-]+\t/.test(item)).length;
  return changed < suspected;
}
