import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { messageOf } from "../base/error.ts";
import { configFolder, settingsFiles } from "../hosts/opencode/settings.ts";
import { readSettings } from "../hosts/settings-file.ts";
import { type Finding, installedHost } from "./installed-host.ts";
import { isTooOld } from "./opencode-package.ts";

const PACKAGE = resolve(fileURLToPath(import.meta.url), "../../..");

/** What `forerun doctor` says of OpenCode for a project. It reads settings, and starts no OpenCode server. */
export async function checkOpenCode(project: string): Promise<Finding[]> {
  const lines = configFiles(project).flatMap(pluginLines);
  const installed = await installedHost("opencode");
  const isUsed = lines.some(({ isForerun }) => isForerun);
  if (!installed) return isUsed ? [{ works: false, detail: "there is no opencode on PATH" }] : [];

  const { program, version } = installed;
  // Someone who uses forerun only in pi has no fault to mend here.
  const wrong = isUsed ? false : undefined;
  const findings: Finding[] = [
    isTooOld(version)
      ? { works: wrong, detail: `forerun needs OpenCode 2 or later, and this is ${version}` }
      : { works: true, detail: `${version ?? "an unknown version"} at ${program}` },
    ...lines.map(({ works, detail }) => ({ works: works || wrong, detail })),
  ];
  if (isUsed) {
    const { problems } = await readSettings(settingsFiles(project));
    findings.push(...problems.map((detail) => ({ works: false, detail })));
  } else if (!isTooOld(version)) {
    const line = `"plugins": [${JSON.stringify(PACKAGE)}]`;
    const file = join(configFolder(), "opencode.json");
    findings.push({ detail: `to use forerun in it, add ${line} to ${file}` });
  }
  return findings;
}

function configFiles(project: string): string[] {
  const folders = [configFolder()];
  for (let at = project; !folders.includes(at); at = dirname(at)) folders.push(at, join(at, ".opencode"));
  const files = folders.flatMap((folder) => [join(folder, "opencode.json"), join(folder, "opencode.jsonc")]);
  return [...new Set([...files, process.env.OPENCODE_CONFIG ?? ""])].filter((file) => existsSync(file));
}

/** A finding for each of a file's plugins that is forerun, or for a file that cannot be read. */
function pluginLines(file: string): (Finding & { isForerun?: boolean })[] {
  try {
    const errors: ParseError[] = [];
    const text = new TextDecoder().decode(readFileSync(file));
    const { plugins } = Object(parse(text, errors, { allowTrailingComma: true, allowEmptyContent: true }));
    if (errors[0]) throw new Error(`it is not JSON (${printParseErrorCode(errors[0].error)})`);
    const specs = [plugins ?? []].flat().map((entry) => String(Object(entry).package ?? entry));
    // A leading minus switches a plugin off.
    return specs.flatMap((spec) => {
      const path = localPath(spec, dirname(file));
      const name = path && nameAt(path);
      if (spec.startsWith("-") || !(name ? name === "forerun" : /\bforerun\b/.test(spec))) return [];
      const fault = faultIn(spec, path);
      return [
        { isForerun: true, works: !fault, detail: `${file} loads ${spec}${fault ? `, ${fault}` : ""}` },
      ];
    });
  } catch (error) {
    return [{ works: false, detail: `${file}: ${messageOf(error)}` }];
  }
}

function faultIn(spec: string, path: string | undefined): string | undefined {
  if (path !== undefined && !existsSync(path)) return "which does not exist";
  if (/^(forerun@)?(git[+:@]|github:)/.test(spec))
    return spec.endsWith("::path:src") ? undefined : "which OpenCode cannot build: end it with #::path:src";
  // OpenCode skips a file, and cannot load a terminal plugin from a folder that it has named with a colon.
  const isTarball = path?.endsWith(".tgz") && !spec.startsWith("forerun@/");
  return isTarball ? `which OpenCode cannot load: write forerun@${path}` : undefined;
}

/** The folder, tarball or repository on this machine that a plugin's line names, if any. */
function localPath(spec: string, from: string): string | undefined {
  const url = /(?:^|@|git\+)(file:\/\/[^#]*)/.exec(spec)?.[1];
  if (url) return fileURLToPath(url);
  if (spec.startsWith("forerun@/")) return spec.slice("forerun@".length);
  if (spec.startsWith("~/")) return join(homedir(), spec.slice(2));
  return /^\.{0,2}\//.test(spec) ? resolve(from, spec) : undefined;
}

function nameAt(folder: string): unknown {
  try {
    return JSON.parse(readFileSync(join(folder, "package.json"), "utf8")).name;
  } catch {
    return undefined;
  }
}
