import { relative, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import { boundary } from "../../base/boundary.ts";
import { ownName } from "../../overlay/owner.ts";
import type { Copies } from "./copies.ts";

/** The ways in which a tool may write a path. */
const SPELLINGS: readonly ((path: string, root: string) => string)[] = [
  (path) => path,
  (path) => pathToFileURL(path).href,
  (path) => JSON.stringify(path).slice(1, -1),
  (path, root) => relative(root, path) || ".",
];

/**
 * Returns `value` with every path of a copy turned back into the real one, and throws a Boundary if such a
 * path cannot be replaced, as in a class instance. `aliases` are further pairs of overlay and real spellings.
 */
export function withRealPaths<T>(
  value: T,
  root: string,
  copies: Copies,
  aliases: ReadonlyMap<string, string>,
): T {
  const { mirror } = copies;
  if (mirror === undefined) return value;
  const pairs = new Map(aliases);
  const add = (from: string, to: string): void => {
    if (!pairs.has(from)) pairs.set(from, to);
  };
  for (const spell of SPELLINGS) {
    for (const { location, place } of copies.made.values())
      add(spell(location, root), spell(resolve(place.written), root));
    add(spell(mirror, root), spell(root, root));
  }
  add(relative(root, mirror) + sep, "");
  const longestFirst = [...pairs.keys()].sort((a, b) => b.length - a.length);
  const any = new RegExp(longestFirst.map((text) => text.replace(/[^\w/]/g, "\\$&")).join("|"), "g");
  // Every overlay path holds the process's name, and nothing else does.
  const owner = ownName();
  const change = (text: string): string => {
    const real = text.replace(any, (found) => pairs.get(found) ?? found);
    if (real.includes(owner)) throw boundary("blind-tool", "the tool's result names a file of the overlay");
    return real;
  };
  return mapText(value, change, new Map()) as T;
}

function mapText(value: unknown, change: (text: string) => string, seen: Map<object, unknown>): unknown {
  if (typeof value === "string") return change(value);
  if (typeof value !== "object" || value === null) return value;
  if (seen.has(value)) return seen.get(value);
  const prototype: unknown = Object.getPrototypeOf(value);
  if (!Array.isArray(value) && prototype !== Object.prototype && prototype !== null) {
    const everything = { depth: null, maxArrayLength: null, maxStringLength: null, showHidden: true };
    const text = value instanceof Uint8Array ? new TextDecoder().decode(value) : inspect(value, everything);
    if (change(text) !== text) throw boundary("blind-tool", "the tool's result names a file of the overlay");
    return value;
  }
  const copy = Array.isArray(value) ? [] : {};
  seen.set(value, copy);
  for (const [key, item] of Object.entries(value)) {
    const property = {
      value: mapText(item, change, seen),
      enumerable: true,
      writable: true,
      configurable: true,
    };
    Object.defineProperty(copy, change(key), property);
  }
  return copy;
}
