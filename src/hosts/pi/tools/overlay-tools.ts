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
import { Boundary } from "../../../base/boundary.ts";
import type { ProjectView, ToolContext } from "../../../base/host.ts";
import type { Definition } from "./registry.ts";
import { find, grep } from "./search.ts";

/** What pi builds its own tools from. */
export interface ToolSetup {
  cwd: string;
  shellPath?: string;
  commandPrefix?: string;
}

/** The first bytes of the formats that pi attaches as images: JPEG, PNG, GIF, WebP and BMP. */
const IMAGE = /^(ÿØÿ|\u0089PNG|GIF8|RIFF|BM)/;

/** pi's own tools, with their file and process operations pointed at the overlay. */
export const OVERLAY_TOOLS = new Map<string, (setup: ToolSetup, context: ToolContext) => Definition>(
  Object.entries({ read, edit, write, ls, grep, find, bash }),
);

function read({ cwd }: ToolSetup, { view }: ToolContext): Definition {
  async function readFile(path: string): Promise<Buffer> {
    const bytes = await view.read(path);
    // Resizing an image would stall the screen.
    if (IMAGE.test(bytes.toString("latin1", 0, 4))) throw new Boundary("images are read live");
    return bytes;
  }
  const operations = { access: (path: string) => access(view, path), readFile };
  return createReadToolDefinition(cwd, { operations }) as Definition;
}

function edit({ cwd }: ToolSetup, { view }: ToolContext): Definition {
  return createEditToolDefinition(cwd, {
    operations: {
      access: (path) => access(view, path),
      readFile: (path) => view.read(path),
      writeFile: (path, text) => view.write(path, text),
    },
  }) as Definition;
}

function write({ cwd }: ToolSetup, { view }: ToolContext): Definition {
  return createWriteToolDefinition(cwd, {
    operations: { mkdir: (path) => view.mkdir(path), writeFile: (path, text) => view.write(path, text) },
  }) as Definition;
}

function ls({ cwd }: ToolSetup, { view }: ToolContext): Definition {
  // `stat` answers from the listing where it can: `view.stat` of a denied file would be a boundary.
  let listed: { folder: string; kinds: Map<string, string> } | undefined;
  async function readdir(folder: string): Promise<string[]> {
    listed = { folder, kinds: new Map((await view.list(folder)).map(({ name, kind }) => [name, kind])) };
    return [...listed.kinds.keys()];
  }
  async function stat(path: string): Promise<{ isDirectory(): boolean }> {
    const known = listed?.folder === dirname(path) ? listed.kinds.get(basename(path)) : undefined;
    const kind = known && known !== "symlink" ? known : (await view.stat(path))?.kind;
    if (!kind) throw new Error(`${path} is missing`);
    return { isDirectory: () => kind === "dir" };
  }
  const exists = async (path: string): Promise<boolean> => (await view.stat(path)) !== undefined;
  return createLsToolDefinition(cwd, { operations: { exists, stat, readdir } }) as Definition;
}

function bash({ cwd, shellPath, commandPrefix: prefix }: ToolSetup, context: ToolContext): Definition {
  const tool = createBashToolDefinition(cwd, {
    operations: {
      async exec(script, folder, { onData, timeout, env }) {
        const { shell } = getShellConfig(shellPath);
        const timeoutMs = timeout === undefined ? undefined : timeout * 1000;
        const { output, exitCode } = await context.run({
          script,
          shell,
          prefix,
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
}

/** The view has no `access`. Reading what is not there fails with the same code. */
async function access(view: ProjectView, path: string): Promise<void> {
  if (await view.stat(path)) return;
  await view.read(path).catch((error: Error) => {
    error.message = error.message.replace(", open '", ", access '");
    throw error;
  });
}
