import { expect, test } from "vitest";
import { judgeCommand } from "../verdict.ts";
import { NETWORK_ENTRY } from "./network.ts";

const LISTED = [
  "gh pr view",
  "gh repo view",
  "gh issue",
  "gh api repos/*",
  "curl https://ci.test/api/*",
  "kubectl get pods *",
];
const kindOf = (script: string, more = {}) =>
  judgeCommand(script, { mode: "yolo", sandboxed: true, written: false, networkCommands: LISTED, ...more })
    .kind;

test.each([
  "gh pr view",
  "gh pr view 12 --json title,body -q .title 2>&1 | head -20",
  "cd app && gh pr view fix/typo -R owner/repo 2>/dev/null || echo none",
  "git status -s; gh pr view --comments",
  "for n in 1 2; do gh pr view $n; done",
  "gh api repos/o/r/pulls/1/comments --paginate | jq '.[].body'",
  "curl -sS 'https://ci.test/api/builds?last=1'",
  "kubectl get pods web-1",
])("runs ahead once it is listed, in any mode: %s", (script) => {
  expect([kindOf(script), kindOf(script, { mode: "default", sandboxed: false })]).toEqual([
    "network",
    "network",
  ]);
  expect(kindOf(script, { networkCommands: undefined })).toBe("boundary");
});

test.each([
  // Other programs
  "gh pr view; rm x",
  "gh pr view && gh pr merge",
  "gh pr view\ngh pr close 1",
  "gh pr view | sh",
  "gh pr view | tee out",
  "gh pr view &",
  "gh pr viewer",
  "./gh pr view",
  "gh issue close 1",
  "gh pr -q view merge",
  "gh() { rm x; }; gh pr view",
  // Output
  "gh pr view > out",
  "gh pr view --web",
  "gh pr view -b --web",
  "gh pr view -q env.GH_TOKEN",
  "curl -o out https://ci.test/api/a",
  "curl -sO https://ci.test/api/a",
  "kubectl get pods --watch",
  "kubectl get pods web-1 --kubeconfig other",
  // What would leave the machine
  "gh pr view $(cat a.txt)",
  "gh pr view `cat a.txt`",
  'gh pr view "$HOME"',
  "gh pr view ~",
  "gh pr view *",
  "gh pr view <(cat a.txt)",
  "gh pr view < a.txt",
  "{ gh pr view; } < a.txt",
  "gh pr view <<< text",
  "cat a.txt | gh pr view",
  "cat a.txt | (true; gh pr view)",
  "cat a.txt | xargs gh pr view",
  "find . -exec gh pr view {} +",
  "for f in *; do gh pr view $f; done",
  "kubectl get pods @a.txt",
  "curl -d @a.txt https://ci.test/api/a",
  "curl -T a.txt https://ci.test/api/a",
  "curl -K a.txt https://ci.test/api/a",
  "gh api repos/o/r/issues -F body=@a.txt",
  "gh api repos/o/r/issues --input a.txt",
  // Another method, host or path
  "gh api repos/o/r -X DELETE",
  "gh api repos/o/r/issues -f title=x",
  "gh api repos/../user",
  "gh api repos/o/r --hostname other.test",
  "GH_HOST=other.test gh pr view",
  "gh pr view https://other.test/o/r/pull/1",
  "gh pr view -R other.test/o/r",
  "gh repo view other.test/o/r",
  "curl https://ci.test/api/a https://other.test/",
  "curl https://ci.test/api/a other.test",
  "curl -L https://ci.test/api/a",
  "curl https://ci.test/api/%2E%2E/admin",
  "curl https://ci.test.other.test/api/a",
])("a listed command lets nothing else through: %s", (script) => {
  expect(kindOf(script)).not.toBe("network");
});

test("after a write it runs only if nothing in it reads the project, which it sees without that write", () => {
  expect(kindOf("gh pr view | head -3", { written: true })).toBe("network");
  expect(kindOf("cat a.txt; gh pr view", { written: true })).toBe("boundary");
});

test("a command that needs no listed program still runs in the sandbox", () => {
  expect([kindOf("ls"), kindOf("npm test")]).toEqual(["sandbox", "sandbox"]);
});

test("an entry is a program's name and plain words", () => {
  expect(LISTED.filter((entry) => !NETWORK_ENTRY.test(entry))).toEqual([]);
  const bad = [
    "",
    "*",
    "./status.sh",
    "gh pr view; ls",
    "curl https://ci.test*",
    'gh "pr view"',
    "gh pr view $X",
  ];
  expect(bad.filter((entry) => NETWORK_ENTRY.test(entry))).toEqual([]);
});
