import { existsSync } from "node:fs";
import { basename, dirname, isAbsolute, join, sep } from "node:path";
import { createFindToolDefinition } from "@earendil-works/pi-coding-agent";
import { Boundary, liveProject, type ProjectView, type ToolContext } from "../../../../index.ts";
import { plainGlobPattern } from "../../../plain-globs.ts";
import { isWithin } from "../../paths.ts";
import type { Definition, ToolSetup } from "../definition.ts";
import { linesOf, piProgram, timeSlicer } from "./programs.ts";

interface Search {
  fd: string;
  pattern: string;
  /** Absolute. */
  folder: string;
  limit: number;
  /** Outside a repository pi has fd obey `.gitignore` all the same. */
  requireGit: boolean;
}

/** The first version of fd that the view imitates. Earlier ones skip `.git`, or refuse one of pi's flags. */
const FD_LIKE_THE_VIEW = 10;

/** pi's find, given what fd would print on the overlay. */
export function findOnOverlay({ cwd }: ToolSetup, context: ToolContext): Definition {
  async function glob(given: string, folder: string, { limit }: { limit: number }): Promise<string[]> {
    const fd = piProgram("fd");
    const isFolder = (await context.view.stat(folder))?.kind === "dir";
    const requireGit = await inRepository(folder, cwd, context.view);
    const search = { fd, pattern: given.replace(/^(\.\/)+/, ""), folder, limit, requireGit };
    const printed = await (context.sandboxed
      ? inSandbox(search, context)
      : inView(search, isFolder, context));
    const prefix = join(folder, sep);
    const paths: string[] = [];
    for await (const line of linesOf(printed)) {
      const path = line.trim();
      // Made relative here, because pi's own way of doing it would freeze the screen on a long list.
      if (path) paths.push(path.startsWith(prefix) ? path.slice(prefix.length) : path);
    }
    return paths;
  }
  // `exists` always says yes, so that a missing folder gives fd's error, as it does live.
  const tool = createFindToolDefinition(cwd, { operations: { exists: () => true, glob } });
  const execute: typeof tool.execute = async (...args) => {
    const result = await tool.execute(...args);
    const limit = result.details?.resultLimitReached;
    const [part] = result.content;
    if (!limit || part?.type !== "text") return result;
    // pi gives this advice only when it has run fd itself.
    const advice = `. Use limit=${limit * 2} for more, or refine pattern`;
    const text = part.text.replace(/(?<=\n\n\[\d+ results limit reached)(?=[^\n]*$)/, advice);
    return { ...result, content: [{ ...part, text }] };
  };
  return { ...tool, execute } as Definition;
}

/** Above the project, where the view ends, the disk is asked. The search observes each `.git` there. */
async function inRepository(folder: string, project: string, view: ProjectView): Promise<boolean> {
  const git = join(folder, ".git");
  if (isWithin(project, folder) ? await view.stat(git) : existsSync(git)) return true;
  return dirname(folder) !== folder && inRepository(dirname(folder), project, view);
}

async function inSandbox(search: Search, { run }: ToolContext): Promise<Buffer> {
  const { fd, pattern, folder, limit, requireGit } = search;
  const argv = [fd, "--color=never", "--hidden", "--glob", "--max-results", String(limit)];
  if (!requireGit) argv.push("--no-require-git");
  if (pattern.includes("/")) argv.push("--full-path");
  const anchored = pattern.includes("/") && !isAbsolute(pattern);
  // fd ignores case unless the pattern has a capital, and the folder put in front of it may have one.
  if (anchored && isLowerCase(pattern)) argv.push("--ignore-case");
  const anchor = anchored ? join(folder, sep).replace(/[*?[\\\]{}]/g, "\\$&") : "";
  const { stdout, stderr, exitCode } = await run({ argv: [...argv, "--", anchor + pattern, folder] });
  if (exitCode === 0 || stdout.length > 0) return stdout;
  throw new Error(stderr.toString().trim() || `fd exited with code ${exitCode}`);
}

async function inView(search: Search, isFolder: boolean, { view, signal }: ToolContext): Promise<Buffer> {
  const { fd, folder, limit, requireGit } = search;
  const matches = matcher(search);
  const version = await liveProject(dirname(fd), view.read, signal)
    .run({ argv: [fd, "--version"] })
    .catch(() => undefined);
  if (!(Number(version?.stdout.toString().match(/\d+/)) >= FD_LIKE_THE_VIEW))
    throw new Boundary(`fd is older than version ${FD_LIKE_THE_VIEW}`);
  if (!isFolder) {
    throw new Error(
      `[fd error]: Search path '${folder}' is not a directory.\n[fd error]: No valid search paths given.`,
    );
  }
  const found: string[] = [];
  const pause = timeSlicer();
  for (const path of await view.glob("*", { path: folder, asFd: { requireGit } })) {
    if (matches(path) && found.push(path) === limit) break;
    await pause();
  }
  return Buffer.from(found.join("\n"));
}

/** Like fd: matches the name if the pattern has no slash, and ignores ASCII case if it has no capital. */
function matcher({ pattern, folder }: Search): (path: string) => boolean {
  if (pattern === "") return () => true;
  const expression = plainGlobPattern(pattern);
  const byName = !pattern.includes("/");
  if (!byName && process.platform === "win32")
    throw new Boundary("on Windows a path pattern is matched live");
  if (pattern.endsWith("/")) return () => false;
  const start = isAbsolute(pattern) ? 1 : join(folder, sep).length;
  const anyCase = isLowerCase(pattern);
  return (path) => {
    const subject = byName ? basename(path) : path.slice(start).replace(/\/$/, "");
    return expression.test(anyCase ? subject.replace(/[A-Z]+/g, (run) => run.toLowerCase()) : subject);
  };
}

function isLowerCase(text: string): boolean {
  return text === text.toLowerCase();
}
