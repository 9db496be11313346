import { mkdir, readFile, realpath, rename, stat, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { CONFIG_DIR_NAME, getAgentDir } from "@earendil-works/pi-coding-agent";
import { resolveSettings, type Settings } from "../../index.ts";

export interface LoadedSettings {
  settings: Settings;
  /** Each names the file, the key and the cause. */
  problems: string[];
  /** The file that `fastModel` and `speculateOn` came from. */
  fastModelFile: string;
}

function userSettingsFile(): string {
  return join(getAgentDir(), "settings.json");
}

/** Reads both files itself, because pi's merged settings no longer say which value is the project's. */
export async function loadSettings(cwd: string, projectTrusted: boolean): Promise<LoadedSettings> {
  const [userFile, projectFile] = [userSettingsFile(), join(cwd, CONFIG_DIR_NAME, "settings.json")];
  const user = await readForerunKey(userFile);
  const project =
    projectTrusted && projectFile !== userFile ? await readForerunKey(projectFile) : { problems: [] };
  // pi never asks before it runs a tool.
  const { settings, problems } = resolveSettings(
    { user: user.raw, project: project.raw },
    { approvalMode: "yolo" },
  );
  return {
    settings,
    problems: [
      ...[...user.problems, ...problems.user].map((problem) => `${userFile}: ${problem}`),
      ...[...project.problems, ...problems.project].map((problem) => `${projectFile}: ${problem}`),
    ],
    fastModelFile: typeof Object(project.raw).fastModel === "string" ? projectFile : userFile,
  };
}

/** Changes one key of the user's file, and leaves every other byte as it is. Undefined removes the key. */
export async function saveSetting<Key extends keyof Settings>(
  key: Key,
  value: Settings[Key] | undefined,
): Promise<void> {
  const [{ applyEdits, modify }, { default: lockfile }] = await Promise.all([
    import("jsonc-parser"),
    import("proper-lockfile"),
  ]);
  const file = userSettingsFile();
  await mkdir(dirname(file), { recursive: true });
  // The lock that pi takes for its own writes.
  const release = await lockfile.lock(file, {
    realpath: false,
    retries: { retries: 10, minTimeout: 20, maxTimeout: 100 },
  });
  try {
    const whole = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(
      await readIfPresent(file),
    );
    const [, bom = "", text = ""] = /^(\ufeff?)(.*)$/s.exec(whole) ?? [];
    const { forerun } = parseObject(text);
    if (value === undefined && !Object.hasOwn(Object(forerun), key)) return;
    const indent = /^[ \t]+/m.exec(text)?.[0] ?? "  ";
    const formattingOptions = { insertSpaces: indent[0] === " ", tabSize: indent.length };
    const edited = bom + applyEdits(text, modify(text, ["forerun", key], value, { formattingOptions }));
    if (Object(parseObject(edited.slice(bom.length)).forerun)[key] !== value)
      throw new Error("a key is there twice");
    await replace(file, edited);
  } catch (error) {
    throw new Error(`${file}: ${(error as Error).message}`);
  } finally {
    await release();
  }
}

async function readForerunKey(file: string): Promise<{ raw?: unknown; problems: string[] }> {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await readIfPresent(file));
    return { raw: parseObject(text).forerun, problems: [] };
  } catch (error) {
    // The unreadable file may list denied paths, so speculating without it is not safe.
    const problem = `${(error as Error).message}. Speculation is off until the settings are mended`;
    return { raw: { speculation: false }, problems: [problem] };
  }
}

function parseObject(text: string): Record<string, unknown> {
  const parsed: unknown = JSON.parse(text.trim() ? text : "{}");
  if (typeof parsed !== "object" || parsed === null || Array.isArray(parsed))
    throw new Error("it must hold a JSON object");
  return parsed as Record<string, unknown>;
}

function readIfPresent(file: string): Promise<Buffer | undefined> {
  return readFile(file).catch((error: NodeJS.ErrnoException) =>
    error.code === "ENOENT" ? undefined : Promise.reject(error),
  );
}

/** Writes by rename, so that a full disk loses nothing. Follows a symlink, which dotfiles often are. */
async function replace(file: string, text: string): Promise<void> {
  const target = await realpath(file).catch(() => file);
  const mode = (await stat(target).catch(() => undefined))?.mode;
  await writeFile(`${target}.forerun`, text, { mode });
  await rename(`${target}.forerun`, target);
}
