import type { TwinCase } from "./play.ts";

const MAKEFILE = String.raw`printf 'page.html: page.md\n\tcat page.md >page.html\n' >Makefile; echo draft >page.md`;
const UNTIL_DONE = "for n in $(seq 600); do [ -e ~/done ] && break; sleep 0.1; done";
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
];
