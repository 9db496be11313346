import { BOUNDARY_WORDS, CHANGE_WORDS } from "./boundary-words.ts";

export type BoundaryCode = keyof typeof BOUNDARY_WORDS;

type Names<Words> = Words extends `${string}{${infer Name}}${infer Rest}` ? Name | Names<Rest> : never;
type Details<Code extends BoundaryCode> = Record<Names<(typeof BOUNDARY_WORDS)[Code]>, string | number>;

const DETAIL = /\{(\w+)\}/g;

/** Speculation cannot go on here. The message is the reason, written for the user. */
export class Boundary extends Error {
  override readonly name = "Boundary";
  /** What kind of boundary this is. One that a host or a tool throws in its own words keeps the default. */
  readonly code: BoundaryCode = "stopped-by-host";
  readonly details: Readonly<Record<string, string | number>> = { why: this.message };
}

/** A boundary of forerun's own, in the words that the table has for its code. */
export function boundary<Code extends BoundaryCode>(
  code: Code,
  ...[details, options]: [Names<(typeof BOUNDARY_WORDS)[Code]>] extends [never]
    ? [details?: Record<string, never>, options?: ErrorOptions]
    : [details: Details<Code>, options?: ErrorOptions]
): Boundary {
  const given: Boundary["details"] = details ?? {};
  const words = given.about === "" ? boundaryLabel(code) : BOUNDARY_WORDS[code];
  const message = words.replace(DETAIL, (_, name: string) => String(given[name]));
  return Object.assign(new Boundary(message, options), { code, details: given });
}

export function isAboutChange(code: BoundaryCode): boolean {
  return Object.hasOwn(CHANGE_WORDS, code);
}

/** Words for a count of boundaries. A key that is no code is from an older history, which stored words. */
export function boundaryLabel(key: string): string {
  if (!Object.hasOwn(BOUNDARY_WORDS, key)) return key;
  const words = BOUNDARY_WORDS[key as BoundaryCode].replace(/:? ?\{(why|about)\}$/, "").replace(DETAIL, "…");
  return /[a-z]/.test(words) ? words : key.replaceAll("-", " ");
}

/**
 * Why a path's content must not reach the model unasked, or undefined if it may. `readers` names the
 * programs that the reading process has run as: a package manager may read its own settings.
 */
export type DeniedCheck = (path: string, readers?: readonly string[]) => string | undefined;
