/** Speculation cannot go on here. The message is the reason, written for the user. */
export class Boundary extends Error {
  override readonly name = "Boundary";
}

/**
 * Why a path's content must not reach the model unasked, or undefined if it may. `readers` names the
 * programs that the reading process has run as: a package manager may read its own settings.
 */
export type DeniedCheck = (path: string, readers?: readonly string[]) => string | undefined;
