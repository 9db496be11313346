/**
 * A copy of what JSON would keep of a value, safe from later mutation. Unlike a JSON string it shares the
 * original's strings, so copying and comparing a long history costs by its messages and not by its bytes.
 */
export function plainData(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(plainData);
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (value instanceof ArrayBuffer) return Buffer.from(value.slice(0));
  if (hasToJson(value)) return plainData(value.toJSON());
  const copy = new Map<string, unknown>();
  for (const [key, field] of Object.entries(value)) if (isKept(field)) copy.set(key, plainData(field));
  return copy;
}

/** Whether `plainData(value)` would equal `copy`. It makes no second copy, since a history can be long. */
export function sameData(value: unknown, copy: unknown): boolean {
  if (typeof value !== "object" || value === null) return Object.is(value, copy);
  if (Array.isArray(value))
    return (
      Array.isArray(copy) &&
      value.length === copy.length &&
      value.every((item, at) => sameData(item, copy[at]))
    );
  if (value instanceof Uint8Array) return copy instanceof Buffer && copy.equals(value);
  if (value instanceof ArrayBuffer) return sameData(new Uint8Array(value), copy);
  if (hasToJson(value)) return sameData(value.toJSON(), copy);
  if (!(copy instanceof Map)) return false;
  let kept = 0;
  for (const key of Object.keys(value)) {
    const field = (value as Record<string, unknown>)[key];
    if (!isKept(field)) continue;
    if (!copy.has(key) || !sameData(field, copy.get(key))) return false;
    kept++;
  }
  return kept === copy.size;
}

function isKept(field: unknown): boolean {
  return field !== undefined && typeof field !== "function";
}

function hasToJson(value: object): value is { toJSON(): unknown } {
  return "toJSON" in value && typeof value.toJSON === "function";
}
