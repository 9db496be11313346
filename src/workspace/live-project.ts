import { mkdir, readdir, stat, writeFile } from "node:fs/promises";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { withDeadline } from "../base/deadline.ts";
import type {
  Command,
  CommandResult,
  GlobOptions,
  GrepLine,
  GrepOptions,
  ProjectView,
  ToolContext,
} from "../base/host.ts";
import { argvOf, runProcess } from "../base/process.ts";
import { parseGlobRule } from "./view/search/glob-rule.ts";
import { ripgrep } from "./view/search/ripgrep.ts";

/** The project as a tool sees it: the overlay in a speculation, and the real folder in a live turn. */
export interface Project extends Pick<ToolContext, "run"> {
  view: Omit<ProjectView, "glob" | "grep"> & {
    glob(pattern: string, options?: Omit<GlobOptions, "asFd" | "asRipgrep">): Promise<string[]>;
    grep(pattern: string, options?: Omit<GrepOptions, "asRipgrep">): Promise<GrepLine[]>;
  };
}

/** The real folder, with none of a speculation's limits: what was a boundary there is run here. */
export function liveProject(
  root: string,
  read: (path: string) => Promise<Buffer>,
  signal: AbortSignal = new AbortController().signal,
): Project {
  const at = (path = ""): string => (isAbsolute(path) ? path : `${root}${sep}${path}`);
  const run = (command: Command): Promise<CommandResult> => runLive(command, root, signal);
  const filesUnder = async (top: string, glob?: string): Promise<string[]> => {
    const { rgPath } = await import("@vscode/ripgrep");
    const flags = ["--files", "--null", "--hidden", "--no-config", "--no-messages", "--sort=path"];
    const globs = [...(glob ? [`--glob=${glob}`] : []), "--glob=!.git"];
    const { stdout, stderr, exitCode } = await run({ argv: [rgPath, ...flags, ...globs, "--", top] });
    if (exitCode > 1 && stderr.length > 0) throw new Error(stderr.toString().trim());
    return stdout.toString().split("\0").filter(Boolean);
  };

  const view: Project["view"] = {
    read: (path) => read(at(path)),
    async stat(path) {
      const stats = await stat(at(path)).catch((error: NodeJS.ErrnoException) => {
        if (error.code !== "ENOENT" && error.code !== "ENOTDIR") throw error;
      });
      return stats ? { kind: kindOf(stats), mode: stats.mode & 0o7777 } : undefined;
    },
    async list(path) {
      const entries = await readdir(at(path), { withFileTypes: true });
      return entries
        .sort((a, b) => (a.name < b.name ? -1 : 1))
        .map((entry) => ({ name: entry.name, kind: entry.isSymbolicLink() ? "symlink" : kindOf(entry) }));
    },
    async glob(pattern, { path } = {}) {
      await readdir(at(path));
      const top = resolve(at(path));
      const prefix = `${top.replaceAll(sep, "/")}/`;
      const rule = parseGlobRule(
        pattern.startsWith(prefix) ? pattern.slice(prefix.length - 1) : pattern.replace(/^\.\//, "/"),
      );
      if (rule.negated) return filesUnder(top, pattern);
      const files = await filesUnder(top);
      return files.filter((file) => rule.matches(relative(top, file).replaceAll(sep, "/"), false));
    },
    async grep(pattern, { path, glob, ...options } = {}) {
      const skipBinary = (await stat(at(path))).isDirectory();
      const top = resolve(at(path));
      const files = (skipBinary ? await filesUnder(top, glob) : [top]).map((path) => ({
        path,
        source: path,
      }));
      return ripgrep(files, { ...options, pattern, skipBinary, signal });
    },
    write: (path, data) => writeFile(at(path), data),
    mkdir: async (path) => void (await mkdir(at(path), { recursive: true })),
  };
  return { view, run };
}

function kindOf(entry: { isFile(): boolean; isDirectory(): boolean }): "file" | "dir" | "special" {
  return entry.isFile() ? "file" : entry.isDirectory() ? "dir" : "special";
}

async function runLive(command: Command, root: string, abort: AbortSignal): Promise<CommandResult> {
  const run = (signal: AbortSignal): ReturnType<typeof runProcess> =>
    runProcess(argvOf(command), { cwd: resolve(root, command.cwd ?? ""), env: command.env, signal });
  const { killed, ...result } = await (command.timeoutMs === undefined
    ? run(abort)
    : withDeadline(command.timeoutMs, abort, run));
  return result;
}
