import { inspect } from "node:util";

/** A numeric option, or its default. */
export function limit(name: string, value: number | undefined, fallback: number, least: number): number {
  if (value === undefined) return fallback;
  if (typeof value === "number" && value >= least) return value;
  const Failure = typeof value === "number" ? RangeError : TypeError;
  throw new Failure(`${name} must be a number of at least ${least}, not ${inspect(value)}`);
}

/** An option that counts things, or its default. */
export function count(name: string, value: number | undefined, fallback: number): number {
  const checked = limit(name, value, fallback, 1);
  if (Number.isSafeInteger(checked)) return checked;
  throw new RangeError(`${name} must be a whole number, not ${checked}`);
}
