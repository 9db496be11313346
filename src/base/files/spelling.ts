import { readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { isPresent } from "./node.ts";

/**
 * Equal for any two names that some file system takes for one. macOS's ignore case by Unicode's rules (ſ is s),
 * and the normal form; its older one also skips invisible characters.
 */
export function folded(name: string): string {
  if (!/\P{ASCII}/u.test(name)) return name.toLowerCase();
  const visible = name.replace(/\p{Default_Ignorable_Code_Point}/gu, "");
  return visible.toLowerCase().toUpperCase().toLowerCase().normalize();
}

/**
 * Whether the last name of `path` opens a file that is stored under another spelling. `realpath` cannot tell:
 * on Linux it keeps the spelling that it was given, also in a folder that is shared from macOS or Windows.
 */
export function isRespelled(path: string): boolean {
  const folder = dirname(path);
  const name = basename(path);
  const otherCase = name === name.toUpperCase() ? name.toLowerCase() : name.toUpperCase();
  const others = [otherCase, name.normalize("NFC"), name.normalize("NFD")].filter((other) => other !== name);
  // Listing a folder is dear, and needless where no other spelling opens anything.
  const mayFold = others.some((other) => existsUnder(folder, other));
  return mayFold && isPresent(path) && !readdirSync(folder).includes(name);
}

/** Another spelling can be longer than a name may be. */
function existsUnder(folder: string, name: string): boolean {
  try {
    return isPresent(join(folder, name));
  } catch {
    return false;
  }
}
