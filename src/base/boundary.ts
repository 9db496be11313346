import { REASONS, type ReasonCode } from "./reasons.ts";

/** Speculation cannot go on here. The message is the reason, written for the user. */
export class Boundary extends Error {
  override readonly name = "Boundary";
  /** What kind of boundary this is. One that a host or a tool throws in its own words keeps the default. */
  readonly code: ReasonCode = "stopped-by-host";
  readonly details: Readonly<Record<string, string | number>> = { why: this.message };
}

/** A boundary of forerun's own. */
export function boundary(
  code: ReasonCode,
  words: string = REASONS[code].words,
  options?: ErrorOptions,
): Boundary {
  return Object.assign(new Boundary(words, options), { code });
}

/**
 * Why a path's content must not reach the model unasked, or undefined if it may. `readers` names the
 * programs that the reading process has run as: a package manager may read its own settings.
 * `isFixture` says that the file is committed or a test's own, which only the built-in rules excuse.
 */
export type DeniedCheck = (
  path: string,
  readers?: readonly string[],
  known?: { isFixture: boolean },
) => string | undefined;
