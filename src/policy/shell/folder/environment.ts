import { resolve } from "node:path";
import { refuse, shown } from "../refuse.ts";
import { type Survey, statOf } from "./survey.ts";

interface EnvironmentRule {
  variable: RegExp;
  /** Without it, every program. */
  program?: RegExp;
  does: string;
  example: { variable: string; command: string };
}

/** Inherited variables under which an allowed command is no longer what its text says. */
export const ENVIRONMENT_RULES: readonly EnvironmentRule[] = [
  { variable: /^BASH_ENV$/, does: "runs a script first", example: { variable: "BASH_ENV", command: "ls" } },
  {
    variable: /^(BASHOPTS|SHELLOPTS|POSIXLY_CORRECT)$/,
    does: "changes how arguments are read",
    example: { variable: "POSIXLY_CORRECT", command: "ls" },
  },
  {
    variable: /^GREP_OPTIONS$/,
    program: /grep$/,
    does: "adds flags",
    example: { variable: "GREP_OPTIONS", command: "grep a README.md" },
  },
  {
    variable: /^GIT_(TRACE|REDIRECT|TEST)/,
    program: /^git$/,
    does: "may write a file or run a program",
    example: { variable: "GIT_TRACE", command: "git log" },
  },
];

/** Refuses a program that the environment would replace or alter. */
export function checkProgram(name: string, cwd: string, survey: Survey): void {
  const { env } = survey;
  for (const variable of Object.keys(env)) {
    const rule = ENVIRONMENT_RULES.find(
      (row) => row.variable.test(variable) && row.program?.test(name) !== false,
    );
    if (rule && env[variable]) refuse(`${shown(variable)} is set, which ${rule.does}`);
    const replaced = /^BASH_FUNC_(.+)(%%|\(\))$/.exec(variable)?.[1];
    if (replaced === name || replaced === "cd") refuse(`${replaced} is an exported function`);
  }
  for (const folder of survey.searchPath(false)) {
    const path = resolve(cwd, folder, name);
    if (statOf(path)?.isFile()) survey.refuseAt(path, `could stand in for ${name}`);
  }
}
