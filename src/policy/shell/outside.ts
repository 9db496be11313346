import { type Invocation, invocationsOf, splitGitOptions } from "./invocations.ts";
import { shown } from "./refuse.ts";

interface OutsideRule {
  programs: string;
  /** Matches the start of the operands, joined by spaces. If left out, any use of the program counts. */
  subcommand?: RegExp;
  /** Given every argument: whether this use may be local after all. */
  mayBeLocal?(args: readonly string[]): boolean;
  needs: string;
  example: string;
  localExample: string;
}

const NETWORK = "the network";
const LOOPBACK = /^(localhost|[\w.-]+\.localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/i;
const offline = (args: readonly string[]): boolean =>
  args.some((arg) => /^--(offline|prefer-offline|no-index|frozen|local)$/.test(arg));

function namesNoRemoteUrl(args: readonly string[]): boolean {
  // A URL that is a header's or a field's value is not where the request goes.
  const urls = args.filter((_, i) => !/^(-[deHFA]|--(data.*|header|referer|json))$/.test(args[i - 1] ?? ""));
  const hosts = urls.flatMap((arg) => (/^(https?|ftp):\/\//.test(arg) && URL.parse(arg)?.hostname) || []);
  return (
    hosts.every((host) => LOOPBACK.test(host)) || args.some((arg) => /^--(resolve|connect-to)$/.test(arg))
  );
}

/** Commands that plainly need what the sandbox lacks. A test checks the examples. */
export const OUTSIDE_RULES: readonly OutsideRule[] = [
  {
    programs: "git",
    subcommand: /^(push|pull|fetch|clone|ls-remote)\b(?!-)/,
    mayBeLocal: (args) => {
      const [subcommand, source = ""] = args.filter((arg) => !/^(-|\d+$)/.test(arg));
      return /^([./~]|file:)/.test(source) || (subcommand === "clone" && !source.includes(":"));
    },
    needs: NETWORK,
    example: "git -C app push -u origin main",
    localExample: "git clone . /tmp/copy",
  },
  {
    programs: "git",
    subcommand: /^(remote (update|prune)|lfs (push|pull|fetch)|send-email)\b/,
    needs: NETWORK,
    example: "git remote update",
    localExample: "git remote -v",
  },
  {
    programs: "gh glab",
    subcommand: /^(?!help|version|completion|config|alias)[a-z-]+/,
    needs: NETWORK,
    example: "pr=$(gh pr view --json number)",
    localExample: "gh pr create --help",
  },
  {
    programs: "curl wget",
    mayBeLocal: namesNoRemoteUrl,
    needs: NETWORK,
    example: "curl -s https://example.com | jq .",
    localExample: "node server.js & curl -H 'Origin: https://example.com' http://localhost:3000/",
  },
  {
    programs: "ssh scp sftp",
    mayBeLocal: (args) => args.some((arg) => /^-[GQV]$|localhost|127\.0\.0\.1/.test(arg)),
    needs: NETWORK,
    example: "ssh deploy@example.com uptime",
    localExample: "ssh -V",
  },
  {
    programs: "rsync",
    mayBeLocal: (args) => !args.some((arg) => /^\w[\w@.-]*:/.test(arg)),
    needs: NETWORK,
    example: "rsync -a dist/ example.com:www",
    localExample: "rsync -a src/ copy/",
  },
  {
    programs: "npm pnpm yarn bun",
    subcommand:
      /^(install|i|ci|add|update|upgrade|outdated|audit|view|info|search|publish|unpublish|deprecate|dist-tag|login|whoami|dlx)(?= |$)/,
    mayBeLocal: (args) => offline(args) || args.includes("--dry-run"),
    needs: NETWORK,
    example: "npm install left-pad",
    localExample: "npm test -- install && npx tsc && pnpm install --offline",
  },
  {
    programs: "pip pip3 pipx uv poetry",
    subcommand: /^(pip )?(install|download|add|publish)(?= |$)/,
    mayBeLocal: (args) => offline(args) || args.includes("--no-build-isolation"),
    needs: NETWORK,
    example: "python3 -m pip install requests",
    localExample: "pip install --no-index wheels/a.whl",
  },
  {
    programs: "cargo gem bundle composer twine",
    subcommand: /^(install|update|fetch|search|require|publish|push|upload)(?= |$)/,
    mayBeLocal: (args) => offline(args) || args.includes("--path"),
    needs: NETWORK,
    example: "cargo publish",
    localExample: "cargo test",
  },
  {
    programs: "go",
    subcommand: /^(get|install(?= \S+@))(?= )/,
    needs: NETWORK,
    example: "go install example.com/tool@latest",
    localExample: "go install ./...",
  },
  {
    programs: "apt apt-get dnf yum apk brew conda mamba micromamba",
    subcommand: /^(install|add|update|upgrade)(?= |$)/,
    needs: NETWORK,
    example: "brew install jq",
    localExample: "brew --prefix",
  },
  {
    programs: "aws az gcloud kubectl vercel netlify fly flyctl heroku doppler",
    subcommand: /^(?!help|version|completion|config|kustomize|dev|build|run)[a-z]/,
    mayBeLocal: (args) => args.some((arg) => /^--(endpoint-url|dry-run)/.test(arg)),
    needs: NETWORK,
    example: "kubectl get pods",
    localExample: "kubectl kustomize overlays/test",
  },
  {
    programs: "docker docker-compose podman",
    mayBeLocal: (args) => args.includes("config"),
    needs: "the container service",
    example: "timeout 60 docker compose up -d",
    localExample: "docker --version",
  },
  {
    programs: "systemctl launchctl",
    needs: "the machine's service manager",
    example: "systemctl --user restart app",
    localExample: "command -v systemctl",
  },
  {
    programs: "open xdg-open pbcopy pbpaste osascript",
    needs: "the desktop",
    example: "bash -c 'xdg-open report.html'",
    localExample: "echo open report.html",
  },
  { programs: "sudo doas", needs: "privileges", example: "sudo make install", localExample: "which sudo" },
];

/**
 * Why a script is not worth starting in the sandbox, or undefined if it may be local. This only saves the
 * attempt: the sandbox stops whatever else reaches outside.
 */
export function whyNeedsOutside(command: string): string | undefined {
  for (const invocation of invocationsOf(command)) {
    const reason = whyInvocationNeedsOutside(invocation);
    if (reason) return reason;
  }
  return undefined;
}

function whyInvocationNeedsOutside({
  program,
  args,
}: Pick<Invocation, "program" | "args">): string | undefined {
  const [flag, module, ...rest] = args;
  if (/^python[\d.]*$/.test(program) && flag?.text === "-m" && module) {
    return whyInvocationNeedsOutside({ program: module.text, args: rest });
  }
  const words = (program === "git" ? splitGitOptions(args).rest : args).map(({ text }) => text);
  if (words.includes("--help") || words[0] === "--version") return undefined;
  const operands = words.filter((word) => !word.startsWith("-")).join(" ");
  for (const { programs, subcommand, mayBeLocal, needs } of OUTSIDE_RULES) {
    if (!programs.split(" ").includes(program)) continue;
    const matched = subcommand ? subcommand.exec(operands)?.[0] : "";
    if (matched === undefined || mayBeLocal?.(words)) continue;
    return `${shown(`${program} ${matched}`.trim())} needs ${needs}`;
  }
  return undefined;
}
