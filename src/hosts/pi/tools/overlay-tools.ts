import { rmSync } from "node:fs";
import { basename, dirname } from "node:path";
import {
  type BashToolDetails,
  createBashToolDefinition,
  createEditToolDefinition,
  createLsToolDefinition,
  createReadToolDefinition,
  createWriteToolDefinition,
  getShellConfig,
} from "@earendil-works/pi-coding-agent";
import { Boundary, type ProjectView, type ToolContext } from "../../../index.ts";
import type { Definition, ToolSetup } from "./definition.ts";
import { mayBeImage } from "./live-read.ts";
import { findOnOverlay } from "./search/find.ts";
import { grepOnOverlay } from "./search/grep.ts";

type OnOverlay = (setup: ToolSetup, context: ToolContext) => Definition;

/** pi's own tools, with their file and process operations pointed at the overlay. */
export const OVERLAY_TOOLS: Readonly<Record<string, OnOverlay | undefined>> = {
  read({ cwd }, { view }) {
    let image = false;
    const { access, readFile } = readingOnce(view);
    const detectImageMimeType = async (path: string): Promise<null> => {
      image = mayBeImage(await readFile(path));
      if (image) throw new Error("not text");
      return null;
    };
    const tool = createReadToolDefinition(cwd, { operations: { access, readFile, detectImageMimeType } });
    return {
      ...tool,
      // Resizing an image would stall the screen.
      execute: (...args: Parameters<typeof tool.execute>) =>
        tool
          .execute(...args)
          .catch((error: unknown) => Promise.reject(image ? new Boundary("images are read live") : error)),
    } as Definition;
  },

  edit({ cwd }, { view }) {
    const reading = readingOnce(view);
    const readFile = async (path: string): Promise<Buffer> => {
      // Live, pi may refuse a read-only file before it looks for the old text, which gives another error.
      const mode = (await view.stat(path))?.mode;
      if (mode !== undefined && !(mode & 0o200)) throw new Boundary(`${basename(path)} is read-only`);
      return reading.readFile(path);
    };
    return createEditToolDefinition(cwd, {
      operations: { access: reading.access, readFile, writeFile: (path, text) => view.write(path, text) },
    }) as Definition;
  },

  write: ({ cwd }, { view }) =>
    createWriteToolDefinition(cwd, {
      operations: { mkdir: (path) => view.mkdir(path), writeFile: (path, text) => view.write(path, text) },
    }) as Definition,

  ls({ cwd }, { view }) {
    // `stat` answers from the listing where it can: `view.stat` of a denied file would be a boundary.
    let listed: { folder: string; kinds: Map<string, string> } | undefined;
    const readdir = async (folder: string): Promise<string[]> => {
      listed = { folder, kinds: new Map((await view.list(folder)).map(({ name, kind }) => [name, kind])) };
      return [...listed.kinds.keys()];
    };
    const stat = async (path: string): Promise<{ isDirectory(): boolean }> => {
      const known = listed?.folder === dirname(path) ? listed.kinds.get(basename(path)) : undefined;
      const kind = known && known !== "symlink" ? known : (await view.stat(path))?.kind;
      if (!kind) throw new Error(`${path} is missing`);
      return { isDirectory: () => kind === "dir" };
    };
    const exists = async (path: string): Promise<boolean> => (await view.stat(path)) !== undefined;
    return createLsToolDefinition(cwd, { operations: { exists, stat, readdir } }) as Definition;
  },

  grep: grepOnOverlay,

  find: findOnOverlay,

  bash({ cwd, shellPath, commandPrefix }, context) {
    const tool = createBashToolDefinition(cwd, {
      operations: {
        async exec(script, folder, { onData, timeout, env }) {
          const { shell } = getShellConfig(shellPath);
          const timeoutMs = timeout === undefined ? undefined : timeout * 1000;
          const { output, exitCode } = await context.run({
            script,
            shell,
            prefix: commandPrefix,
            cwd: folder,
            env,
            timeoutMs,
          });
          onData(output);
          return { exitCode };
        },
      },
    });
    const execute: typeof tool.execute = async (...args) => {
      const result = await tool.execute(...args);
      // pi keeps long output in a temp file, which the result names.
      const file = (result.details as BashToolDetails | undefined)?.fullOutputPath;
      if (file) context.onDiscard(() => rmSync(file, { force: true }));
      return result;
    };
    return { ...tool, execute } as Definition;
  },
};

/** pi calls `access`, then `readFile`. One read of the view answers both, with the errors of a live run. */
function readingOnce(view: ProjectView): {
  access(path: string): Promise<void>;
  readFile(path: string): Promise<Buffer>;
} {
  let bytes: Promise<Buffer> | undefined;
  const readFile = (path: string): Promise<Buffer> => {
    bytes ??= view.read(path);
    return bytes;
  };
  const access = (path: string): Promise<void> =>
    readFile(path).then(
      () => {},
      (error: NodeJS.ErrnoException) => {
        if (error.code === "EISDIR") return;
        error.message = error.message.replace(", open '", ", access '");
        throw error;
      },
    );
  return { access, readFile };
}
