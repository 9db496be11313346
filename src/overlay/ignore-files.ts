import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import { type GlobRule, parseGlobRule } from "./glob-rule.ts";
import { digestOfBytes, type Listing } from "./observation.ts";
import type { Recorder } from "./recorder.ts";

/** Where ripgrep finds rules, strongest first. Within one source, the deepest folder wins. */
const SOURCES = [".rgignore", ".ignore", ".gitignore", "exclude", "global"] as const;
const GIT_SOURCES: readonly Source[] = [".gitignore", "exclude", "global"];

type Source = (typeof SOURCES)[number];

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

  private constructor(recorder: Recorder, files: readonly RuleFile[], inRepository: boolean) {
    this.#recorder = recorder;
    this.#files = files;
    this.#inRepository = inRepository;
  }

  /** The rules that `folder` inherits. */
  static async above(recorder: Recorder, folder: string): Promise<IgnoreRules> {
    const parent = dirname(folder);
    if (parent === folder) return new IgnoreRules(recorder, [], false);
    return (await IgnoreRules.above(recorder, parent)).enter(parent);
  }

  /** Adds a folder's own rules. A listing, if the caller has observed one, saves looking for each file. */
  async enter(folder: string, listing?: Listing): Promise<IgnoreRules> {
    const recorder = this.#recorder;
    const has = (name: string): boolean =>
      listing ? listing.has(name) : recorder.look(join(folder, name)).kind !== "absent";
    const startsRepository = has(".git") || has(".jj");
    const inRepository = startsRepository || this.#inRepository;
    const found: [Source, string][] = [];
    for (const name of [".rgignore", ".ignore", ".gitignore"] as const) {
      if ((inRepository || name !== ".gitignore") && has(name)) found.push([name, join(folder, name)]);
    }
    if (startsRepository) {
      found.push(["exclude", await excludeFile(recorder, folder)], ["global", await globalFile(recorder)]);
    }
    if (found.length === 0) return this;
    const files = this.#files.filter(({ source }) => !(startsRepository && GIT_SOURCES.includes(source)));
    for (const [source, path] of found) {
      const lastFirst = parseRules(await observedText(recorder, path)).reverse();
      files.unshift({ source, folder: join(folder, sep), lastFirst });
    }
    files.sort((a, b) => SOURCES.indexOf(a.source) - SOURCES.indexOf(b.source));
    return new IgnoreRules(recorder, files, inRepository);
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

async function globalFile(recorder: Recorder): Promise<string> {
  const settings = resolve(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git");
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
