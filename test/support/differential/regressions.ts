import type { Edit, PlannedCall, Project } from "./cases.ts";
import type { Case } from "./kinds.ts";

const text = (content: string) => ({ content, executable: false });
const at = (point: number) => ({ point, delayMs: undefined });
const timed = (...edits: [point: number, edit: Edit][]) =>
  edits.map(([point, edit]) => ({ at: at(point), edit }));
const bash = (command: string) => ({ name: "bash", args: { command } });
const flip: Edit = { kind: "keep size and mtime", path: "a.txt" };
const linkTo = (link: Project["links"]["link"]): Project => ({
  files: { "a.txt": text("alpha\n"), "src/c.txt": text("beta\n"), "data.bin": text("\x00\x01alpha\n") },
  script: false,
  hardLink: false,
  tagged: false,
  links: { link, lib: undefined },
});

/** The model call passes points 0 and 1, so the first tool is entered at point 2. */
function turnOf(calls: PlannedCall[], more: Partial<Case> = {}): Case {
  return {
    git: false,
    sandbox: false,
    project: linkTo("a.txt"),
    atRest: false,
    approvalMode: "yolo",
    rounds: [{ calls }],
    callIds: true,
    way: "replay",
    siblings: "in turn",
    edits: undefined,
    lateEdit: undefined,
    halt: undefined,
    ending: "accept",
    endsAt: undefined,
    questions: undefined,
    typed: undefined,
    expires: false,
    theme: undefined,
    predicts: undefined,
    undo: undefined,
    ...more,
  };
}

const READ = { name: "read", args: { path: "a.txt" } };

/** Cases that only validation saves. Generating one of these kinds takes too many tries for a quick test. */
export const STALE: Record<string, Case> = {
  "a file that is read after a yes is edited while the question is open": turnOf(
    [{ name: "write", args: { path: "src/c.txt", content: "gamma" } }, READ],
    {
      questions: {
        about: "changes",
        foreseen: false,
        guessed: true,
        answers: [{ says: "yes", after: "the effect", edit: flip }],
      },
    },
  ),
  "a command's input is edited before other words ask for it": turnOf([bash("cat a.txt")], {
    sandbox: true,
    typed: "apply the change?",
    edits: timed([99, flip]),
  }),
};

/** Cases that once broke a promise, by what must hold. */
export const REGRESSIONS: Record<string, Case> = {
  "a merge is aborted in a later step": turnOf(
    ["git merge --allow-unrelated-histories side", "git merge --abort"].map(bash),
    { git: true, sandbox: true },
  ),
  "a checkout undoes the chmod of an earlier step": turnOf(
    ["chmod a-w a.txt", "git checkout -- a.txt"].map(bash),
    { git: true, sandbox: true },
  ),
  "a checkout undoes the chmod of its own command": turnOf([bash("chmod a-w a.txt; git checkout -- a.txt")], {
    git: true,
    sandbox: true,
  }),
  "a build made before the accept is out of date after it": turnOf([bash("echo new > a.txt")], {
    sandbox: true,
    edits: timed([99, { kind: "make" }]),
  }),
  "a tool that writes its copy after the abort does not bring the scratch folder back": turnOf(
    [{ name: "write_file", args: { path: "src/c.txt", content: "late" } }],
    { ending: "abort", endsAt: at(2) },
  ),
  "an unmodified tool that deletes a dangling link deletes it": turnOf(
    [{ name: "delete_file", args: { path: "link" } }],
    { project: linkTo("nowhere") },
  ),
  "an unmodified tool that saves over a link replaces the link": turnOf([
    { name: "save_file", args: { path: "link", content: "new" } },
  ]),
  "an unmodified tool that saves over a dangling link replaces the link": turnOf(
    [{ name: "save_file", args: { path: "link", content: "new" } }],
    { project: linkTo("nowhere") },
  ),
  "a grep tool aimed at one binary file numbers its lines as ripgrep does": turnOf([
    { name: "grep", args: { path: "data.bin", word: "alpha" } },
  ]),
  "an unmodified tool aimed under a file that the turn made fails as it does live": turnOf([
    { name: "write", args: { path: "new", content: "a file" } },
    { name: "read_file", args: { path: "new/g.txt" } },
  ]),
  "an unmodified tool aimed under a file that the turn deleted fails as it does live": turnOf([
    { name: "delete_file", args: { path: "a.txt" } },
    { name: "read_file", args: { path: "a.txt/g.txt" } },
  ]),
  "an edit that is undone while an unmodified tool reads is a conflict": turnOf(
    [{ name: "read_file", args: { path: "a.txt" } }],
    { edits: timed([2, flip], [3, flip]) },
  ),
  "a file that comes and goes while an unmodified tool lists is a conflict": turnOf(
    [{ name: "list_directory", args: { path: "src" } }],
    { edits: timed([2, { kind: "mkdir", path: "src/deep" }], [3, { kind: "delete", path: "src/deep" }]) },
  ),
  "a file that is away while an unmodified tool reads is a conflict": turnOf(
    [{ name: "read_file", args: { path: "src/c.txt" } }],
    {
      atRest: true,
      edits: timed(
        [2, { kind: "rename", path: "src", to: "new" }],
        [3, { kind: "rename", path: "new", to: "src" }],
      ),
    },
  ),
};
