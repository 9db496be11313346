import { resolve } from "node:path";
import { boundary } from "../base/boundary.ts";
import { realPath } from "../base/files/real-path.ts";
import type { Host, HostTool, ToolCall } from "../base/host.ts";
import { isWebTool, kindOfTool } from "../policy/verdict.ts";
import type { Guard } from "../workspace/guard.ts";
import type { FixedAnswer, Settings } from "./settings.ts";

type Tools = Host<unknown>["tools"];

/**
 * The host, with the tools that the user has listed, here or in the host's rules, no longer boundaries. Their results
 * are provisional: the host runs the tool itself on accept, so a wrong list or a stale answer costs a miss and nothing else.
 */
export function withListedTools<Message, Config>(
  host: Host<Message, Config>,
  settings: Settings,
  guard: Guard,
): Host<Message, Config> {
  // A proxy, since a host may be an instance with private fields, and its tools may change at any time.
  return new Proxy({} as typeof host, {
    get(_, key) {
      const value: unknown = key === "tools" ? opening(host, settings, guard) : Reflect.get(host, key);
      return typeof value === "function" ? value.bind(host) : value;
    },
  });
}

function opening(
  host: Pick<Host<unknown>, "tools" | "allowsByName">,
  { safeTools, fixedAnswers }: Settings,
  guard: Guard,
): Tools {
  const { tools } = host;
  const web = host.allowsByName ? Object.keys(tools).filter(isWebTool) : [];
  const names = [...safeTools, ...fixedAnswers.map(({ tool }) => tool), ...web];
  if (names.length === 0) return tools;
  const opened = { ...tools };
  for (const name of names) {
    const tool = Object.hasOwn(tools, name) ? tools[name] : undefined;
    // A list never takes a file or shell tool off the overlay.
    if (!tool || (tool.kind ?? "boundary") !== "boundary" || kindOfTool(name) !== "boundary") continue;
    const execute: HostTool["execute"] = async (call, context) => {
      const text = fixedAnswer(fixedAnswers, call);
      if (text !== undefined) return { text, provisional: true };
      if (!safeTools.includes(name)) {
        if (!web.includes(name))
          throw boundary("unknown-tool", `this call of ${name} matches none of your fixedAnswers`);
        if (!(await host.allowsByName?.(call))) throw boundary("needs-outside", `${name} uses the network`);
      }
      for (const value of stringsIn(call.args)) {
        const path = resolve(guard.root, value);
        const why = guard.denied(path) ?? guard.denied(realPath(path));
        if (why) throw boundary("denied-path", why);
      }
      return { ...(await tool.execute(call, context)), provisional: true, mayDiffer: isWebTool(name) };
    };
    opened[name] = { kind: "pure", execute };
  }
  return opened;
}

function fixedAnswer(answers: readonly FixedAnswer[], { name, args }: ToolCall): string | undefined {
  const found = answers.find(
    ({ tool, when = {} }) =>
      tool === name && Object.entries(when).every(([key, value]) => args[key] === value),
  );
  return found?.answer.replace(/\{(\w+)\}/g, (whole, key: string) =>
    Object.hasOwn(args, key) ? String(args[key]) : whole,
  );
}

/** Only those short enough to be a path. */
function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return value.length < 1024 ? [value] : [];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}
