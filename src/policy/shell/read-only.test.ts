// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these strings are bash
import { describe, expect, test } from "vitest";
import { SUBCOMMANDS } from "./git/subcommands.ts";
import { ALLOWLIST } from "./programs/allowlist.ts";
import { isShellCommandReadOnlyAST, whyNotReadOnly } from "./read-only.ts";

function expectVerdicts(allowed: readonly string[], refused: readonly string[]) {
  for (const command of allowed) expect.soft(whyNotReadOnly(command), command).toBeUndefined();
  for (const command of refused) {
    expect.soft(whyNotReadOnly(command) ?? "allowed", command).not.toMatch(/^allowed$|could not be checked/);
  }
}

describe("each row's examples hold", () => {
  test.each([...ALLOWLIST])("%s", (_, { allows, refuses }) => expectVerdicts(allows, refuses));
  test.each(Object.entries(SUBCOMMANDS))("git %s", (name, { allows, refuses }) =>
    expectVerdicts([`git ${name} ${allows}`], [`git ${name} ${refuses}`]),
  );
});

test("output may go only to /dev/null or another stream", () => {
  expectVerdicts(
    ["ls &>/dev/null", "ls 2>&1 >&2 2>&-", "wc -l < a", "cat <<< text", "{ ls; } 2>>/dev/null"],
    [
      "ls >&log",
      "ls 2>>log",
      "> log",
      "(ls) >log",
      "ls >/dev/null/../../log",
      "ls {fd}>/dev/null",
      "ls > >(cat)",
    ],
  );
});

test("devices, sockets and /proc are refused however they are spelled", () => {
  expectVerdicts(
    ["cat /dev/null dev/a src/proc/b", "cat /etc/hosts", "ls /dev"],
    [
      "cat </dev/udp/127.0.0.1/9",
      "cat < /dev/tc'p'/127.0.0.1/9",
      "cat //proc/./self/environ",
      "cat /tmp/../proc/self/environ",
      "cat ../../../proc/self/environ",
      "cat /pr?c/self/environ",
      "cd /proc && cat self/environ",
      "cd /proc && rg KEY",
      "cd /; cat dev/zero",
      "cat /DEV/zero",
      "find /proc -name environ -exec cat {} +",
    ],
  );
});

test("every command in a substitution or a here-document is checked", () => {
  expectVerdicts(
    ['echo `pwd` "$(ls | wc -l)"', "cat <<'END'\n$(rm a)\nEND", "cat <<END\n$(ls) \\$(rm a)\nEND"],
    [
      'echo "a $(echo "$(rm a)")"',
      "echo `echo \\`rm a\\``",
      "cat <<END\n`rm a`\nEND",
      "cat <<END\nEN\\\nD\nrm a\nEND",
      "cat <<END\nnever closed",
      "echo $\\\n(rm a)",
      "echo {a,$(rm a)}",
      "echo [$(rm a)]",
      "echo ${ cd /; }",
      "echo $[a]",
      "[[ 1 -eq 'a[$(rm a)]' ]]",
      "[[ -v 'a[$(rm a)]' ]]",
      "for f in $(rm a); do :; done",
      "echo $(ls; ;)",
    ],
  );
});

test("a flag is found however it is quoted, and a glob may not be able to become one", () => {
  expectVerdicts(
    ["sort ./*", "sort src/{a,b}.txt", "sort '*'", "git log HEAD@{1}", "sort \\\n a"],
    [
      "sort $'-o' b a",
      "sort $'\\x2do' b a",
      "sort -\\o b a",
      "sort ''* a",
      "sort [-]o b a",
      "sort -? b a",
      "sort -k * a",
      "sort {a,{-o,b}}",
      'sort {"-o",b} a',
      "sort -{n..p} b a",
      "sort @(-o) b a",
      "sort ~- a",
    ],
  );
});

test("a loop's variable is followed into its body", () => {
  expectVerdicts(
    ['for f in a b; do echo "== $f"; sed -n 1p $f; done', 'for f in src/*.ts; do sort "$f"; done'],
    [
      "for f in a -o; do sort $f b c; done",
      'for f in *; do sort "$f"; done',
      "for f in src/*; do sort $f; done",
      "for f in 'a -o b'; do sort $f; done",
      "for PATH in .; do ls; done",
      "for f in a; do for f in -o; do :; done; sort $f b c; done",
      "for f in a b; do cd ..; done",
    ],
  );
});

test("the environment stays private and unchanged", () => {
  expectVerdicts(
    ["LC_ALL=C sort a", "GIT_PAGER=cat git log", "ls; echo $? $HOME"],
    [
      "env",
      "printenv",
      "export",
      "declare -p",
      "ps eww",
      'echo "${TOKEN}"',
      "echo ${!A*}",
      "cat <<E\n$KEY\nE",
      "A=1",
      "PAGER=./x git log",
    ],
  );
});

test("what may never end is refused", () => {
  expectVerdicts(
    [],
    ["yes", "sleep 1000", "while true; do :; done", "for ((;;)); do :; done", "coproc cat", "ls &"],
  );
});

test("every branch is checked", () => {
  expectVerdicts(
    [
      "if [ -f a ]; then cat a; elif [[ -d b && ! -L b ]]; then ls b; else echo none; fi",
      "! time grep -q a b",
    ],
    [
      "if true; then :; else rm a; fi",
      "if false; then :; elif rm a; then :; fi",
      "false && (rm a)",
      "# only a comment",
    ],
  );
});

test("only the system's folders may be named before a program", () => {
  expectVerdicts(
    ["/usr/bin/grep a b", "\\ls"],
    ["bin/ls", "/tmp/ls", "/usr/bin/../../tmp/ls", "constructor", "l?"],
  );
});

test("huge and deeply nested commands are refused for that reason", () => {
  expect(whyNotReadOnly(`echo ${"a ".repeat(500_000)}`)).toMatch(/longer than/);
  expect(whyNotReadOnly(`echo ${"$(echo ".repeat(100)}${")".repeat(100)}`)).toMatch(/nested too deeply/);
  expect(whyNotReadOnly(`${"( ".repeat(2000)}ls${" )".repeat(2000)}`)).toMatch(/nested|parsed/);
  const loops = [..."abcdef"].map((name) => `for ${name} in 1 2 3 4 5 6 7 8 9; do `).join("");
  expect(whyNotReadOnly(`${loops}ls${"; done".repeat(6)}`)).toMatch(/too many parts/);
  expect(whyNotReadOnly(`cat ${"{a,b}".repeat(40)}`)).toMatch(/not known until/);
});

test("a reason names the culprit, on one short line with no terminal escape", () => {
  expect(whyNotReadOnly("ls && sed -ni p a")).toBe("sed -i is not known to be read-only");
  expect(whyNotReadOnly("ls > out.txt")).toBe("the command writes to out.txt");
  expect(whyNotReadOnly(`'\x1b[2J\n${"x".repeat(500)}'`)).toMatch(/^[ -~…]{1,100}$/);
});

test("the public check gives a boolean", () => {
  expect([isShellCommandReadOnlyAST("ls"), isShellCommandReadOnlyAST("rm a")]).toEqual([true, false]);
});
