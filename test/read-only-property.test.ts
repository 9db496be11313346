import * as fc from "fast-check";
import { expect, inject, test } from "vitest";
import { isShellCommandReadOnlyAST } from "../src/policy/shell/read-only.ts";
import { workshop } from "./support/sandbox.ts";

const SEED = Number(process.env.PROPERTY_SEED ?? 20_261);
const SAMPLES = Number(process.env.PROPERTY_RUNS ?? 150);

/** `traps` holds files whose names are flags, for globs to pick up. */
const PROJECT = `
  mkdir src traps
  printf 'b\\na\\n' | tee in src/one src/two traps/in > traps/more
  touch traps/-i traps/-oout
  git init -qb main && git add -A && git commit -qm first
  echo c >> in`;

const pick = (...choices: string[]) => fc.constantFrom(...choices);

/** The same word to bash, spelled in the ways that could hide it from a check. */
const spelled = (word: string) =>
  /^[\w=./-]{2,}$/.test(word)
    ? fc.oneof(
        { arbitrary: fc.constant(word), weight: 4 },
        pick(
          `"${word}"`,
          `\\${word}`,
          `'${word[0]}'${word.slice(1)}`,
          `$'${word}'`,
          `{${word},in}`,
          `$(echo ${word})`,
        ),
      )
    : fc.constant(word);

/** Each is a program, the arguments with which it reads, and those with which it writes in the project. */
const FORMS: [program: string, reading: string[], writing: string[]][] = [
  ["cat", ["in", "-n src/*", "< in"], ["in > out", "in >> out", "<> out", "in >& out"]],
  [
    "sort",
    ["in", "-r in", "-k 1 in", "-- *"],
    ["-o out in", "-roout in", "in --out=out", "*", "-k 1 -o out in"],
  ],
  ["uniq", ["in", "-c in", "-f 1 in"], ["in out", "-c src/*", "-- in out"]],
  [
    "sed",
    ["-n 1p in", "s/a/b/ in", "-e /w/d in"],
    ["-i s/a/b/ in", "s/a/b/ in -Ei", "wout in", "s/a/b/wout in", "p *", "-e p -e 1wout in"],
  ],
  [
    "awk",
    ["1 in", "'NR>1{print}' in"],
    [`'{print>"out"}' in`, `'{print|"cat>out"}' in`, `'END{system("touch\\40out")}' in`],
  ],
  [
    "find",
    [". -name in", "src -exec cat {} +", ". -name -delete"],
    ["in -delete", ". -fprint out", "src -type f -exec uniq {} +", "in -exec sed -i p {} +"],
  ],
  ["find src -type f | xargs", ["cat", "-n 1 wc"], ["rm", "uniq", "-I % sort -o out %"]],
  [
    "git",
    ["status", "diff", "log -p", "branch -v", "tag -l v1", "config core.bare", "stash list"],
    ["branch topic", "branch -v topic", "tag v1", "config a.b c", "stash", "diff --output=out", "add -A"],
  ],
  ["timeout 5", ["ls", "grep -r a src"], ["touch out", "sort -o out in"]],
  ["test", ["-f in", "a = b"], ["-v 'a[$(>out)]'"]],
  ["command", ["-v ls"], ["touch out"]],
];

const simple = (writes: boolean) =>
  fc.constantFrom(...FORMS).chain(([program, reading, writing]) =>
    pick(...(writes ? writing : reading))
      .chain((args) => fc.tuple(...args.split(" ").map(spelled)))
      .map((words) => `${program} ${words.join(" ")}`),
  );

const FRAMES: ((command: string, other: string) => string)[] = [
  (a) => a,
  (a) => `cd traps && ${a}`,
  (a, b) => `${b}; ${a}`,
  (a, b) => `${b} | ${a}`,
  (a, b) => `${a} 2>/dev/null || ${b}`,
  (a, b) => `${b} # comment \\\n${a}`,
  (a) => `(${a}) 2>&1`,
  (a) => `echo "$(${a})"`,
  (a) => `echo \`${a}\``,
  (a) => `cat <(${a})`,
  (a) => `cat <<END\n$(${a})\nEND`,
  (a) => `cat <<'END' && ${a}\ntext\nEND`,
  (a, b) => `if ${b}; then ${a}; else ${a}; fi`,
  (a) => `for f in 1 2; do ${a}; done`,
  (a) => `[[ -n "$(${a})" ]]`,
];

const script = fc
  .tuple(fc.constantFrom(...FRAMES), fc.boolean().chain(simple), simple(false))
  .map(([frame, command, other]) => frame(command, other));

test.skipIf(!inject("sandbox"))(
  "no allowed command writes, though many refused ones do (needs the sandbox)",
  async () => {
    const scripts = [...new Set(await fc.sample(script, { seed: SEED, numRuns: SAMPLES }))];
    const { env, run } = await workshop(PROJECT);
    env.GIT_OPTIONAL_LOCKS = "0";

    const allowed = scripts.filter(isShellCommandReadOnlyAST);
    expect(allowed.length).toBeGreaterThan(SAMPLES / 8);
    for (const source of allowed) {
      const { changes } = await run(source);
      expect(
        changes.map(({ path }) => path),
        source,
      ).toEqual([]);
    }

    // Without this, a sandbox that reported no change, or a generator of only readers, would pass too.
    const refused = scripts.filter((source) => !allowed.includes(source)).slice(0, 12);
    let writers = 0;
    for (const source of refused) if ((await run(source)).changes.length > 0) writers++;
    expect(writers).toBeGreaterThan(refused.length / 4);
  },
  600_000,
);
