import { join } from "node:path";
import { CONFIG_DIR_NAME, getAgentDir } from "@earendil-works/pi-coding-agent";
import type { ResolvedSettings as Settings } from "../../index.ts";
import { type LoadedSettings, readSettings, type SettingsFiles, writeSetting } from "../settings-file.ts";

const usersFile = (): SettingsFiles => ({ user: join(getAgentDir(), "settings.json"), under: "forerun" });

/** Reads both files itself, because pi's merged settings no longer say which value is the project's. */
export function loadSettings(cwd: string, projectTrusted: boolean): Promise<LoadedSettings> {
  const project = projectTrusted ? join(cwd, CONFIG_DIR_NAME, "settings.json") : undefined;
  return readSettings({ ...usersFile(), project });
}

export function saveSetting<Key extends keyof Settings>(
  key: Key,
  value: Settings[Key] | undefined,
): Promise<void> {
  return writeSetting(usersFile(), key, value);
}
