import { readFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import { realPath } from "../../../base/files/real-path.ts";
import type { Access, TreeAccess } from "../access.ts";
import { literal } from "../arg.ts";
import { refuse } from "../refuse.ts";
import { isHarmlessDevice } from "../system-paths.ts";
import { entriesOf, expand } from "./expand.ts";
import { listWith } from "./list-with.ts";
import { type Survey, statOf } from "./survey.ts";
import { mayMatch, surelyMatches } from "./wildcard.ts";

type FileAccess = Extract<Access, { path: unknown }>;

/** Refuses a path outside the project, and a read of a denied file, or of a special file that may block. */
export async function checkFiles(access: FileAccess, cwd: string, survey: Survey): Promise<void> {
  if (isHarmlessDevice(access.path)) return;
  for (const path of await expand(access.path, cwd, survey)) {
    await survey.pause();
    survey.refuseOutside(realPath(path));
    if (access.kind === "name") continue;
    if (!statOf(path)?.isDirectory()) checkContent(path, survey);
    else if (access.kind === "tree") await checkTree(realPath(path), access, survey, new Set());
  }
}

function checkContent(path: string, survey: Survey): void {
  const real = realPath(path);
  survey.refuseOutside(real);
  survey.refuseDenied(real);
  // A `.env` that is a link to a file with a plain name holds secrets all the same.
  survey.refuseDenied(join(realPath(dirname(path)), basename(path)));
  if (statOf(real)?.isFile() === false) survey.refuseAt(real, "is not a regular file");
}

async function checkTree(folder: string, tree: TreeAccess, survey: Survey, seen: Set<string>): Promise<void> {
  if (seen.has(folder)) return;
  seen.add(folder);
  survey.refuseOutside(folder);
  const { followsLinks, include = [], exclude = [], excludeFolders = [] } = tree;
  for await (const entry of entriesOf(folder, survey)) {
    const { name } = entry;
    const path = join(folder, name);
    const isLink = entry.isSymbolicLink();
    if (isLink && !followsLinks) continue;
    if (isLink ? statOf(path)?.isDirectory() : entry.isDirectory()) {
      if (excludeFolders.some((pattern) => surelyMatches(pattern, name))) continue;
      await checkTree(isLink ? realPath(path) : path, tree, survey, seen);
      continue;
    }
    // BSD grep tries its filters on the whole path too.
    const included = include.some((pattern) => mayMatch(basename(pattern), name) || /.\*|\//.test(pattern));
    if ((include.length > 0 && !included) || exclude.some((pattern) => surelyMatches(pattern, name)))
      continue;
    if (entry.isFile()) survey.refuseDenied(path);
    else if (followsLinks) checkContent(path, survey);
  }
}

const RIPGREP_HAZARD = /^\s*(--(pre|search-zip|hostname-bin|file)(?![\w-])|-[a-zA-Z]*[zf])/m;

/** Asks ripgrep which files it would open, since only it knows its ignore rules. */
export async function checkRipgrep(
  { paths, flags }: Extract<Access, { kind: "ripgrep" }>,
  cwd: string,
  survey: Survey,
): Promise<void> {
  const folders: string[] = [];
  for (const arg of paths) {
    await checkFiles({ kind: "content", path: arg }, cwd, survey);
    // Globs with a slash are matched against the path as it was given.
    if (arg.kind === "literal" && !arg.home) folders.push(arg.text);
    else
      for (const path of await expand(arg, cwd, survey))
        folders.push(path.replace(`${cwd}/`, "./").replace(/\/+/g, "/"));
  }
  const searched = folders.filter((path) => statOf(survey.pathOf(literal(path), cwd))?.isDirectory());
  if (searched.length === 0) return;
  const { rgPath } = await import("@vscode/ripgrep");
  const args = ["--files", "--null", ...flags, "--", ...searched];
  const { items, succeeded } = await listWith(rgPath, args, { cwd, env: survey.env }, survey);
  if (!succeeded && items.length === 0) refuse("the files that ripgrep would open cannot be listed");
  for (const item of items) {
    await survey.pause();
    checkContent(survey.pathOf(literal(item), cwd), survey);
  }
}

export async function checkRipgrepConfig(cwd: string, { env }: Survey): Promise<void> {
  const path = env.RIPGREP_CONFIG_PATH && resolve(cwd, env.RIPGREP_CONFIG_PATH);
  if (path && statOf(path)?.isFile() && RIPGREP_HAZARD.test(await readFile(path, "utf8"))) {
    refuse("ripgrep's config may run a program or read other files");
  }
}
