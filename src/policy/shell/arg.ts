import { refuse, shown } from "./refuse.ts";

/** What is known of one argument before the command runs. A known `text` has had its quotes removed. */
export type Arg =
  | { kind: "literal"; text: string; home?: boolean }
  | { kind: "glob"; text: string; home?: boolean; prefix: string; many: boolean }
  | Found
  | { kind: "unknown"; text: string };

/** The paths that a `find` hands to another program. */
export interface Found {
  kind: "found";
  text: string;
  roots: readonly Arg[];
  /** A pattern that every name matches. */
  name: string | undefined;
  filesOnly: boolean;
  /** True if xargs cuts the paths at blanks. */
  split: boolean;
}

export function literal(text: string): Arg {
  return { kind: "literal", text };
}

/** The text of an argument that must be spelled out, such as a pattern or a sed script. */
export function known(arg: Arg): string {
  return arg.kind === "literal" ? arg.text : refuseUnknown(arg);
}

export function refuseUnknown({ text }: { text: string }): never {
  return refuse(`${shown(text)} is not known until the command runs`);
}

/** Whether the argument could expand to a flag, as `*` does if a file is named `-i`. */
export function mayHideFlag(arg: Arg): boolean {
  switch (arg.kind) {
    case "literal":
      return false;
    case "glob":
      return arg.prefix === "" || arg.prefix.startsWith("-");
    case "found":
      return arg.split;
    case "unknown":
      return true;
  }
}

export function isOneWord(arg: Arg): boolean {
  return arg.kind === "literal" || (arg.kind === "glob" && !arg.many);
}
