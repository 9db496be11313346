/**
 * A copy of what JSON would keep of a value, safe from later mutation. Unlike a JSON string it shares the
 * original's strings, so copying and comparing a long history costs by its messages and not by its bytes.
 */
export function plainData(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(plainData);
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (value instanceof ArrayBuffer) return Buffer.from(value.slice(0));
  if ("toJSON" in value && typeof value.toJSON === "function") return plainData(value.toJSON());
  return Object.fromEntries(
    Object.entries(value)
      .filter(([, field]) => field !== undefined && typeof field !== "function")
      .map(([key, field]) => [key, plainData(field)]),
  );
}
