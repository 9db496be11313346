/**
 * rg and fd list files in the order in which their threads finish, so two live runs differ. Where the host's own
 * search has found just what was predicted, its result is put in the order that the model was given.
 */
export class SearchOrder {
  readonly #piecesOf: (result: string) => string[];
  /** By their sorted pieces. */
  readonly #predictions = new Map<string, string>();

  /** `piecesOf` cuts a result into the parts that may come in any order. */
  constructor(piecesOf: (result: string) => string[]) {
    this.#piecesOf = piecesOf;
  }

  predicted(result: string): void {
    this.#predictions.set(this.#keyOf(result), result);
  }

  /** The prediction that differs from this result only in its order, if there is one. */
  arranged(result: string): string | undefined {
    return this.#predictions.size > 0 ? this.#predictions.get(this.#keyOf(result)) : undefined;
  }

  clear(): void {
    this.#predictions.clear();
  }

  #keyOf(result: string): string {
    return this.#piecesOf(result).sort().join("\0");
  }
}
