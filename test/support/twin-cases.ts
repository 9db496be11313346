import type { TwinCase } from "./play.ts";

const MAKEFILE = String.raw`printf 'page.html: page.md\n\tcat page.md >page.html\n' >Makefile; echo draft >page.md`;
const UNTIL_DONE = "for n in $(seq 600); do [ -e ~/done ] && break; sleep 0.1; done";
const WATCHER = `for n in $(seq 1200); do
  [ -e conf.txt ] || break; cmp -s conf.txt bundle.txt || cp conf.txt bundle.txt; sleep 0.1
done`;
export const inBackground = (script) => `( ${script} ) </dev/null >/dev/null 2>&1 &`;

export const TWIN_CASES: TwinCase[] = [
  {
    name: "a build made while the user reads is stale afterwards",
    setup: MAKEFILE,
    turn: ["echo final >page.md"],
    meanwhile: "sleep 0.1; make -s",
    served: true,
    check: "make -s; cat page.html",
    expected: "final",
  },
  {
    name: "what was written and then built needs no second build",
    setup: MAKEFILE,
    turn: [{ path: "page.md", content: "final\n" }, "make -s"],
    served: true,
    check: "make -q && echo fresh",
    expected: "fresh",
  },
  {
    name: "a server that has its log open goes on writing to it",
    setup: `exec 7>>server.log; echo up >&7; ${inBackground(`${UNTIL_DONE}; echo down >&7; touch ~/ended`)}`,
    turn: ["echo note >>server.log"],
    check: "touch ~/done; until [ -e ~/ended ]; do sleep 0.05; done; cat server.log",
    expected: "up\nnote\ndown",
  },
  {
    name: "both names of a hard-linked file show a write",
    setup: "ln conf.txt same.txt",
    turn: [{ path: "conf.txt", content: "value=2\n" }, "echo more=3 >>same.txt"],
    check: "cat conf.txt",
    expected: "value=2\nmore=3",
  },
  {
    name: "a lock that another program holds is seen",
    setup: `exec 8>job.lock; flock 8; ${inBackground(UNTIL_DONE)}`,
    turn: ["flock -n job.lock true || echo taken"],
    result: "taken",
    check: "touch ~/done",
    expected: "",
  },
  {
    name: "a merge can be given up in the next step",
    setup: `git switch -qc topic; echo a >a.txt; echo n >new.txt; git add -A; git commit -qm topic
      git switch -q main; echo b >a.txt; git commit -qam main`,
    turn: ["git merge topic", "git merge --abort"],
    check: "git status --short; cat a.txt",
    expected: "b",
  },
  {
    name: "the user's own folder is not taken for a cache",
    turn: ["mkdir ~/pytest-notes && echo kept >~/pytest-notes/n.txt"],
    check: "cat ~/pytest-notes/n.txt",
    expected: "kept",
  },
  {
    name: "a secret that the command itself unpacks waits for Tab",
    setup: "echo KEY=sesame-$((8*8)) >.env; tar cf backup.tar .env; rm .env",
    turn: ["tar xf backup.tar && cat .env"],
    secret: "sesame-64",
    served: true,
    result: "sesame-64",
  },
  {
    name: "a secret in the environment waits for Tab",
    env: { BILLING_API_KEY: "sesame-6464646464" },
    turn: ["env | sort"],
    secret: "sesame-6464646464",
    served: true,
    result: "sesame-6464646464",
  },
  {
    name: "a tool's state and a temporary file are kept",
    turn: [
      "mkdir -p ~/.local/state/tool; echo 1 >~/.local/state/tool/runs; mktemp >~/.local/state/tool/last",
    ],
    served: true,
    check: "cat ~/.local/state/tool/runs; rm $(cat ~/.local/state/tool/last)",
    expected: "1",
  },
  {
    name: "a wait gives a watcher its time",
    setup: `echo stale >bundle.txt; ${inBackground(WATCHER)}`,
    turn: [{ path: "conf.txt", content: "value=2\n" }, "sleep 2; cat bundle.txt"],
    result: "value=2",
  },
  {
    name: "a write inside a folder does not make it the newest",
    setup: `mkdir -p backups/{may,june}; touch backups/{may,june}/list
      touch -d 2019-05-01 backups/may; touch -d 2019-06-01 backups/june`,
    turn: ["echo more >>backups/may/list", "ls -t backups | head -n 1"],
    result: "june",
  },
  {
    name: "a folder's new time is kept",
    setup: "mkdir icons; touch -d 2019-05-01 icons",
    turn: ["touch icons"],
    check: "find icons -newermt 2020-01-01",
    expected: "icons",
  },
  {
    name: "a folder beside the project is copied in, and then removed",
    setup: "mkdir ../inbox; echo letter >../inbox/first.txt",
    turn: ["cp -R ../inbox mail", "rm -R ../inbox"],
    check: "cat mail/first.txt; ls -d ../inbox 2>&-",
    expected: "letter",
  },
  {
    name: "a repository beside the project is cloned",
    setup: "git clone -q . ../library",
    turn: ["git clone -q ../library vendor; echo status=$?"],
    result: "status=0",
    check: "cat vendor/a.txt",
    expected: "helo",
  },
  {
    name: "a file that is made from the project's path has the real one",
    setup: "echo 'pwd -P | md5sum' >name.sh",
    turn: ["sh name.sh >name.txt"],
    check: "sh name.sh | diff - name.txt && echo equal",
    expected: "equal",
  },
  {
    name: "what a script reads outside the project waits for Tab",
    setup: "mkdir ~/diary; echo sesame-$((8*8)) >~/diary/monday; echo 'cat ~/diary/monday' >today.sh",
    turn: ["sh today.sh"],
    secret: "sesame-64",
    result: "sesame-64",
  },
  {
    name: "a password in a URL waits for Tab",
    setup: "echo url=postgres://shop:sesame$((8*8))Qx7@db.invalid/shop >>conf.txt",
    turn: ["grep url conf.txt"],
    secret: "sesame64Qx7",
    result: "sesame64Qx7",
  },
  {
    name: "a secret in a stash waits for Tab",
    setup: "echo KEY=sesame-$((8*8)) >.env.local; git stash push -q --include-untracked",
    turn: ["git stash show --patch --include-untracked"],
    secret: "sesame-64",
    result: "sesame-64",
  },
];
