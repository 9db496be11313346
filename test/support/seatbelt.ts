import { isInside } from "../../src/base/files/inside.ts";

type Form = string | Form[];

/** An operation on a path or a name, by the program at `program`. */
export interface Attempt {
  operation: string;
  target: string;
  program?: string;
}

export type Answer = "allowed" | "fails" | "stops";

/**
 * Reads the arguments of `sandbox-exec` as Seatbelt is said to: of the rules that match, the last decides. Accounts
 * differ on whether a rule for the operation itself outranks a later one for its family, so this throws where that
 * would matter. It shows what a profile says, and not what a Mac does with it.
 */
export function answerOf(args: readonly string[], attempt: Attempt): Answer {
  const parameters = new Map(
    args.flatMap((arg, index) =>
      args[index - 1] === "-D" ? [arg.split(/=(.*)/s, 2) as [string, string]] : [],
    ),
  );
  const { operation, target, program = "/bin/sh" } = attempt;
  const matches = (filter: Form): boolean => {
    const [kind, first, ...rest] = filter;
    if (kind === "require-all") return [first as Form, ...rest].every(matches);
    if (kind === "local" || kind === "remote") return rest.every(matches);
    const value = String(Array.isArray(first) ? parameters.get(String(first[1])) : first);
    if (kind === "subpath") return target.startsWith("/") && isInside(value, target);
    if (String(kind).endsWith("regex"))
      return new RegExp(value).test(kind === "process-path-regex" ? program : target);
    if (String(kind).endsWith("prefix")) return target.startsWith(value);
    return [value, ...rest].includes(target);
  };
  const last = (covers: (name: string) => boolean): Answer | undefined => {
    const rule = parse(args[args.indexOf("-p") + 1] ?? "").findLast(([, ...parts]) => {
      const filters = parts.filter((part) => Array.isArray(part) && part[0] !== "with");
      const isCovered = parts.some((part) => typeof part === "string" && covers(part));
      return isCovered && (filters.length === 0 || filters.some(matches));
    });
    return rule && (rule[0] === "allow" ? "allowed" : rule.flat().includes("SIGSTOP") ? "stops" : "fails");
  };
  const byOrder = last(
    (name) =>
      name === "default" ||
      name === operation ||
      (name.endsWith("*") && operation.startsWith(name.slice(0, -1))),
  );
  const byRank = last((name) => name === operation) ?? byOrder;
  if (!byOrder || byOrder !== byRank) throw new Error(`the profile is unclear on ${operation} ${target}`);
  return byOrder;
}

function parse(profile: string): Form[][] {
  const open: Form[][] = [[]];
  for (const [token, text] of profile.matchAll(/#?"([^"]*)"|[()]|[^\s()]+/g)) {
    if (token === "(") open.push([]);
    else {
      const form = token === ")" ? (open.pop() ?? []) : (text ?? token);
      open.at(-1)?.push(form);
    }
  }
  if (open.length !== 1) throw new Error("the profile's brackets do not match");
  return open[0] as Form[][];
}
