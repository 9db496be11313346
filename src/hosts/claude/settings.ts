import { homedir } from "node:os";
import { join } from "node:path";
import type { SettingsFiles } from "../settings-file.ts";

/** The release that the tests run. */
export const TESTED_VERSION = "2.1.358";

export function configFolder(env: NodeJS.ProcessEnv = process.env): string {
  return env.CLAUDE_CONFIG_DIR || join(homedir(), ".claude");
}

/** Files of forerun's own, beside Claude Code's settings. */
export function settingsFiles(project: string): SettingsFiles {
  return { user: join(configFolder(), "forerun.json"), project: join(project, ".claude", "forerun.json") };
}
