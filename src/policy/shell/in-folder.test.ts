import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { denied, type Files, git, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import { ENVIRONMENT_RULES } from "./folder/environment.ts";
import { MAX_ENTRIES, Survey } from "./folder/survey.ts";
import { CONFIG_RULES } from "./git/config-rules.ts";
import { whyGitWouldReveal, whyUnsafeInFolder } from "./in-folder.ts";

const FILES = { "README.md": "a\n", "src/a.ts": "a\n", "src/b.ts": "b\n" };

function folder(files: Files = {}, check: typeof whyGitWouldReveal = whyUnsafeInFolder) {
  const { root, base, at } = project({ ...FILES, ...files });
  put(base, { "outside/note": "n\n" });
  const why = (command: string, more = {}) =>
    check(command, {
      root,
      cwd: root,
      denied,
      env: { PATH: process.env.PATH, HOME: process.env.HOME },
      ...more,
    });
  return {
    root,
    at,
    why,
    async allows(...commands: string[]) {
      for (const command of commands) expect.soft(await why(command), command).toBeUndefined();
    },
    async refuses(reason: RegExp, ...commands: string[]) {
      for (const command of commands) expect.soft((await why(command)) ?? "allowed", command).toMatch(reason);
    },
  };
}

function commit(root: string, files: Files = {}) {
  put(root, files);
  git(root, "add", "-A");
  git(root, "commit", "-qm", "change");
}

function repository(files: Files = {}, check?: typeof whyGitWouldReveal) {
  const place = folder(files, check);
  git(place.root, "init", "-qb", "main");
  commit(place.root);
  return place;
}

/** `.env` came in the second commit of three. */
function repositoryWithSecret(check?: typeof whyGitWouldReveal) {
  const place = repository({}, check);
  commit(place.root, { ".env": "KEY=1\n", "src/a.ts": "a2\n" });
  commit(place.root, { "src/b.ts": "b2\n" });
  return place;
}

const SECRET = /\.env may hold secrets/;
const OUTSIDE = /is outside the project/;

describe("files", () => {
  test("what is not read-only is refused for that reason", async () => {
    await folder().refuses(/^rm is not known/, "rm README.md");
  });

  test("a denied file may be listed, and not read by name, link, glob, cd or loop", async () => {
    const { allows, refuses } = folder({
      ".env": "K",
      link: "-> .env",
      "deep/er/.env": "K",
      jump: "-> deep/er",
    });
    await allows("ls -la .env", "test -f .env", "cat src/* *.md", "find . -name .env", "grep .env README.md");
    await refuses(
      SECRET,
      "cat .env",
      "cat link",
      "cat *",
      "cat .en?",
      "head deep/*/.[e]nv",
      "wc < .env",
      "cat {README.md,.env}",
      "cd deep && cd er && sed p .env",
      "cd missing; cat .env",
      "cat jump/../er/.env",
      "grep -f .env README.md",
      "grep -e K .env",
      "diff README.md .env",
      "echo $(cat .env)",
      'for f in README.md .env; do cat "$f"; done',
    );
  });

  test("a denied name is refused even as a link to a plain one", async () => {
    await folder({ ".env": "-> README.md" }).refuses(SECRET, "cat .env");
  });

  test("the outside is refused, with links resolved", async () => {
    const { allows, refuses, root } = folder({ "src/out": "-> ../../outside" });
    await allows(
      "cd src && cat ../README.md",
      "cd src; cat ../README.md",
      `cat '${root}/README.md' /dev/null`,
    );
    await allows("grep -r a .", "diff <(cat README.md) -", "cd src || ls ..");
    await refuses(
      OUTSIDE,
      "cat ../outside/note",
      "cat src/out/note",
      "cat src/out/../outside/missing",
      "ls src/out",
      "ls ~",
      "echo ../*",
      "cat src/*/note",
      "cd .. && ls",
      "(cd src); cat ../README.md",
      "cd src | cat ../README.md",
      "grep -R a .",
      "rg -L a",
      "find ..",
      "git -C .. status",
    );
  });

  test("recursion is refused only where it would open a denied file", async () => {
    const { allows, refuses } = repository({ ".gitignore": ".env\n", "conf/.env": "K" });
    await allows("git status", "git diff", "rg foo", "rg --hidden foo .", "rg --files -uu", "ls | rg -uu a");
    await allows("grep -r foo src", "grep -r --include=*.ts foo .", "grep -r --exclude-dir=conf foo");
    await allows(
      "grep -r --exclude=.env foo .",
      "find . -name '*.ts' | xargs grep foo",
      "find src -exec cat {} +",
    );
    await refuses(
      SECRET,
      "grep -r foo .",
      "grep -rn foo",
      "grep -r --exclude=a --include=*.ts foo .",
      "grep -r --exclude=.env --include=.e* foo .",
      "rg -uu foo",
      "rg -g .env foo conf",
      "rg foo conf/.env",
      "ls | rg -uu a < /dev/null",
      "diff -r src conf",
      "grep -r K /dev/stdin < conf",
      "find . -type f | xargs cat",
      "find . ! -name '*.ts' -exec cat {} +",
      "find . -name '*.ts' -o -print | xargs cat",
      "find . -print -name '*.ts' | xargs cat",
      "find . -name conf -exec grep -r K {} +",
    );
  });

  test("names that would be read as something else are refused", async () => {
    const { allows, refuses } = folder({ "-r": "", "src/x .env y.ts": "" });
    await refuses(/taken for a flag/, "grep a *");
    await refuses(/cut up by xargs/, "find src -name '*.ts' | xargs cat");
    await allows("grep a ./*", "find src -print0 | xargs -0 cat");
  });

  test("a pipe in the project is refused, since reading it would block", async () => {
    const { at, refuses } = folder();
    execFileSync("mkfifo", [at("pipe")]);
    await refuses(/not a regular file/, "cat pipe");
  });

  test("a loop of links ends", async () => {
    await folder({ "src/up": "-> ..", self: "-> self" }).allows("grep -R a .", "cat self");
  });

  test("a walk has a bound", async () => {
    const { root } = folder();
    await Survey.of({ root, cwd: root, denied }, async (survey) => {
      for (let i = 0; i < MAX_ENTRIES; i++) survey.count();
      expect(() => survey.count()).toThrow(/too many to check/);
    });
  });

  test("an abort rejects", async () => {
    await expect(
      folder().why("grep -r a .", { signal: AbortSignal.abort(new Error("stop")) }),
    ).rejects.toThrow("stop");
  });
});

describe("the environment", () => {
  test.each(ENVIRONMENT_RULES)("$example.variable $does", async ({ example, does }) => {
    const { why, allows } = repository();
    await allows(example.command);
    expect(await why(example.command, { env: { [example.variable]: "1" } })).toContain(does);
  });

  test("a program that the project or the environment replaces is refused", async () => {
    const { why, at } = repository({ "bin/ls": "", rgrc: "--smart-case\n--pre=x\n" });
    expect(await why("ls", { env: { PATH: "bin:/bin" } })).toMatch(/stand in for ls/);
    expect(await why("pwd", { env: { PATH: "bin:/bin" } })).toBeUndefined();
    expect(await why("ls", { env: { "BASH_FUNC_ls%%": "() { :; }" } })).toMatch(/exported function/);
    expect(await why("ls | rg a", { env: { RIPGREP_CONFIG_PATH: at("rgrc") } })).toMatch(/ripgrep's config/);
    expect(await why("cd src && ls", { env: { CDPATH: "/" } })).toMatch(/CDPATH/);
    expect(await why("git diff", { env: { GIT_EXTERNAL_DIFF: "x" } })).toMatch(/GIT_EXTERNAL_DIFF/);
  });
});

describe("git", () => {
  test.each(CONFIG_RULES)(
    "$example.key would $does, and the check itself does not",
    async ({ example, does }) => {
      const { root, at, allows, refuses } = repository({ ".gitattributes": "*.md diff=x filter=x\n" });
      put(root, { "README.md": "b\n", "x.sh": "#!/bin/sh\ntouch ran\ncat\n" });
      fs.chmodSync(at("x.sh"), 0o755);
      await allows(`git ${example.refused}`);
      git(root, "config", example.key, example.value);
      const before = snapshot(root);
      await refuses(new RegExp(does), `git ${example.refused}`, `git -C src ${example.refused}`);
      if (example.allowed) await allows(`git ${example.allowed}`);
      await whyGitWouldReveal("git diff; git diff HEAD; git log -p; git grep a", { root, cwd: root, denied });
      expect(snapshot(root)).toEqual(before);
    },
  );

  test("a driver that no file uses is no obstacle", async () => {
    const { root, allows } = repository();
    git(root, "config", "filter.lfs.process", "git-lfs filter-process");
    git(root, "config", "diff.pdf.textconv", "pdftotext");
    git(root, "config", "core.fsmonitor", "false");
    await allows("git status", "git diff", "git log -p", "git blame README.md");
  });

  test("a submodule's config counts", async () => {
    const { root, at, allows, refuses } = repository();
    put(root, { "lib/a": "a" });
    git(at("lib"), "init", "-q");
    commit(at("lib"));
    commit(root);
    await allows("git status");
    git(at("lib"), "config", "core.fsmonitor", "./x.sh");
    await refuses(/core.fsmonitor/, "git status", "git diff");
    await allows("git log");
  });

  test("git diff is refused exactly when it would write the index", async () => {
    const { root, at, allows, refuses } = repository();
    const writesIndex = () => {
      const before = fs.readFileSync(at(".git/index"));
      execFileSync("git", ["diff"], { cwd: root, env: { ...process.env, GIT_OPTIONAL_LOCKS: "0" } });
      return !before.equals(fs.readFileSync(at(".git/index")));
    };
    put(root, { "src/a.ts": "edited\n" });
    await allows("git diff", "git diff HEAD");
    expect(writesIndex()).toBe(false);
    fs.utimesSync(at("README.md"), 1, 1);
    await refuses(/write the index/, "git diff", "git diff --stat HEAD");
    await allows("git status", "git diff --cached", "git diff src", "git diff HEAD HEAD");
    expect(writesIndex()).toBe(true);
  });

  test("the user's own git settings are not listed", async () => {
    const { allows, refuses } = repository();
    await allows("git config user.name", "git config --local --list");
    await refuses(/outside the project/, "git config --list", "git config --global user.name");
  });

  test("git diff cannot be used to compare any two files", async () => {
    await repository().refuses(
      OUTSIDE,
      "git diff README.md ../outside/note",
      "git diff /dev/null /etc/hosts",
    );
    await folder({ ".env": "K" }).refuses(/outside a work tree/, "git diff README.md .env");
  });

  test("a project inside a larger repository sees only its own content", async () => {
    const { at, why } = repository();
    const inner = { root: at("src"), cwd: at("src") };
    expect(await why("git status; git log --stat; git show -- .", inner)).toBeUndefined();
    expect(await why("git show", inner)).toMatch(OUTSIDE);
    expect(await why("git show HEAD:README.md", inner)).toMatch(OUTSIDE);
  });
});

describe.each([whyUnsafeInFolder, whyGitWouldReveal])("tracked secrets under %o", (check) => {
  test("history is refused only where the secret would be printed", async () => {
    const { root, allows, refuses } = repositoryWithSecret(check);
    await allows(
      "git status -v",
      "git log --stat",
      "git show",
      "git log -p -1",
      "git log -p -- src",
      "git diff",
    );
    await allows("git diff HEAD~1", "git diff --stat HEAD~2", "git show HEAD:src/a.ts", "git grep a -- src");
    await allows("git show --name-only HEAD~1", "git blame src/a.ts", "git diff HEAD~2 -- . ':!.env'");
    await allows("git log -p --graph --oneline -n 1", "git log -L1,1:src/a.ts", "git cat-file -p HEAD");
    await refuses(
      SECRET,
      "git show HEAD~1",
      "git show --stat HEAD:.env",
      "git show :0:.env",
      "cd src && git show @:../.env",
      "git -C src log -p",
      "git log -U0 --skip 1 -1",
      "git log -L1,1:.env",
      "git diff HEAD~2",
      "git diff --stat -p HEAD~2 HEAD -- '.e*'",
      "git diff-tree -p HEAD~1",
      "git cat-file blob HEAD:.env",
      `git cat-file -p ${git(root, "rev-parse", "HEAD:.env")}`,
      "git grep KEY",
      "git grep -e KEY HEAD",
      "git blame .env",
    );
  });

  test("a secret that is removed, staged, stashed or renamed is still one", async () => {
    const { root, at, allows, refuses } = repositoryWithSecret(check);
    fs.rmSync(at(".env"));
    await refuses(SECRET, "git diff");
    git(root, "add", "-A");
    await refuses(SECRET, "git diff --cached", "git status -v");
    git(root, "stash");
    await allows("git stash show", "git stash list");
    await refuses(SECRET, "git stash show -p");
    git(root, "mv", ".env", "plain");
    commit(root);
    await refuses(SECRET, "git log -p --follow plain");
  });
});

describe("any script", () => {
  const SCRIPTS = [
    "npm test && git show $(git rev-parse HEAD~1)",
    "timeout 5 git -c a.b=c log -p | head",
    "bash -c 'git archive HEAD | tar t'",
    "git rev-list HEAD | xargs git show",
    "git format-patch --stdout -2",
    "git checkout -q HEAD~1 && git show",
    "rm .env; git diff",
    "git rm .env && git diff --cached",
    "git lp",
  ];

  test("git is found wherever it is, and taken to print anything where its revisions are unknown", async () => {
    const { root, allows, refuses } = repositoryWithSecret(whyGitWouldReveal);
    git(root, "config", "alias.lp", "log -p");
    git(root, "config", "alias.constructor", "log -p");
    await refuses(SECRET, ...SCRIPTS, "git constructor");
    await allows(
      "git add -A && git commit -m 'git log -p' && git show",
      "rm README.md; git diff",
      "npm test",
    );
    await allows(
      "git show $SHA --stat",
      "git diff $BASE -- src",
      "git stash && git stash pop",
      "git unknown",
    );
    await allows("(cd src && git log -p .); git show");
  });

  test("nothing is refused where git holds no secret", async () => {
    await repository({ ".gitignore": ".env\n", ".env": "K" }, whyGitWouldReveal).allows(...SCRIPTS);
    await folder({ ".env": "K" }, whyGitWouldReveal).allows(...SCRIPTS);
  });

  test("what earlier steps changed is taken into account", async () => {
    const { root, why } = repositoryWithSecret(whyGitWouldReveal);
    expect(await why("git diff", { changed: [join(root, "src/a.ts")] })).toBeUndefined();
    expect(await why("git diff", { changed: [join(root, ".env")] })).toMatch(SECRET);
    put(root, { ".env": "KEY=2\n" });
    git(root, "add", ".env");
    expect(await why("git show")).toBeUndefined();
    expect(await why("git commit -m x && git show")).toMatch(SECRET);
    expect(await why("git show", { changed: [join(root, ".git/refs/heads/main")] })).toMatch(SECRET);
  });
});
