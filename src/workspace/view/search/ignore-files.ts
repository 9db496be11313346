import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import type { GlobOptions } from "../../../base/host.ts";
import { digestOfBytes, type Listing } from "../../../overlay/observation.ts";
import type { Recorder } from "../../../overlay/recorder.ts";
import { type GlobRule, parseGlobRule } from "./glob-rule.ts";

/** Where ripgrep and fd find rules, strongest first. Within one source, the deepest folder wins. */
const SOURCES = [".rgignore", ".fdignore", ".ignore", ".gitignore", "exclude", "global", "fd"] as const;
const GIT_SOURCES: readonly Source[] = [".gitignore", "exclude", "global"];

type Source = (typeof SOURCES)[number];
type Fd = GlobOptions["asFd"];

interface RuleFile {
  source: Source;
  /** With a closing separator. */
  folder: string;
  lastFirst: GlobRule[];
}

/**
 * The ignore rules in force in one folder. They are read through the overlay, and observed, which
 * ripgrep's own walk could not do.
 */
export class IgnoreRules {
  readonly #recorder: Recorder;
  readonly #files: readonly RuleFile[];
  readonly #inRepository: boolean;
  readonly #fd: Fd;

  private constructor(recorder: Recorder, files: readonly RuleFile[], inRepository: boolean, fd: Fd) {
    this.#recorder = recorder;
    this.#files = files;
    this.#inRepository = inRepository;
    this.#fd = fd;
  }

  /** The rules that `folder` inherits. */
  static async above(recorder: Recorder, folder: string, fd?: Fd): Promise<IgnoreRules> {
    const parent = dirname(folder);
    if (parent !== folder) return (await IgnoreRules.above(recorder, parent, fd)).enter(parent);
    const files: RuleFile[] = [];
    if (fd?.requireGit === false)
      files.push(await ruleFile(recorder, "global", await globalFile(recorder), folder));
    if (fd) files.push(await ruleFile(recorder, "fd", join(settingsFolder("fd"), "ignore"), folder));
    return new IgnoreRules(recorder, files, fd?.requireGit === false, fd);
  }

  /** Adds a folder's own rules. A listing, if the caller has observed one, saves looking for each file. */
  async enter(folder: string, listing?: Listing): Promise<IgnoreRules> {
    const recorder = this.#recorder;
    const has = (name: string): boolean =>
      listing ? listing.has(name) : recorder.look(join(folder, name)).kind !== "absent";
    const startsRepository = has(".git") || has(".jj");
    const inRepository = startsRepository || this.#inRepository;
    const found: [Source, string][] = [];
    for (const name of [this.#fd ? ".fdignore" : ".rgignore", ".ignore", ".gitignore"] as const) {
      if ((inRepository || name !== ".gitignore") && has(name)) found.push([name, join(folder, name)]);
    }
    if (startsRepository) {
      found.push(["exclude", await excludeFile(recorder, folder)], ["global", await globalFile(recorder)]);
    }
    if (found.length === 0) return this;
    const endsOuterRules = startsRepository && this.#fd?.requireGit !== false;
    const files = this.#files.filter(({ source }) => !(endsOuterRules && GIT_SOURCES.includes(source)));
    for (const [source, path] of found) files.unshift(await ruleFile(recorder, source, path, folder));
    files.sort((a, b) => SOURCES.indexOf(a.source) - SOURCES.indexOf(b.source));
    return new IgnoreRules(recorder, files, inRepository, this.#fd);
  }

  ignores(path: string, isFolder: boolean): boolean {
    for (const { folder, lastFirst } of this.#files) {
      const within = path.slice(folder.length).replaceAll(sep, "/");
      const rule = lastFirst.find((each) => each.matches(within, isFolder));
      if (rule) return !rule.negated;
    }
    return false;
  }
}

async function ruleFile(recorder: Recorder, source: Source, path: string, folder: string): Promise<RuleFile> {
  return {
    source,
    folder: join(folder, sep),
    lastFirst: parseRules(await observedText(recorder, path)).reverse(),
  };
}

function parseRules(text: string): GlobRule[] {
  return text.split(/\r?\n/).flatMap((raw) => {
    const line = raw.endsWith("\\ ") ? raw : raw.trimEnd();
    try {
      return line === "" || line.startsWith("#") ? [] : [parseGlobRule(line)];
    } catch {
      // git and ripgrep also pass over a malformed line.
      return [];
    }
  });
}

async function excludeFile(recorder: Recorder, folder: string): Promise<string> {
  const link = /^gitdir: (.+)/.exec(await observedText(recorder, join(folder, ".git")))?.[1];
  const gitFolder = resolve(folder, link ?? ".git");
  const common = link ? (await observedText(recorder, join(gitFolder, "commondir"))).trim() : "";
  return resolve(gitFolder, common, "info", "exclude");
}

function settingsFolder(program: string): string {
  return resolve(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), program);
}

async function globalFile(recorder: Recorder): Promise<string> {
  const settings = settingsFolder("git");
  for (const config of [join(homedir(), ".gitconfig"), join(settings, "config")]) {
    const named = /^\s*excludesfile\s*=\s*"?(.+?)"?\s*$/im.exec(await observedText(recorder, config))?.[1];
    if (named) return resolve(recorder.overlay.root, named.replace(/^~/, homedir));
  }
  return join(settings, "ignore");
}

/** Empty where there is no file. */
async function observedText(recorder: Recorder, file: string): Promise<string> {
  const { path, node } = recorder.resolve(file);
  if (node.kind !== "file") return "";
  const bytes = await readFile(node.source);
  await recorder.lookInside(path, node, await digestOfBytes(bytes));
  return new TextDecoder().decode(bytes);
}
