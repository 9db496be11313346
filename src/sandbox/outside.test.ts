import { join } from "node:path";
import { describe, expect, inject, it } from "vitest";
import { lacksFor } from "../../test/support/programs.ts";
import { workshop } from "../../test/support/sandbox.ts";

const MACHINE = `git init -q; echo a > a
  mkdir -p ~/Documents ~/.cache/browser ~/.cache/pip ~/dotfiles ~/apps/tool/{bin,lib} ~/.local/{bin,share} ../other/bin
  touch ~/Documents/tax ~/.cache/{browser,pip}/page ~/.local/share/mail ../other/code ../theirs.tmp ../package.json
  echo note > ~/notes.txt; echo '[user]' > ~/dotfiles/git; ln -s dotfiles/git ~/.gitconfig; mkdir ../other/.git
  echo 'cat ~/apps/tool/lib/data' > ~/apps/tool/bin/tool; chmod +x ~/apps/tool/bin/tool; touch ~/apps/tool/lib/data
  ln -s ~/apps/tool/bin/tool ~/.local/bin/tool
  mkdir -p ~/agent/{bin,lib,talks} ~/env/{bin,lib} ../logs; touch ~/agent/{lib/notes,talks/one,bin/list} ~/.zshenv
  echo true | tee ~/agent/bin/{helper,deploy} > ~/finder; chmod +x ~/agent/bin/{helper,deploy} ~/finder
  touch ~/env/{pyvenv.cfg,lib/os.py,diary} ~/.local/pyvenv.cfg; echo '[user]' > ~/.gitconfig.work`;

async function machine(options = {}) {
  const shop = await workshop(MACHINE, options);
  shop.env.PATH += `:${shop.home}/.local/bin:${shop.base}/other/bin:${shop.home}/agent/bin`;
  shop.env.OLDPWD = `${shop.base}/other`;
  return shop;
}

describe.skipIf(!inject("sandbox"))("a read outside the project and the toolchain", () => {
  it.for([
    ["cat ~/notes.txt", "home/notes.txt"],
    ["ls ~/Documents", "home/Documents"],
    ["echo ~/*", "home"],
    ["test -e ~/notes.txt", "home/notes.txt"],
    ["test -e ~/notes.txt/x", "home/notes.txt/x"],
    ["cat ../other/code", "other/code"],
    ["cat ../theirs.tmp", "theirs.tmp"],
    ["cat ~/.cache/browser/page", "home/.cache/browser/page"],
    ["cat ~/.local/share/mail", "home/.local/share/mail"],
    ["ln -s ~/notes.txt ~/.cache/pip/link; cat ~/.cache/pip/link", "home/notes.txt"],
    ["cat /proc/self/root$HOME/notes.txt", "home/notes.txt"],
    ["helper; cat ~/agent/talks/one", "home/agent/talks/one"],
    ["helper; cat ~/agent/lib/notes", "home/agent/lib/notes"],
    ["ls ~/agent", "home/agent"],
    ["cat ~/agent/bin/list", "home/agent/bin/list"],
    ["cat ~/agent/bin/deploy", "home/agent/bin/deploy"],
    ["cat ~/env/diary", "home/env/diary"],
    ["cat ~/.zshenv", "home/.zshenv"],
    ["cat ~/.gitconfig.work", "home/.gitconfig.work"],
    ["stat ~/Documents", "home/Documents"],
    ["mv ../theirs.tmp mine; cat mine", "theirs.tmp"],
  ])("is reported for `%s`", async ([script, path]) => {
    const { run, base } = await machine();
    expect((await run(script)).readOutside).toBe(join(base, path));
  });

  it("is reported for a look through one of the kernel's links", async () => {
    const { run } = await machine();
    const path = "/proc/self/cwd/../theirs.tmp";
    expect((await run(`stat ${path}`)).readOutside).toBe(path);
  });

  it.for([
    "git add -A; git commit -qm one; git status",
    "printf 'all:\\n\\tcat a' > Makefile; make",
    `echo '{"scripts":{"test":"node -p 1"}}' > package.json; npm test`,
    "tool; cat ~/.cache/pip/page ../package.json; id; date; ! test -e ~/missing",
    't=$(mktemp -d); echo a > "$t/a"; ls "$t"; cat "$t/a" <(echo b); rm -r "$t"',
    "echo mine > ../theirs.tmp; cat ../theirs.tmp",
    "rm -f ../theirs.tmp; mkdir -p ../logs; echo mine > ../logs/new; cat ../logs/new",
    "helper; which deploy; cat $(realpath ~/env/lib/os.py)",
    "git config include.path ~/.gitconfig.work; git status",
  ])("is not reported for `%s`", async (script, { skip }) => {
    skip(lacksFor(script));
    const { run } = await machine();
    expect(await run(`set -e; ${script}`)).toMatchObject({ exitCode: 0, readOutside: undefined });
  });

  it("is not reported for packages that are shared through a symlink", async () => {
    const { run } = await workshop(
      "mkdir -p ../main/node_modules; echo 'exports.a = 1' > ../main/node_modules/a.cjs; ln -s ../main/node_modules",
    );
    expect(await run(`node -p 'require("a.cjs").a'`)).toMatchObject({ text: "1\n", readOutside: undefined });
  });

  it.for([
    ["made", "mkdir ../new; echo a > ../new/log", "cat ../new/*"],
    ["overwrote", "echo a > ../theirs.tmp", "cat ../theirs.tmp"],
  ])("is not reported for a file that an earlier step %s, applied or not", async ([, first, second]) => {
    const { run } = await machine();
    const step = await run(first);
    expect(await run(second)).toMatchObject({ text: "a\n", readOutside: undefined });
    await step.apply();
    expect(await run(second)).toMatchObject({ text: "a\n", readOutside: undefined });
  });

  it("is reported for a file that an earlier step only added to", async () => {
    const { run, base } = await machine();
    await run("echo a >> ../theirs.tmp");
    expect((await run("cat ../theirs.tmp")).readOutside).toBe(join(base, "theirs.tmp"));
  });

  it("is not reported for the program that the host names", async () => {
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
