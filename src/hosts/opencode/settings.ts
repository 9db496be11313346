import { homedir } from "node:os";
import { join } from "node:path";
import type { SettingsFiles } from "../settings-file.ts";

export function configFolder(env: NodeJS.ProcessEnv = process.env): string {
  return env.OPENCODE_CONFIG_DIR || join(env.XDG_CONFIG_HOME || join(homedir(), ".config"), "opencode");
}

/** Files of forerun's own: OpenCode reloads its plugins when opencode.json changes. */
export function settingsFiles(project: string): SettingsFiles {
  return { user: join(configFolder(), "forerun.json"), project: join(project, ".opencode", "forerun.json") };
}
