// What a turn left behind, and how that differs from what its twin left.
import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { diffArrays } from "diff";
import type { Step } from "./home.ts";
import type { Project } from "./projects/project.ts";

/** None of these writes. `diff-files` comes first and trusts the index, so it shows one that is stale. */
export const GIT_STATE = `export GIT_OPTIONAL_LOCKS=0; git diff-files --name-status; git status --porcelain=v2 --branch
git ls-files --stage; git for-each-ref; git reflog --all; git fsck --no-dangling`;

/** Left out of every project's output, as are colours, which runners choose by how long a test took. */
const TIMES = [
  /\b\d+m \d+(\.\d+)?s\b|\b\d+(\.\d+)? ?(ms|s)\b/g, // 1m 02s, 0.31s, 12 ms
  /\b\d\d:\d\d min\b/g,
  /\b\d\d?:\d\d:\d\d( [AP]M)?|\d{4}-\d\d-\d\dT[\d:]+Z?/g, // 9:05:07 AM, 2025-01-01T09:05:07Z
];
/** It holds inode numbers and times. `GIT_STATE` compares what it means. */
const GIT_INDEX = /^\.git\/index$/;

/** By path from the project folder. `stamp` changes with any write, and is not compared between twins. */
export type Files = Map<string, { form: string; content: string; stamp: string }>;

export interface Outcome {
  steps: Step[];
  files: Files;
  git: string;
  /** A live run of the build or test after the turn, and the files that it wrote. */
  following: Step;
  rewritten: string[];
  /** Files that changed before the speculation was accepted. */
  touchedEarly: string[];
}

export interface Difference {
  aspect: keyof typeof ASPECTS;
  /** "- " starts a line that only the live twin has, and "+ " one that only the accepted turn has. */
  lines: string[];
}

const ASPECTS = {
  "exit codes": ({ steps }) => steps.map(({ command, exitCode }) => `${command}: ${exitCode}`),
  output: ({ steps }, project) => steps.flatMap((step) => outputOf(step, project)),
  files: ({ files }, project) =>
    [...files]
      .map(([path, { form, content }]) => {
        const varies = GIT_INDEX.test(path) || project.varyingContent?.test(path);
        return `${nameOf(path, project)} ${form} ${varies ? "" : content}`;
      })
      .sort(),
  "git state": ({ git }) => git.split("\n"),
  "following run": ({ following, rewritten }, project) => [
    `exit code ${following.exitCode}`,
    ...outputOf(following, project),
    ...rewritten.map((path) => `wrote ${nameOf(path, project)}`).sort(),
  ],
  "files before accepting": ({ touchedEarly }) => touchedEarly,
} satisfies Record<string, (outcome: Outcome, project: Project) => string[]>;

/** A clone drops what a command wrote to these, so the next run makes them again. */
const CACHES = /(^|\/)(__pycache__|\.(pytest|ruff)_cache|node_modules\/\.(cache|vite))(\/|$)/;

export function withoutCaches<T extends Outcome>(outcome: T): T {
  const { files, rewritten, following } = outcome;
  return {
    ...outcome,
    files: new Map([...files].filter(([path]) => !CACHES.test(path))),
    rewritten: rewritten.filter((path) => !CACHES.test(path)),
    following: { ...following, stdout: following.stdout.replaceAll("\t(cached)", "\t") },
  };
}

export function differences(twin: Outcome, accepted: Outcome, project: Project): Difference[] {
  return Object.entries(ASPECTS).flatMap(([aspect, linesOf]) => {
    const lines = diffArrays(linesOf(twin, project), linesOf(accepted, project))
      .filter(({ added, removed }) => added || removed)
      .flatMap(({ added, value }) => value.map((line) => `${added ? "+" : "-"} ${line}`));
    return lines.length > 0 ? [{ aspect: aspect as Difference["aspect"], lines }] : [];
  });
}

/** The streams are compared apart, since their order in a shared pipe varies from one live run to the next. */
function outputOf({ stdout, stderr }: Step, { varyingOutput = [], varyingOrder }: Project): string[] {
  const timeless = (text: string) =>
    [...varyingOutput, ...TIMES]
      .reduce((rest, pattern) => rest.replace(pattern, ""), stripVTControlCharacters(text))
      .split("\n");
  const lines = [...timeless(stdout), ...timeless(stderr).map((line) => `stderr: ${line}`)];
  return varyingOrder ? lines.sort() : lines;
}

function nameOf(path: string, { varyingNames }: Project): string {
  return varyingNames ? path.replace(varyingNames, "*") : path;
}

const hashes = new Map<string, string>();

/** Everything under `root`, ignored files and `.git` included. */
export function filesOf(root: string, folder = "", files: Files = new Map()): Files {
  for (const name of readdirSync(join(root, folder))) {
    const path = join(folder, name);
    const real = join(root, folder, name);
    const stats = lstatSync(real, { bigint: true });
    const mode = stats.mode.toString(8);
    if (stats.isDirectory()) {
      filesOf(root, path, files.set(path, { form: mode, content: "", stamp: "" }));
      continue;
    }
    const version = `${real} ${stats.ino} ${stats.ctimeNs}`;
    if (stats.isFile() && !hashes.has(version))
      hashes.set(version, createHash("sha1").update(readFileSync(real)).digest("hex"));
    const content = stats.isSymbolicLink() ? readlinkSync(real) : (hashes.get(version) ?? "");
    files.set(path, { form: `${mode} links=${stats.nlink}`, content, stamp: `${stats.mtimeNs} ${content}` });
  }
  return files;
}

export function changedBetween(before: Files, after: Files): string[] {
  const paths = new Set([...before.keys(), ...after.keys()]);
  return [...paths].filter((path) => before.get(path)?.stamp !== after.get(path)?.stamp);
}
