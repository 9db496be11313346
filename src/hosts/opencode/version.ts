/** The release that the tests run. */
export const TESTED_VERSION = "2.2.5";

/**
 * Running a tool ahead depends on the exact words of OpenCode's results and on when its tools ask for
 * permission, which no API promises. Suggestions need only the plugin API of version 2.
 */
export function judgeVersion(version: string): { support: "full" | "no-tools" | "none"; message?: string } {
  const [major, minor] = version.replace(/^v/, "").split(".");
  const known = TESTED_VERSION.split(".").slice(0, 2).join(".");
  if (`${major}.${minor}` === known) return { support: "full" };
  const knows = `forerun knows OpenCode ${known}, and this is ${version}`;
  return major === "2"
    ? { support: "no-tools", message: `${knows}. It suggests prompts, but runs no tool ahead` }
    : { support: "none", message: `${knows}. It is off` };
}
