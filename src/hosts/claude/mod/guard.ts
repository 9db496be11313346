/** What Claude Code says of who governs the session. A field is undefined if it could not be read. */
export interface Governance {
  policy?: unknown;
  plugins?: { name: string; scope: string }[];
  info?: { isHosted?: boolean; isWorkspaceRemote?: boolean; dataRules?: string[] };
}

/**
 * An organisation's guard lets no personal mod carry out a call before it is allowed. It cannot see another
 * process, so forerun keeps that rule itself. Gives the line to tell the user, if nothing may run ahead.
 */
export function whyGuarded({ policy, plugins, info }: Governance): string | undefined {
  const off = (why: string): string => `forerun runs nothing ahead: ${why}`;
  if (typeof policy !== "object" || policy === null || !plugins || !info)
    return off("it cannot tell whether an organisation manages this Claude Code");
  if (Object.keys(policy).length > 0) return off("your organisation manages Claude Code's settings");
  if (plugins.some(({ name, scope }) => name.includes("sec-default") || scope === "managed"))
    return off("your organisation's guard is loaded");
  // Data rules that are not known yet bind a plugin that sends data elsewhere, which forerun never does.
  if (info.dataRules?.length) return off("your organisation has rules for this session's data");
  return info.isHosted || info.isWorkspaceRemote ? off("the project is on another machine") : undefined;
}
