import { outputOf } from "../../../base/process.ts";
import { LOG_MARK } from "./profile.ts";

export interface Denial {
  program: string;
  operation: string;
  /** A path, a service's name or an address. */
  target: string;
}

const LOG_MS = 120_000;
const DENIAL = /Sandbox: (.+?)\(\d+\) deny(?:\(\d+\))? (\S+) ?(.*)$/gm;

/** What Seatbelt has refused to forerun's commands lately. Only an administrator may read the log. */
export async function denialsWithin(ms: number): Promise<Denial[]> {
  const minutes = Math.ceil(ms / 60_000);
  const predicate = `sender == "Sandbox" AND eventMessage CONTAINS "${LOG_MARK}"`;
  const argv = [
    "/usr/bin/log",
    "show",
    "--last",
    `${minutes}m`,
    "--style",
    "compact",
    "--predicate",
    predicate,
  ];
  return denialsIn(await outputOf(argv, { timeoutMs: LOG_MS }));
}

export function denialsIn(log: string): Denial[] {
  return [...log.matchAll(DENIAL)].map(([, program = "", operation = "", target = ""]) => ({
    program,
    operation,
    target,
  }));
}
