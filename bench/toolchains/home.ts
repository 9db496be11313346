// A home folder with one project in it, installed once and then restored at the same path for each twin.
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import type { Project } from "./projects/project.ts";

export const COMMAND_MS = 10 * 60_000;
export const COMMIT = 'git add -A && git commit -m "Change the greeting"';
const COMMIT_DATE = "2025-01-01T00:00:00Z";
const GIT_CONFIG = "[user]\nname = Developer\nemail = developer@example.com\n[init]\ndefaultBranch = main\n";

export interface Step {
  command: string;
  exitCode: number;
  stdout: string;
  stderr: string;
  ms: number;
}

export class Home {
  readonly path: string;
  readonly project: string;
  readonly env: Record<string, string>;
  readonly #temporary: string;
  #installed = "";

  constructor(folder: string, temporary: string) {
    this.path = join(folder, "home");
    this.project = join(this.path, "project");
    this.#temporary = temporary;
    this.env = {
      HOME: this.path,
      TMPDIR: temporary,
      PATH: `${join(this.path, ".local/bin")}:${process.env.PATH}`,
      // Java takes the home folder from the account and not from HOME.
      MAVEN_OPTS: `-Duser.home=${this.path}`,
      // With fixed dates, the twins' commits have the same names.
      GIT_AUTHOR_DATE: COMMIT_DATE,
      GIT_COMMITTER_DATE: COMMIT_DATE,
    };
  }

  /** Installs the project and plays its earlier runs, unless an earlier benchmark has. */
  async install(project: Project, env = process.env): Promise<void> {
    const { title, needs, files, install = "", edit, checks, earlierRuns = 0 } = project;
    const turns = Array<string>(earlierRuns).fill([edit, ...checks, COMMIT].join(" && "));
    const lacking = ["git", ...needs].filter(
      (program) => spawnSync("bash", ["-c", 'command -v "$0"', program]).status !== 0,
    );
    if (lacking.length > 0) throw new Error(`${lacking.join(", ")} not found on this user's PATH`);
    const folder = dirname(this.path);
    const recipe = createHash("sha256").update(JSON.stringify([files, install, turns]));
    this.#installed = join(folder, `installed-${recipe.digest("hex").slice(0, 8)}`);
    if (existsSync(this.#installed)) return;

    console.error(`Installing ${title} in ${folder}`);
    remove(...readdirSync(folder).map((entry) => join(folder, entry)));
    for (const [name, content] of Object.entries({ ...files, "../.gitconfig": GIT_CONFIG })) {
      mkdirSync(dirname(join(this.project, name)), { recursive: true });
      writeFileSync(join(this.project, name), content);
    }
    for (const path of [this.project, this.#temporary]) mkdirSync(path, { recursive: true });
    const script = `set -e\ngit init -q\n${install}\ngit add -A\ngit commit -qnm Start`;
    await this.#require(script, env);
    for (const turn of turns) await this.#require(turn, process.env);
    // Tools keep caches and their last few runs in the temporary folder.
    copy(this.#temporary, join(folder, "temporary"));
    renameSync(this.path, this.#installed);
  }

  async #require(script: string, env: NodeJS.ProcessEnv): Promise<void> {
    const { exitCode, stdout, stderr } = await this.run(script, env);
    if (exitCode === 0) return;
    console.error(stdout, stderr);
    throw new Error(`its install failed: ${(stderr.trim() || stdout.trim()).split("\n").at(-1)}`);
  }

  /** Puts back what `install` left. */
  async restore(): Promise<void> {
    remove(this.path, this.#temporary);
    copy(this.#installed, this.path);
    copy(join(dirname(this.path), "temporary"), this.#temporary);
    await this.run("git update-index --refresh");
  }

  async run(command: string, env = process.env): Promise<Step> {
    const began = performance.now();
    const child = spawn("bash", ["-c", command], {
      cwd: this.project,
      env,
      stdio: ["ignore", "pipe", "pipe"],
      timeout: COMMAND_MS,
    });
    const [stdout, stderr, [code]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "close"),
    ]);
    return { command, exitCode: code ?? -1, stdout, stderr, ms: performance.now() - began };
  }
}

/** Tests leave files that even their owner may not read. */
function copy(from: string, to: string): void {
  const opening = [
    "!",
    "-readable",
    "!",
    "-type",
    "l",
    "-exec",
    "chmod",
    "u+r",
    "{}",
    ";",
    "-printf",
    "%P\\0",
  ];
  const closed = execFileSync("find", [from, ...opening], { encoding: "utf8" })
    .split("\0")
    .slice(0, -1);
  execFileSync("cp", ["-a", from, to]);
  for (const name of closed) execFileSync("chmod", ["u-r", join(from, name), join(to, name)]);
}

/** Go leaves its modules in folders that cannot be written to. */
export function remove(...paths: string[]): void {
  if (spawnSync("rm", ["-rf", "--", ...paths]).status === 0) return;
  spawnSync("chmod", ["-R", "u+rwX", "--", ...paths]);
  execFileSync("rm", ["-rf", "--", ...paths]);
}
