import { mkdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { outputOf } from "../../base/process.ts";
import { Overlay } from "../../overlay/overlay.ts";
import { deniedCheck } from "../../policy/denied.ts";
import type { Check } from "../clone/self-test.ts";
import type { Sandbox } from "../run.ts";
import { executablesNamed } from "./programs.ts";
import { inTemporaryFolder, tryOut } from "./try-out.ts";

interface Everyday {
  /** As `doctor` promises it. */
  name: string;
  program: string;
  files: Record<string, string>;
  script: string;
  prints: RegExp;
}

const TIME_MS = 60_000;
const TESTS: readonly Everyday[] = [
  {
    name: "`npm test`",
    program: "npm",
    files: {
      "package.json": '{ "name": "trial", "scripts": { "test": "node test.js" } }',
      // vite makes this lookup whenever vitest starts.
      "test.js": 'require("dns").promises.lookup("localhost").then(() => console.log("it passes"));',
    },
    script: "npm test",
    prints: /^it passes$/m,
  },
  {
    name: "Python's tests",
    program: "python3",
    files: {
      "test_trial.py": `import tempfile, unittest
class Trial(unittest.TestCase):
    def test_temporary_file(self):
        tempfile.TemporaryFile().close()\n`,
    },
    script: "python3 -m unittest",
    prints: /^Ran 1 test.*\n\nOK$/m,
  },
];
const COMMIT: Everyday = {
  name: "`git commit`",
  program: "git",
  files: { "notes.txt": "text\n" },
  script: `git add -A && git commit -m "$(cat <<'EOF'\nchore: add notes\n\nFrom a here-document.\nEOF\n)"`,
  prints: /\] chore: add notes$/m,
};
const IDENTITY = {
  GIT_AUTHOR_NAME: "forerun",
  GIT_AUTHOR_EMAIL: "forerun@example.com",
  GIT_COMMITTER_NAME: "forerun",
  GIT_COMMITTER_EMAIL: "forerun@example.com",
};

/**
 * Runs what the user has of the commands that agents run most, in small projects of its own but with the user's
 * programs, settings and shell. A check passes if the result could have been served.
 */
export async function tryEveryday(sandbox: Sandbox): Promise<Check[]> {
  const own = process.env.SHELL ?? "";
  // pi runs commands in bash, and the other hosts in the user's shell.
  const shell = /\/(ba|z)sh$/.test(own) ? own : "bash";
  const shells = basename(shell) === "bash" ? [shell] : [shell, "bash"];
  const trials = [
    ...TESTS.map((trial) => ({ ...trial, shell })),
    ...shells.map((shell) => ({ ...COMMIT, name: `${COMMIT.name} in ${basename(shell)}`, shell })),
  ];
  const checks: Check[] = [];
  for (const trial of trials) {
    if (!(await isInstalled(trial.program))) continue;
    const detail = await inTemporaryFolder((base) => faultIn(trial, join(base, "project"), sandbox)).catch(
      ({ message }: Error) => message,
    );
    checks.push({ name: trial.name, passed: detail === undefined, detail });
  }
  return checks;
}

async function faultIn(
  trial: Everyday & { shell: string },
  root: string,
  sandbox: Sandbox,
): Promise<string | undefined> {
  const { files, script, shell, prints } = trial;
  mkdirSync(root);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(root, name), text);
  // Inside a git hook, or under `npm run`, such variables would lead to the user's own project.
  const inherited = Object.entries(process.env).filter(
    ([name]) =>
      !/^(GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY)$|npm_|INIT_CWD$|OLDPWD$)/.test(name),
  );
  const env = { ...Object.fromEntries(inherited), ...IDENTITY, PWD: root };
  if (trial.program === "git") await outputOf(["git", "init", "-q"], { cwd: root, env });
  const command = { script, shell, env, timeoutMs: TIME_MS };
  const { exitCode, output } = await tryOut(sandbox, new Overlay(root), command, {
    denied: deniedCheck(root),
  });
  if (exitCode !== 0) return `it exited with ${exitCode}`;
  return prints.test(String(output)) ? undefined : "it printed something else";
}

/** A Mac without Apple's developer tools has a `git` and a `python3` that only offer to install them. */
export async function isInstalled(program: string): Promise<boolean> {
  const [path] = executablesNamed(program);
  if (process.platform !== "darwin" || !/^\/usr\/bin\/(git|python3)$/.test(path ?? ""))
    return path !== undefined;
  return outputOf(["/usr/bin/xcode-select", "-p"]).then(Boolean, () => false);
}
