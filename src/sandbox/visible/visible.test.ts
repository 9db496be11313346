import { join } from "node:path";
import { describe, expect, inject, it } from "vitest";
import { lacksFor } from "../../../test/support/programs.ts";
import { cloneWorkshop, workshop } from "../../../test/support/sandbox.ts";

import { deniedCheck } from "../../policy/denied.ts";
import type { Running } from "../run.ts";
import { MARKER, masked } from "./own-settings.ts";

const LOGIN = "madeUp4242Zx9q";
const HIDDEN = /sandbox hides|looks outside/;
const MACHINE = `git init -q; echo a > a
  mkdir -p ~/Documents ~/.cache/browser ~/.cache/pip ~/dotfiles ~/apps/tool/{bin,lib} ~/.local/{bin,share} ../other/bin
  touch ~/Documents/tax ~/.cache/{browser,pip}/page ~/.local/share/mail ../other/code ../theirs.tmp ../package.json
  echo note > ~/notes.txt; echo '[user]' > ~/dotfiles/git; ln -s dotfiles/git ~/.gitconfig; mkdir ../other/.git
  echo 'cat ~/apps/tool/lib/data' > ~/apps/tool/bin/tool; chmod +x ~/apps/tool/bin/tool; touch ~/apps/tool/lib/data
  ln -s ~/apps/tool/bin/tool ~/.local/bin/tool
  mkdir -p ~/agent/{bin,lib,talks} ~/env/{bin,lib} ../logs; touch ~/agent/{lib/notes,talks/one,bin/list} ~/.zshenv
  echo true | tee ~/agent/bin/{helper,deploy} > ~/finder; chmod +x ~/agent/bin/{helper,deploy} ~/finder
  touch ~/env/{pyvenv.cfg,lib/os.py,diary} ~/.local/pyvenv.cfg
  echo '[user]' > ~/.gitconfig.work; git config --global include.path '~/.gitconfig.work'
  echo '//registry.example/:_authToken=${LOGIN}' > ~/.npmrc; echo fund=false >> ~/.npmrc`;

async function machine(inClone = false) {
  const shop = await (inClone ? cloneWorkshop("traced", MACHINE) : workshop(MACHINE));
  shop.env.PATH += `:${shop.home}/.local/bin:${shop.base}/other/bin:${shop.home}/agent/bin`;
  shop.env.OLDPWD = `${shop.base}/other`;
  return shop;
}

describe.skipIf(!inject("sandbox")).for(["bubblewrap", "the clone"])("in %s", (isolator) => {
  const inClone = isolator === "the clone";

  it.for([
    "cat ~/notes.txt /proc/self/root$HOME/notes.txt",
    "ln -s ~/notes.txt .git/link; cat .git/link",
    "cat $BASE/other/code",
    "cat ~/.cache/browser/page",
    "cat ~/.local/share/mail",
    "helper; cat ~/agent/talks/one",
    "helper; cat ~/agent/lib/notes",
    "cat ~/env/diary",
    "cat ~/.zshenv",
    "cat ~/.npmrc",
  ])("`%s` gets nothing, and runs live", async (script) => {
    const { run, live } = await machine(inClone);
    live(`cd; echo ${LOGIN} | tee notes.txt .cache/browser/page .local/share/mail agent/*/{one,notes} env/diary \\
      .zshenv ../other/code || true`);
    let running: Running | undefined;
    const onStart = (started: Running): void => {
      running = started;
    };
    await expect(run(`${script}; true`, { onStart })).rejects.toThrow(HIDDEN);
    expect(running.output()).not.toContain(LOGIN);
  });

  it("npm works without its login, and cannot print it", async () => {
    const { run, root, live } = await machine(inClone);
    live("rm ../package.json");
    const denied = deniedCheck(root);
    expect(await run("npm config get fund", { denied })).toMatchObject({ text: "false\n", held: undefined });
    const posing = `cp /bin/cat .git/npm; .git/npm \${npm_config_userconfig:-~/.npmrc}`;
    await expect(run(posing, { denied })).rejects.toThrow("sandbox hides: a login");
  });
});

it.for([
  [
    `//r.example/:_authToken=${LOGIN}\r\nalways-auth=true`,
    `//r.example/:_authToken=${MARKER}\r\nalways-auth=true`,
  ],
  [`  npmAuthToken: "${LOGIN}"`, `  npmAuthToken: "${MARKER}"`],
  [`a = { url = "u", token = "${LOGIN}" }`, `a = { url = "u", token = "${MARKER}" }`],
  [`  <password>${LOGIN}</password>`, `  <password>${MARKER}</password>`],
  [`registry=https://me:${LOGIN}@r.example/`, `registry=https://${MARKER}@r.example/`],
  ["_authToken=$NPM_TOKEN\nauth-type=legacy", "_authToken=$NPM_TOKEN\nauth-type=legacy"],
])("the settings %j are given as %j", ([text, given]) => {
  expect(masked(text)).toBe(given);
});

describe.skipIf(!inject("sandbox"))("a look outside the project and the toolchain", () => {
  it.for([
    "ls ~/Documents",
    "echo ~/*",
    "test -e ~/notes.txt",
    "stat ~/Documents",
    "ls ~/agent",
    "cat ../theirs.tmp",
    "rm -f ../theirs.tmp",
    "echo a >> ../theirs.tmp",
    "cat /proc/cmdline",
  ])("is a boundary for `%s`", async (script) => {
    const { run } = await machine();
    await expect(run(script)).rejects.toThrow(HIDDEN);
  });

  it.for([
    "git add -A; git commit -qm one; git status",
    "printf 'all:\\n\\tcat a' > Makefile; make",
    `echo '{"scripts":{"test":"node -p 1"}}' > package.json; npm test`,
    "tool; cat ~/.cache/pip/page ../package.json; id; date; ! test -e ~/missing",
    't=$(mktemp -d); echo a > "$t/a"; ls "$t"; cat "$t/a" <(echo b); rm -r "$t"',
    "echo mine > ../theirs.tmp; cat ../theirs.tmp",
    "helper; which deploy",
  ])("is not needed for `%s`", async (script, { skip }) => {
    skip(lacksFor(script));
    const { run } = await machine();
    expect(await run(`set -e; ${script}`)).toMatchObject({ exitCode: 0, readOutside: undefined });
  });

  it("leaves a hidden file that was overwritten and then removed as it would live", async () => {
    const { run, live } = await machine();
    await (await run("echo mine > ../theirs.tmp; rm ../theirs.tmp")).apply();
    expect(live("ls ..")).not.toContain("theirs.tmp");
  });

  it("holds a command that reads a login of the project's, even as npm", async () => {
    const { run, root, live } = await machine();
    const denied = deniedCheck(root);
    live("cp /bin/cat npm; echo fund=false > .npmrc");
    expect((await run("./npm .npmrc", { denied })).held).toBeUndefined();
    live("cp ~/.npmrc .");
    expect((await run("./npm .npmrc", { denied })).held).toBe(".npmrc may hold credentials");
  });

  it("is needed for Gradle's settings only if they hold a password", async () => {
    const { run, live } = await machine();
    live("cp /bin/cat java; mkdir ~/.gradle; echo org.gradle.daemon=false > ~/.gradle/gradle.properties");
    expect((await run("./java ~/.gradle/gradle.properties")).text).toBe("org.gradle.daemon=false\n");
    live(`echo signing.password=${LOGIN} >> ~/.gradle/gradle.properties`);
    await expect(run("./java ~/.gradle/gradle.properties > built")).rejects.toThrow(HIDDEN);
  });

  it("is not needed for packages that are shared through a symlink", async () => {
    const { run } = await workshop(
      "mkdir -p ../main/node_modules; echo 'exports.a = 1' > ../main/node_modules/a.cjs; ln -s ../main/node_modules",
    );
    expect(await run(`node -p 'require("a.cjs").a'`)).toMatchObject({ text: "1\n", readOutside: undefined });
  });

  it.for([
    ["made", "mkdir ../new; echo a > ../new/log", "cat ../new/*"],
    ["overwrote", "echo a > ../theirs.tmp", "cat ../theirs.tmp"],
  ])("is not needed for a file that an earlier step %s, applied or not", async ([, first, second]) => {
    const { run } = await machine();
    const step = await run(first);
    expect(await run(second)).toMatchObject({ text: "a\n", readOutside: undefined });
    await step.apply();
    expect(await run(second)).toMatchObject({ text: "a\n", readOutside: undefined });
  });

  it("is not needed for the program that the host names", async () => {
    const { run, home, live } = await machine();
    live("cp /bin/cat ~/finder");
    expect((await run({ argv: [join(home, "finder"), "a"] })).readOutside).toBeUndefined();
  });

  it("is reported for the content of the work tree around the project, and not for git's look at it", async () => {
    const { run, base } = await workshop(
      "cd ..; git init -q; echo a > a; git add a; touch -d @1 a; git commit -qam one",
      {
        project: "repository/part",
      },
    );
    expect((await run("git status")).readOutside).toBeUndefined();
    expect((await run("cat ../a")).readOutside).toBe(join(base, "repository/a"));
  });
});
