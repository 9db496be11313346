/** An object from a request or an answer. Nothing is known of its fields until they are looked at. */
export type Json = Record<string, unknown>;

export function isJson(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function object(value: unknown): Json {
  return isJson(value) ? value : {};
}

export function objects(value: unknown): Json[] {
  return Array.isArray(value) ? value.filter(isJson) : [];
}

export function string(value: unknown): string {
  return typeof value === "string" ? value : "";
}

export function number(value: unknown): number | undefined {
  return typeof value === "number" ? value : undefined;
}

/** Undefined for text that is not JSON. */
export function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function without(value: Json, keys: RegExp): Json {
  return Object.fromEntries(Object.entries(value).filter(([key]) => !keys.test(key)));
}

/** Adds a streamed piece of text to a field. */
export function append(target: Json, key: string, piece: unknown): void {
  if (typeof piece === "string") target[key] = string(target[key]) + piece;
}
