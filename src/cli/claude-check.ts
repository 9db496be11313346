import * as v from "valibot";
import { messageOf } from "../base/error.ts";
import { outputOf } from "../base/process.ts";
import { whyGuarded } from "../hosts/claude/mod/guard.ts";
import { hasHeld, NEEDED, predictionLines, readPredictions } from "../hosts/claude/predictions.ts";
import { settingsFiles, TESTED_VERSION } from "../hosts/claude/settings.ts";
import { readSettings } from "../hosts/settings-file.ts";
import { PLUGIN } from "./claude-package.ts";
import { ANSWER_TIMEOUT_MS, type Finding, installedHost } from "./installed-host.ts";

const INSTALL = "forerun claude --install";
/** Claude Code refuses a second marketplace of one name, and removes a marketplace's plugins with it. */
const REINSTALL = `claude plugin marketplace remove forerun && ${INSTALL}`;

/** A row of `claude plugin list --json`. */
const Plugin = v.object({
  id: v.string(),
  scope: v.string(),
  enabled: v.boolean(),
  readFromFolder: v.optional(v.string()),
  errors: v.optional(v.array(v.string()), []),
});
type Plugin = v.InferOutput<typeof Plugin>;

/** What `forerun doctor` says of Claude Code for a project. It starts no conversation, and calls no model. */
export async function checkClaude(project: string): Promise<Finding[]> {
  const installed = await installedHost("claude");
  if (!installed) return [];
  const { program, version } = installed;
  const tested = version === TESTED_VERSION ? "" : `; the tested version is ${TESTED_VERSION}`;
  const { problems } = await readSettings(settingsFiles(project));
  return [
    { works: true, detail: `${version ?? "an unknown version"} at ${program}${tested}` },
    ...(await pluginFindings(program, project)),
    ...problems.map((detail) => ({ works: false, detail })),
    ...predictionFindings(version),
  ];
}

async function pluginFindings(program: string, cwd: string): Promise<Finding[]> {
  try {
    const list = await outputOf([program, "plugin", "list", "--json"], { cwd, timeoutMs: ANSWER_TIMEOUT_MS });
    const plugins = v.parse(v.array(Plugin), JSON.parse(list));
    const loaded = plugins.filter(({ enabled }) => enabled).map(({ id, scope }) => ({ name: id, scope }));
    // Managed settings show here too, since they load the guard.
    const guarded = whyGuarded({ policy: {}, plugins: loaded, info: {} });
    const own = installFinding(plugins.find(({ id }) => id.startsWith("forerun@")));
    return guarded ? [own, { detail: guarded }] : [own];
  } catch (error) {
    return [{ detail: `could not list its plugins: ${messageOf(error)}` }];
  }
}

function installFinding(plugin: Plugin | undefined): Finding {
  if (!plugin)
    return { detail: `\`forerun claude\` starts it with forerun; \`${INSTALL}\` makes that permanent` };
  const { enabled, errors, readFromFolder } = plugin;
  if (!enabled) return { detail: "forerun's plugin is switched off; run: claude plugin enable forerun" };
  // A copy in Claude Code's own cache has no engine beside it.
  if (errors.length > 0 || !readFromFolder)
    return {
      works: false,
      detail: `forerun's plugin cannot load (${errors[0] ?? "it is not read in place"}); run: ${REINSTALL}`,
    };
  if (readFromFolder !== PLUGIN)
    return {
      detail: `it loads another copy of forerun, from ${readFromFolder}; for this one, run: ${REINSTALL}`,
    };
  return { works: true, detail: "forerun's plugin is installed and on" };
}

function predictionFindings(version: string | undefined): Finding[] {
  const rows = readPredictions().filter((row) => row.version === version);
  if (rows.length === 0)
    return [
      {
        detail: `no prediction has been checked yet; previews only, until ${NEEDED} have held in your own turns`,
      },
    ];
  return rows.flatMap((row) =>
    predictionLines(row).map((detail, at) => ({
      works: (at === 0 && hasHeld(row)) || undefined,
      // The line has this name before it already.
      detail: detail.replace(/^Claude Code /, ""),
    })),
  );
}
