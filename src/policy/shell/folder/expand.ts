import type { Dirent } from "node:fs";
import { opendir } from "node:fs/promises";
import { basename, resolve } from "node:path";
import { realPath } from "../../../base/files/real-path.ts";
import type { Route } from "../access.ts";
import { type Arg, type Found, refuseUnknown } from "../arg.ts";
import { refuse } from "../refuse.ts";
import { type Survey, statOf } from "./survey.ts";
import { mayMatch } from "./wildcard.ts";

/** The real folders that the shell can be in after a route: none, if its `cd` commands would not go that way. */
export function foldersAfter(route: Route, survey: Survey): string[] {
  const start = realPath(survey.cwd);
  const inherited = survey.env.PWD;
  let folders =
    inherited && realPath(inherited) === start ? [start, survey.cwd, inherited] : [start, survey.cwd];
  for (const { to, succeeded } of route) {
    if (survey.env.CDPATH && !/^(\/|~|\.\.?(\/|$))/.test(to.text)) refuse("CDPATH can send cd anywhere");
    // Bash first resolves `link/..` as text, and if that fails, through the symlink.
    const targets = [...new Set(folders)].flatMap((from) => {
      const path = survey.pathOf(to, from);
      return [resolve(path), realPath(path)].map((target) => ({
        target,
        sure: statOf(`${path}/.`) !== undefined,
      }));
    });
    if (succeeded)
      folders = targets.map(({ target }) => target).filter((path) => statOf(path)?.isDirectory());
    else if (targets.every(({ sure }) => sure)) folders = [];
  }
  return [...new Set(folders.map(realPath))];
}

/** Every path that an argument may stand for. Refuses to list a folder outside the project. */
export async function expand(arg: Arg, cwd: string, survey: Survey): Promise<string[]> {
  switch (arg.kind) {
    case "literal":
      return [survey.pathOf(arg, cwd)];
    case "glob":
      return expandGlob(arg, cwd, survey);
    case "found":
      return expandFound(arg, cwd, survey);
    case "unknown":
      return refuseUnknown(arg);
  }
}

async function expandGlob(
  glob: Extract<Arg, { kind: "glob" }>,
  cwd: string,
  survey: Survey,
): Promise<string[]> {
  const fixed = glob.prefix.slice(0, glob.prefix.lastIndexOf("/") + 1);
  let paths = [survey.pathOf({ ...glob, text: fixed }, cwd)];
  for (const [i, segment] of glob.text.slice(fixed.length).split("/").entries()) {
    const matches: string[] = [];
    for (const folder of paths) {
      await survey.count();
      if (!statOf(folder)?.isDirectory()) continue;
      if (!/[*?[]/.test(segment)) {
        matches.push(`${folder}/${segment}`);
        continue;
      }
      survey.refuseOutside(realPath(folder));
      // Before version 5.2, bash lets `.*` match `..`.
      if (segment.startsWith(".") && mayMatch(segment, "..")) matches.push(`${folder}/..`);
      for await (const { name } of entriesOf(folder, survey)) {
        if ((name.startsWith(".") && !segment.startsWith(".")) || !mayMatch(segment, name)) continue;
        if (i === 0 && !fixed && name.startsWith("-"))
          survey.refuseAt(`${cwd}/${name}`, "would be taken for a flag");
        matches.push(`${folder}/${name}`);
      }
    }
    paths = matches;
  }
  // A glob that matches nothing is passed on as it is.
  const unmatched = survey.pathOf(glob, cwd);
  return statOf(unmatched) ? [...paths, unmatched] : paths;
}

async function expandFound(found: Found, cwd: string, survey: Survey): Promise<string[]> {
  const paths: string[] = [];
  async function visit(
    path: string,
    name: string,
    entry: Pick<Dirent, "isFile" | "isDirectory"> | undefined,
  ) {
    if ((!found.filesOnly || entry?.isFile()) && mayMatch(found.name ?? "*", name)) {
      const printed = path.startsWith(`${cwd}/`) ? path.slice(cwd.length) : path;
      if (found.split && /[\s"'\\]/.test(printed)) survey.refuseAt(resolve(path), "would be cut up by xargs");
      paths.push(path);
    }
    if (!entry?.isDirectory()) return;
    for await (const child of entriesOf(path, survey))
      await visit(`${path}/${child.name}`, child.name, child);
  }
  for (const root of found.roots) {
    for (const path of await expand(root, cwd, survey)) await visit(path, basename(path), statOf(path));
  }
  return paths;
}

export async function* entriesOf(folder: string, survey: Survey): AsyncGenerator<Dirent> {
  const entries = await opendir(folder, { bufferSize: 256 }).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "EACCES") return [];
    throw error;
  });
  for await (const entry of entries) {
    await survey.count();
    if (entry.name.includes("\uFFFD")) survey.refuseAt(resolve(folder), "holds a name that is not UTF-8");
    yield entry;
  }
}
