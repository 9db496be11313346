import type { Summary, Workspace } from "../workspace/workspace.ts";

/** Keeps the summary of a speculation's finished steps, with its warnings, up to date for the user's screen. */
export class Review {
  summary: Summary = { files: [], losses: [] };
  readonly #workspace: Workspace;
  readonly #onChange: () => void;
  readonly #closed = new AbortController();
  #queue: Promise<void> = Promise.resolve();
  #queued = 0;

  constructor(workspace: Workspace, onChange: () => void) {
    this.#workspace = workspace;
    this.#onChange = onChange;
  }

  /** Resolves when `summary` covers the steps that have finished by now. */
  get settled(): Promise<void> {
    return this.#queue;
  }

  /** Whether a finished step removes or overwrites anything, or could do so on another tree. */
  get mayDestroy(): boolean {
    return this.#workspace.mayDestroy;
  }

  /** Whether accepting could destroy something that `summary` does not warn of. */
  get isBehind(): boolean {
    return this.mayDestroy && (this.#queued > 0 || this.#workspace.mayBeStale);
  }

  /** A step has finished, or steps have been taken back. */
  refresh({ filesChanged }: { filesChanged: boolean }): void {
    const { signal } = this.#closed;
    this.#queued++;
    this.#queue = this.#queue.then(async () => {
      if (!signal.aborted) await this.#workspace.firstStale().catch(() => {});
      if (!signal.aborted && filesChanged)
        this.summary = await this.#workspace.summary(signal).catch(() => this.summary);
      this.#queued--;
      this.#onChange();
    });
  }

  /** The user has decided, so nobody looks at the summary any more. */
  close(): void {
    this.#closed.abort();
  }
}
