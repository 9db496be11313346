/**
 * The engine orders sibling calls that reach `retire` together. Where a host's checks stagger them, a later call
 * would get there first and the earlier ones' work would be passed over. This keeps them in the answer's order.
 */
export class CallQueue {
  readonly #leavers = new Map<string, () => void>();
  #last: Promise<unknown> = Promise.resolve();

  /** Resolves when every call that entered before this one has left. */
  async enter(id: string): Promise<void> {
    const earlier = this.#last;
    const left = Promise.withResolvers<void>();
    this.leave(id);
    this.#leavers.set(id, left.resolve);
    this.#last = earlier.then(() => left.promise);
    await earlier;
  }

  leave(id: string): void {
    this.#leavers.get(id)?.();
  }

  releaseAll(): void {
    for (const leave of this.#leavers.values()) leave();
  }
}
