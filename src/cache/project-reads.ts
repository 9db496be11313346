import { resolve } from "node:path";
import { Backlog } from "./backlog.ts";
import { BackOff } from "./predict/back-off.ts";
import { excerpt } from "./predict/names.ts";
import { Predictor } from "./predict/predictor.ts";
import { below, projectFiles } from "./predict/project-files.ts";
import { Prefetcher } from "./prefetcher.ts";
import { ReadCache, type ReadCacheStats, readAndCache, STORE } from "./read-cache.ts";

const MAX_WAITING_TEXTS = 64;

/** One project's reads, through one cache that is warmed with the files likely to be read next. */
export class ProjectReads {
  readonly #cache = new ReadCache();
  readonly #root: string;
  readonly #prefetcher: Prefetcher;
  readonly #texts: Backlog<string>;
  #isStopped = false;
  readonly #backOff = new BackOff();

  /** `isDenied` is given absolute paths, of folders too. It limits prefetching, not `read`. */
  constructor({ root, isDenied }: { root: string; isDenied: (path: string) => boolean }) {
    this.#root = resolve(root);
    // Once stopped, every path counts as denied, which cuts short a prediction that is under way.
    const files = projectFiles(this.#root, (path) => this.#isStopped || isDenied(path));
    const predictor = new Predictor(this.#root, files);
    this.#prefetcher = new Prefetcher(this.#cache, { heuristic: (path) => predictor.afterRead(path) });
    this.#texts = new Backlog(MAX_WAITING_TEXTS, async (text) => {
      for await (const path of predictor.namedIn(text)) this.#prefetcher.enqueue(path);
    });
    this.#prefetcher.start();
    this.#texts.run(1);
  }

  /** Fails as `fs.promises.readFile` does. */
  async read(path: string): Promise<Buffer> {
    const bytes = (await this.#cache.get(path)) ?? (await readAndCache(this.#cache, path)).bytes;
    if (below(this.#root, path) && this.#worthPredicting()) this.#prefetcher.afterRead(path);
    return bytes;
  }

  /** Prefetches, in the background, the files that a prompt, a reply or a tool's output names. */
  mention(text: string): void {
    if (!this.#isStopped && typeof text === "string" && this.#worthPredicting())
      this.#texts.add(excerpt(text));
  }

  stats(): ReadCacheStats {
    return this.#cache.stats();
  }

  /** Waits for the prefetching asked for so far. */
  async drain(): Promise<void> {
    await this.#texts.drain();
    await this.#prefetcher.drain();
  }

  /** Ends prefetching. `read` still works. */
  async stop(): Promise<void> {
    this.#isStopped = true;
    this.#texts.halt();
    await Promise.all([this.#texts.drain(), this.#prefetcher.stop()]);
  }

  #worthPredicting(): boolean {
    return this.#backOff.allows(this.#cache[STORE].prefetches.used);
  }
}
