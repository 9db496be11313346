import { spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { rgPath } from "@vscode/ripgrep";
import type { HostTool, ToolCall, ToolContext, ToolKind, ToolResult } from "../../../src/index.ts";
import type { Place } from "./project.ts";

type Context = Pick<ToolContext, "view" | "run"> & { signal?: AbortSignal };
type Args = Record<"path" | "content" | "word" | "suffix" | "pattern" | "command", string>;
/** `pause` is a point inside the tool at which the outside may act. */
type Body = (args: Args, context: Context, pause: () => Promise<void>) => Promise<unknown>;

async function execute(argv: string[], { root, env }: Place, signal?: AbortSignal) {
  signal?.throwIfAborted();
  const [program = "", ...args] = argv;
  const child = spawn(program, args, { cwd: root, env, stdio: ["ignore", "pipe", "pipe"], detached: true });
  const kill = () => {
    if (child.pid && child.exitCode === null) process.kill(-child.pid, "SIGKILL");
  };
  signal?.addEventListener("abort", kill);
  const [stdout, stderr, [exitCode]] = await Promise.all([
    buffer(child.stdout),
    buffer(child.stderr),
    once(child, "close"),
  ]);
  signal?.removeEventListener("abort", kill);
  return { stdout, stderr, output: Buffer.concat([stdout, stderr]), exitCode };
}

const kindOf = (thing: fs.Dirent | fs.Stats) =>
  thing.isSymbolicLink() ? "symlink" : thing.isDirectory() ? "dir" : "file";

/** What the view tools get in a live run: the real tree, with none of forerun's code. */
function liveContext(place: Place): Context {
  const ripgrep = async (...args: string[]) => {
    const { stdout } = await execute([rgPath, "--no-config", "--hidden", "--glob=!.git", ...args], place);
    return stdout.toString().split("\n").filter(Boolean);
  };
  return {
    run: (command) =>
      execute("script" in command ? ["bash", "-c", command.script] : [...command.argv], place),
    view: {
      read: (path) => fs.promises.readFile(path),
      write: async (path, data) => fs.writeFileSync(path, data),
      mkdir: async (path) => void fs.mkdirSync(path, { recursive: true }),
      list: async (path) =>
        fs
          .readdirSync(path, { withFileTypes: true })
          .map((each) => ({ name: each.name, kind: kindOf(each) })),
      async stat(path) {
        if (!fs.existsSync(path)) return undefined;
        const stats = fs.statSync(path);
        return { kind: stats.isDirectory() ? "dir" : "file", mode: stats.mode & 0o7777 };
      },
      async glob(pattern, { path = "" } = {}) {
        fs.readdirSync(path);
        return (await ripgrep("--files", path)).filter((found) => found.endsWith(pattern.slice(1)));
      },
      async grep(pattern, { path = "" } = {}) {
        fs.statSync(path);
        return (await ripgrep("--json", pattern, path))
          .map((line) => JSON.parse(line))
          .filter(({ type }) => type === "match")
          .map(({ data: { path, line_number: line, lines } }) => {
            const text = lines.text ?? Buffer.from(lines.bytes, "base64").toString();
            return { path: path.text, line, text: text.replace(/\r?\n$/, ""), isMatch: true };
          });
      },
    },
  };
}

function* filesUnder(path: string): Generator<string> {
  if (!fs.statSync(path).isDirectory()) return yield path;
  for (const each of fs.readdirSync(path, { withFileTypes: true })) {
    if (each.name !== ".git" && !each.isSymbolicLink()) yield* filesUnder(join(path, each.name));
  }
}

const bytes = (text: string) => Buffer.from(text, "latin1");
const edited = (before: Buffer, word: string) =>
  bytes(before.toString("latin1").replace(word, `${word}!\r\n`));
const printed = ({ stdout, stderr, exitCode }: Awaited<ReturnType<Context["run"]>>) =>
  `${stdout.toString("latin1")}|${stderr.toString("latin1")}|${exitCode}`;

function bodies(
  place: Place,
  notes: string[],
): Record<string, [ToolKind, NonNullable<HostTool["files"]>, Body]> {
  const read: Body = async ({ path }, { view }) => (await view.read(path)).toString("latin1");
  const write: Body = async ({ path, content }, { view }, pause) => {
    if (!(await view.stat(dirname(path)))) await view.mkdir(dirname(path));
    await pause();
    await view.write(path, bytes(content));
    return `Wrote ${path}`;
  };
  const edit: Body = async ({ path, word }, { view }, pause) => {
    const before = await view.read(path);
    await pause();
    await view.write(path, edited(before, word));
    return `Edited ${path}, which had ${before.length} bytes`;
  };
  const list: Body = async ({ path }, { view }) =>
    (await view.list(path)).map(({ name, kind }) => `${name} ${kind}`).sort();
  const real = liveContext(place);
  const unmodified =
    (body: Body): Body =>
    (args, _, pause) =>
      body(args, real, pause);
  return {
    read: ["read", "view", read],
    write: ["write", "view", write],
    edit: ["write", "view", edit],
    ls: ["search", "view", list],
    stat: ["read", "view", async ({ path }, { view }) => (await view.stat(path)) ?? "nothing"],
    glob: [
      "search",
      "view",
      async ({ path, suffix }, { view }) => (await view.glob(`*${suffix}`, { path })).sort(),
    ],
    grep: [
      "search",
      "view",
      async ({ path, word }, { view }) =>
        (await view.grep(word, { path })).map((hit) => `${hit.path}:${hit.line}:${hit.text}`).sort(),
    ],
    bash: [
      "shell",
      "view",
      async ({ command }, { run }) => printed(await run({ script: command, env: place.env })),
    ],
    read_file: ["read", "paths", unmodified(read)],
    write_file: ["write", "paths", unmodified(write)],
    edit_file: ["write", "paths", unmodified(edit)],
    list_directory: ["search", "paths", unmodified(list)],
    delete_file: ["write", "paths", async ({ path }) => fs.unlinkSync(path) ?? `Deleted ${path}`],
    save_file: [
      "write",
      "paths",
      async ({ path, content }) => {
        if (fs.statSync(path, { throwIfNoEntry: false })?.isDirectory()) return "That is a folder";
        fs.writeFileSync(`${path}.tmp`, bytes(content));
        return fs.renameSync(`${path}.tmp`, path) ?? `Saved ${path}`;
      },
    ],
    grep_search: [
      "search",
      "paths",
      async ({ path, pattern }) =>
        [...filesUnder(path)].filter((file) => fs.readFileSync(file).includes(pattern)).sort(),
    ],
    // The user lists these two: the first with the answer that it gives to a new word, and the second as safe.
    note: [
      "boundary",
      "paths",
      async ({ word }) => {
        const again = notes.includes(word);
        notes.push(word);
        return `Noted ${word}${again ? " again" : ""}`;
      },
    ],
    peek: ["boundary", "paths", unmodified(read)],
    run_shell_command: [
      "shell",
      "paths",
      async ({ command }, { signal }) => printed(await execute(["bash", "-c", command], place, signal)),
    ],
  };
}

export const LISTS = { safeTools: ["peek"], fixedAnswers: [{ tool: "note", answer: "Noted {word}" }] };

/** The file tools that a host may run itself, as pi and OpenCode do. */
export const PREDICTED = /^(read|write|edit|ls|stat|glob|grep)$/;

/** The same tools twice: for forerun's host, and for running a call live. */
export function toolbox(place: Place, pause: () => Promise<void> = async () => {}) {
  const notes: string[] = [];
  const table = bodies(place, notes);
  const perform = async (call: ToolCall, context: Context, within: typeof pause): Promise<ToolResult> => {
    const args = { ...call.args, path: resolve(place.root, String(call.args.path ?? "")) } as Args;
    try {
      const value = await table[call.name]?.[2](args, context, within);
      return { text: typeof value === "string" ? value : JSON.stringify(value) };
    } catch (error) {
      // As real tools do, it also turns forerun's own refusals into results.
      return { text: (error as Error).message, isError: true };
    }
  };
  const tools: Record<string, HostTool> = {};
  for (const [name, [kind, files]] of Object.entries(table)) {
    tools[name] = { kind, files, execute: (call, context) => perform(call, context, pause) };
  }
  return { tools, notes, live: (call: ToolCall) => perform(call, liveContext(place), async () => {}) };
}
