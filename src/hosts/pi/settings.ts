import { join } from "node:path";
import { CONFIG_DIR_NAME, type ExtensionContext, getAgentDir } from "@earendil-works/pi-coding-agent";
import { clipped, printable } from "../../base/printable.ts";
import type { Settings } from "../../conversation/settings.ts";
import { readSettings, type SettingsFiles } from "../settings-file.ts";
import { modelName } from "./model/forks.ts";

export function settingsFiles(): SettingsFiles {
  return { user: join(getAgentDir(), "settings.json"), under: "forerun" };
}

/** The settings in force, with the fast model's full name. The user is told of every fault in them. */
export async function settingsFor(ctx: ExtensionContext): Promise<Settings> {
  // Both files are read here, because pi's merged settings no longer say which value is the project's.
  const project = ctx.isProjectTrusted() ? join(ctx.cwd, CONFIG_DIR_NAME, "settings.json") : undefined;
  const { settings, problems, fastModelFile } = await readSettings({ ...settingsFiles(), project });
  const found = settings.fastModel ? findModel(ctx, settings.fastModel) : undefined;
  if (found && "problem" in found)
    problems.push(`${fastModelFile}: forerun.fastModel: ${found.problem}. The main model is used`);
  else if (!found && settings.speculateOn === "fast") {
    problems.push(
      `${fastModelFile}: forerun.speculateOn is "fast", but no fastModel is set. The main model is used`,
    );
  }
  for (const problem of problems) ctx.ui.notify(printable(problem), "warning");
  return { ...settings, fastModel: found && "name" in found ? found.name : "" };
}

export function findModel(
  ctx: ExtensionContext,
  name: string,
): { name: string; unique: boolean } | { problem: string } {
  const { modelRegistry: registry, model: current } = ctx;
  const wanted = name.toLowerCase();
  const known = registry
    .getAll()
    .filter((model) => [modelName(model), model.id].some((form) => form.toLowerCase() === wanted));
  const usable = known.filter((model) => registry.hasConfiguredAuth(model));
  const exact = usable.find((model) => modelName(model).toLowerCase() === wanted);
  const chosen =
    exact ??
    (usable.length === 1 ? usable[0] : usable.find(({ provider }) => provider === current?.provider));
  if (chosen) return { name: modelName(chosen), unique: exact !== undefined || usable.length === 1 };
  const shown = `"${clipped(name, 60)}"`;
  if (usable.length > 0) return { problem: `${shown} could be ${usable.map(modelName).join(" or ")}` };
  return {
    problem:
      known.length > 0
        ? `no login or key for the model ${shown}`
        : `unknown model ${shown} (/model lists them)`,
  };
}
