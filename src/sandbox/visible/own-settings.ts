import type { DeniedCheck } from "../../base/boundary.ts";
import { isInside } from "../../base/files/inside.ts";
import { realPath } from "../../base/files/real-path.ts";
import type { Overlay } from "../../overlay/overlay.ts";
import { MOST_TEXT_BYTES, textOf } from "../text-of.ts";
import type { Places } from "./places.ts";
import { OWN_SETTINGS } from "./toolchain.ts";

/** Stands in each secret's place. With no network ahead, a tool's login is of no use to it. It is in two parts so that printing this file shows no marker. */
export const MARKER = ["forerun", "withheld"].join("-");

const SECRET_KEY = /auth|token|passw|passphrase|secret|key|credential|cookie/i;
const ABOUT_A_SECRET = /always-?auth|auth-?type|keyring|keyfile/i;
/** In the formats of ini, TOML, YAML and `.yarnrc`. */
const ASSIGNMENT = /^([^\S\n]*[^\s=]+?(?:[^\S\n]*=|:?[^\S\n])[^\S\n]*["']?)([^\r\n]*?)(["']?[^\S\n]*)$/gm;
const INLINE = /(\b(?:token|password)\s*=\s*")[^"$]+/gi;
/** Maven's own file has examples in its comments. */
const ELEMENT = /<!--[\s\S]*?-->|(<(password|passphrase|value)>)(?!\$\{)[^<]+/g;
const URL_LOGIN = /(:\/\/)[^\s/@${}]+(?=@)/g;
const VARIABLE = /^\$\{?[\w.:-]+\}?$/;

/** A tool's settings with the marker in each secret's place. */
export function masked(text: string): string {
  if (text.trimStart().startsWith("<"))
    return text
      .replace(ELEMENT, (comment, tag?: string) => (tag ? tag + MARKER : comment))
      .replace(URL_LOGIN, `$1${MARKER}`);
  return text
    .replace(ASSIGNMENT, (line, start: string, value: string, end: string) => {
      const isSecret = SECRET_KEY.test(start) && !ABOUT_A_SECRET.test(start);
      return isSecret && value !== "" && !VARIABLE.test(value) ? start + MARKER + end : line;
    })
    .replace(INLINE, `$1${MARKER}`)
    .replace(URL_LOGIN, `$1${MARKER}`);
}

/** The settings that are there only for their own tools, which would print them otherwise than they are. */
export class OwnSettings {
  readonly #rows: { programs: RegExp; paths: string[] }[];

  constructor(places: Places) {
    this.#rows = OWN_SETTINGS.map(({ programs, at }) => ({
      programs,
      paths: places.spell(at).map(realPath),
    }));
  }

  /** `readers` are the names that the process has run as, oldest first. */
  areAnothers(path: string, readers: readonly string[]): boolean {
    const owners = this.#rows.filter(({ paths }) => paths.some((own) => isInside(own, path)));
    return owners.length > 0 && !owners.some(({ programs }) => programs.test(readers.join(" ")));
  }
}

/**
 * Denies a login in the work tree even to its own tool, as which any program could pose. It cannot get the marker,
 * since git would then commit that.
 */
export function withoutOwners(denied: DeniedCheck, workTree: string, overlay: Overlay): DeniedCheck {
  return (path, readers, known) => {
    const why = denied(path, [], known);
    if (why === undefined || denied(path, readers) !== undefined) return why;
    if (!isInside(workTree, path)) return undefined;
    const node = overlay.lookup(path);
    const text = node.kind === "file" && node.stats.size < MOST_TEXT_BYTES ? textOf(node.source) : undefined;
    return text !== undefined && masked(text) === text ? undefined : why;
  };
}
