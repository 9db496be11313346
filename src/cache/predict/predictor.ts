import { isAbsolute, join, normalize, resolve, sep } from "node:path";
import { FileIndex } from "./file-index.ts";
import type { Files } from "./files.ts";
import { namesIn } from "./names.ts";
import { below } from "./project-files.ts";
import { testPairs } from "./test-pairs.ts";

/** In real conversations, the thirteenth file that a text names is read about one time in ten. */
const MAX_NAMED = 12;
/** How many names of one text may cost a call to the disk. */
const MAX_PROBES = 48;
/** Only a word that ends in an extension is worth looking up in the index. */
const LOOKS_LIKE_FILE = /^\S*[\w\])]\.[A-Za-z]\w{0,9}$/;

/**
 * Which files of a project will be read next. It leaves out neighbours and docs, whose guesses are seldom
 * read, and imports, which recorded conversations cannot test.
 */
export class Predictor {
  readonly #root: string;
  readonly #files: Files;
  readonly #index: FileIndex;

  constructor(root: string, files: Files) {
    this.#root = root;
    this.#files = files;
    this.#index = new FileIndex(root, files);
  }

  afterRead(path: string): Promise<string[]> {
    return testPairs(path, this.#files);
  }

  /** The first files that `text` names, each as soon as it is known to exist. */
  async *namedIn(text: string): AsyncGenerator<string> {
    const asked = new Set<string>();
    let found = 0;
    for await (const path of this.#candidates(namesIn(text))) {
      if (asked.has(path)) continue;
      asked.add(path);
      if (await this.#files.isFile(path)) {
        yield path;
        found++;
      }
      if (found === MAX_NAMED || asked.size === MAX_PROBES) return;
    }
  }

  /** Whole paths come first, since a partial one may have to wait for the index. */
  async *#candidates(names: string[]): AsyncGenerator<string> {
    if (names.length === 0) return;
    // Most words are not paths, and one listing of the root shows that without a `stat` for each.
    const top = new Map((await this.#files.list(this.#root)).map(({ name, isFolder }) => [name, isFolder]));
    const partial: string[] = [];
    for (const name of names) {
      const relative = isAbsolute(name) ? below(this.#root, resolve(name)) : normalize(name);
      if (!relative) continue;
      const [first = ""] = relative.split(sep, 1);
      if (!top.has(first)) {
        if (!isAbsolute(name) && LOOKS_LIKE_FILE.test(name)) partial.push(relative);
      } else if (first !== relative || !top.get(first)) yield join(this.#root, relative);
    }
    if (partial.length > 0) await this.#index.grow();
    for (const ending of partial) {
      const path = this.#index.find(ending);
      if (path) yield path;
    }
  }
}
