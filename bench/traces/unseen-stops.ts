// Boundaries that only running a command, or looking at its folder, would show. Here they are told from its text.
import { posix } from "node:path";
import { deniedCheck } from "../../src/policy/denied.ts";
import type { Arg } from "../../src/policy/shell/arg.ts";
import { type Invocation, invocationsOf } from "../../src/policy/shell/invocations.ts";
import { isShellCommandReadOnlyAST } from "../../src/policy/shell/read-only.ts";
import { accessesOf } from "../../src/policy/shell/script.ts";

const ROOT = "/project";
const denied = deniedCheck(ROOT);

export const DENIED = "a denied path";
const OUTSIDE_READ = "a look outside the project";

/** The recordings give the project's own paths as relative ones. */
function isOutside(steps: readonly string[]): boolean {
  return (
    steps.some((step) => /^[/~]/.test(step) && step !== "/dev/null") || posix.join(...steps).startsWith("..")
  );
}

export function isDenied(path: string): boolean {
  return denied(posix.resolve(ROOT, path)) !== undefined;
}

const texts = (args: readonly Arg[]): string[] => args.map(({ text }) => text);
const line = ({ program, args }: Invocation): string => [program, ...texts(args)].join(" ");

const STOPS: readonly { reason: string; matches(invocation: Invocation): boolean }[] = [
  {
    reason: "the network, or a server that the command did not start",
    matches: (call) => /^(curl|wget|doppler|claude|go mod (tidy|download)|\w+ dlx|npx -y)\b/.test(line(call)),
  },
  {
    reason: "the machine's other processes",
    matches: ({ program }) => /^(kill|pkill|killall|pgrep|ps|lsof)$/.test(program),
  },
  {
    reason: DENIED,
    matches: ({ program, args }) =>
      /^(cat|head|tail|grep|sed|source|cp)$/.test(program) && texts(args).slice(-1).some(isDenied),
  },
];

/** Why the sandbox would probably have stopped a command that the gate lets in. */
export function whySandboxStops(script: string): string | undefined {
  const invocations = invocationsOf(script);
  const stop = STOPS.find(({ matches }) => invocations.some(matches));
  if (stop || isShellCommandReadOnlyAST(script)) return stop?.reason;
  if (/[^&>]&\s*$/m.test(script)) return "a process left running";
  return namesOutside(script) ? "a write outside the project" : undefined;
}

/** Whether a command names a path outside the project, which it is then taken to touch. */
export function namesOutside(script: string): boolean {
  const inArguments = invocationsOf(script).some(({ args, folders }) =>
    texts(args).some(
      (text) => /^\S*$/.test(text) && !/^\/\^|\/[a-z]$/.test(text) && isOutside([...texts(folders), text]),
    ),
  );
  return inArguments || /[>=] ?(\/tmp|\/home|~)\//.test(script);
}

/** Why the look at the folder would have refused a read-only command. */
export function whyFolderRefuses(script: string, networkCommands?: readonly string[]): string | undefined {
  for (const { access, route } of accessesOf(script, networkCommands)) {
    if (route.some(({ succeeded }) => !succeeded)) continue;
    const from = texts([...route.map(({ to }) => to), ...(access.kind === "git" ? access.call.folders : [])]);
    const paths = "path" in access ? [access.path.text] : "paths" in access ? texts(access.paths) : ["."];
    if (paths.some((path) => path !== "/dev/stdin" && isOutside([...from, path]))) return OUTSIDE_READ;
    if (access.kind === "content" && paths.some(isDenied)) return DENIED;
  }
  return undefined;
}
