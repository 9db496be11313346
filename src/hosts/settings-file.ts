import { mkdir, readFile, realpath, rename, stat, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { resolveSettings } from "../conversation/resolve-settings.ts";
import type { Settings } from "../conversation/settings.ts";
import { parseObject, withValue } from "./jsonc.ts";

export interface SettingsFiles {
  user: string;
  /** Left out for a project that is not trusted. */
  project?: string;
  /** The key that holds the settings, in a file that is the host's. Without it they are the whole file. */
  under?: string;
}

export interface LoadedSettings {
  settings: Settings;
  /** Each names the file, the key and the cause. */
  problems: string[];
  /** The file that `fastModel` and `speculateOn` came from. */
  fastModelFile: string;
}

/** Where they differ from the library's. The host's own rules decide whether it asks before it runs a tool. */
export const HOST_DEFAULTS: Partial<Settings> = { approvalMode: "yolo", longRuns: true };

export async function readSettings(files: SettingsFiles): Promise<LoadedSettings> {
  const { user: userFile, project: projectFile = userFile, under } = files;
  const user = await readRaw(userFile, under);
  const project = projectFile === userFile ? { problems: [] } : await readRaw(projectFile, under);
  const { settings, problems } = resolveSettings({ user: user.raw, project: project.raw }, HOST_DEFAULTS);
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
export async function writeSetting<Key extends keyof Settings>(
  { user: file, under }: SettingsFiles,
  key: Key,
  value: Settings[Key] | undefined,
): Promise<void> {
  const { default: lockfile } = await import("proper-lockfile");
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
    const edited = withValue(text, under ? [under, key] : [key], value);
    if (!isDeepStrictEqual(Object(settingsIn(edited, under))[key], value))
      throw new Error("a key is there twice");
    if (edited !== text) await replace(file, bom + edited);
  } catch (error) {
    throw new Error(`${file}: ${(error as Error).message}`);
  } finally {
    await release();
  }
}

async function readRaw(file: string, under?: string): Promise<{ raw?: unknown; problems: string[] }> {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await readIfPresent(file));
    return { raw: settingsIn(text, under), problems: [] };
  } catch (error) {
    // The unreadable file may list denied paths, so speculating without it is not safe.
    const problem = `${(error as Error).message}. Speculation is off until the settings are mended`;
    return { raw: { speculation: false }, problems: [problem] };
  }
}

function settingsIn(text: string, under?: string): unknown {
  const whole = parseObject(text);
  return under ? whole[under] : whole;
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
