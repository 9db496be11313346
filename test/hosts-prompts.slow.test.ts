// What stands beside an approval prompt, and what a no keeps from the model, in each host that asks.
import { describe, inject, test } from "vitest";
import { CLAUDE, type Host, OPENCODE, PI, type PromptCase, playPrompt } from "./support/play.ts";
import { lacks, lacksFor } from "./support/programs.ts";

const ignoring = (name: string) => `echo '${name}' >.gitignore; git add -A; git commit -qm ignore`;
const SECRET = "sesame6464Qx7";

const CASES: PromptCase[] = [
  {
    name: "a failure before a pipe is not shown as a success",
    setup: "echo 'echo 3 checks failed; exit 1' >check.sh",
    call: "sh check.sh | head -n 5",
    shows: "3 checks failed",
    hides: "sh check.sh exits with 0",
  },
  {
    name: "the lines that a large file loses are counted",
    setup: "seq -f 'row %g of the price list' 20000 >prices.txt; git add -A; git commit -qm prices",
    call: "sed -i '6,$d' prices.txt",
    shows: "prices.txt \\(modified, \\+0 −19,?995\\)",
  },
  {
    name: "a line that is drawn over shows as it ends",
    setup: String.raw`echo 'printf "step 1 of 2\rstep 2 of 2\r\033[2Kgave up\n"' >steps.sh`,
    call: "sh steps.sh",
    shows: "│ gave up",
    hides: "step 1 of 2",
  },
  {
    name: "a file that is saved while the question is open is warned of",
    call: "git clean -f",
    meanwhile: "seq 30 >thoughts.txt",
    shows: "Warning: it destroys.*thoughts.txt",
    hides: "changes no",
  },
  {
    name: "an overwritten .env is warned of, and not shown",
    setup: `${ignoring(".env")}; echo API_KEY=${SECRET} >.env`,
    call: "echo API_KEY= >.env",
    shows: "Warning",
    hides: SECRET,
  },
  {
    name: "an ignored folder that is emptied is warned of",
    setup: `${ignoring("photos/")}; mkdir photos; seq 300 >photos/wedding.raw`,
    call: "rm -r photos; mkdir photos",
    shows: "Warning",
  },
  {
    name: "a commit that is nowhere else is warned of",
    setup: "git switch -qc idea; seq 60 >idea.txt; git add -A; git commit -qm idea; git switch -q main",
    call: "git branch -D idea",
    shows: "Warning",
  },
  {
    name: "a build that replaces its own output is not warned of",
    setup: `echo 'mkdir -p build; rev conf.txt >build/app.js' >pack.sh; ${ignoring("build/")}
      sh pack.sh; echo value=2 >conf.txt`,
    call: "sh pack.sh",
    shows: "If you say yes",
    hides: "Warning: it",
  },
  {
    name: "a refused look at a file never reaches the model",
    setup: `echo ${SECRET} >salaries.txt`,
    call: "head salaries.txt",
    secret: SECRET,
  },
  {
    name: "nor does the output of a script that has had no yes",
    setup: `echo 'echo ${SECRET}' >export.sh`,
    call: "sh export.sh",
    secret: SECRET,
  },
];

for (const host of [PI, OPENCODE]) {
  describe.skipIf(!inject("sandbox") || !host.present)(`in ${host.name}`, { timeout: 180_000 }, () => {
    test.for(CASES)("$name", (each, { skip }) => {
      skip(lacksFor(each));
      return playPrompt(host, each);
    });
  });
}

test.skipIf(lacks("unshare")).for([PI, CLAUDE, OPENCODE])(
  "in $name, a removal is warned of where no namespace can be made",
  { timeout: 180_000 },
  (host, { skip }) => {
    skip(!host.present, `there is no ${host.name}`);
    const confined: Host = { ...host, seat: (options) => host.seat({ ...options, inClone: true }) };
    return playPrompt(confined, {
      name: "a removal",
      sandbox: "clone",
      setup: "mkdir drafts; seq 30 >drafts/may.md",
      call: "rm -r drafts",
      shows: "Warning: it destroys the untracked folder drafts",
    });
  },
);
