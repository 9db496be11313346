import { Boundary, boundary } from "../../base/boundary.ts";
import { messageOf } from "../../base/error.ts";

const MAX_SHOWN = 60;

export function refuse(reason: string): never {
  throw boundary("no-sandbox", reason);
}

/** A piece of a command as it may stand in a status line: short, on one line, with no terminal escape. */
export function shown(text: string, limit = MAX_SHOWN): string {
  const cut = text.length > limit ? `${text.slice(0, limit)}…` : text;
  return cut.replace(/[\p{C}\p{Zl}\p{Zp}]+/gu, " ");
}

/** A fault in a check must stop the command too, so every error becomes a reason. */
export function reasonOf(error: unknown): string {
  if (error instanceof Boundary) return error.message;
  return `the command could not be checked: ${shown(messageOf(error))}`;
}
