// Shows before each run that the comparison can fail: it must notice each fault planted in a small build.
import { type Difference, differences, filesOf } from "./compare.ts";
import type { Home } from "./home.ts";
import type { Project } from "./projects/project.ts";
import { live, play } from "./turn.ts";

const BUILD = "[ out -nt in ] || cp in out";
const CONTROL: Project = {
  title: "the control",
  needs: [],
  files: { in: "hello\n", ".gitignore": "out*\n" },
  edit: "echo again >> in && touch -d '1 minute ago' in && rm -f out",
  checks: [`${BUILD}; echo 3 passed in 0.$RANDOM s`],
  following: BUILD,
};

/** Each script runs at the end of the build's command. */
const FAULTS: [script: string, aspect: Difference["aspect"]][] = [
  ["exit 1", "exit codes"],
  ["echo 1 failed >&2", "output"],
  ["echo cut > out", "files"],
  ["chmod +x out", "files"],
  ["ln out ../link-$RANDOM", "files"],
  ["touch out.tmp", "files"],
  ["git tag -f stray >/dev/null", "git state"],
  ["touch -d 2001-01-01 out", "following run"],
];

export async function checkComparison(home: Home): Promise<void> {
  await home.install(CONTROL);
  const [twin] = await play(home, CONTROL, live);
  const noticed = async (drive: typeof live): Promise<string[]> => {
    const [other] = await play(home, CONTROL, drive);
    return twin && other ? differences(twin, other, CONTROL).map(({ aspect }) => aspect) : [];
  };

  const unprompted = await noticed(live);
  if (unprompted.length > 0) throw new Error(`two live runs differ in ${unprompted.join(", ")}`);
  for (const [script, aspect] of FAULTS) {
    const aspects = await noticed(async (home, commands) => {
      const turn = await live(home, commands.with(0, `${commands[0]}; ${script}`));
      return { ...turn, steps: turn.steps.map((step, at) => ({ ...step, command: commands[at] ?? "" })) };
    });
    if (!aspects.includes(aspect)) throw new Error(`\`${script}\` went unnoticed in ${aspect}`);
  }
  const early = await noticed(async (home, commands) => ({
    ...(await live(home, commands)),
    beforeAccept: filesOf(home.project),
  }));
  if (!early.includes("files before accepting")) throw new Error("a write before accepting went unnoticed");
}
