const DIFF = `-R --cached --staged --merge-base --diff-filter= --oneline
  -abpsuwWz -BCMU? -GS= --abbrev? --binary --check --color? --color-moved?
  --color-words? --compact-summary --diff-algorithm= --dirstat? --dst-prefix= --exit-code --find-copies?
  --find-renames? --full-index --function-context --histogram --ignore-all-space --ignore-blank-lines
  --ignore-cr-at-eol --ignore-space-at-eol --ignore-space-change --minimal --name-only --name-status --no-color
  --no-ext-diff --no-patch --no-prefix --no-renames --no-textconv --numstat --patch --patience --pickaxe-regex
  --quiet --raw --relative? --shortstat --src-prefix= --stat? --summary --text --unified? --word-diff?`;

const COMMITS = `-# -EFgi -n= --after= --all --all-match --ancestry-path --author= --before=
  --branches? --cherry --cherry-pick --committer= --date-order --extended-regexp --first-parent --follow
  --full-history --grep= --invert-grep --left-only --max-count= --merges --no-merges --no-walk?
  --regexp-ignore-case --remotes? --right-only --simplify-by-decoration --since= --skip= --tags? --topo-order
  --until= --walk-reflogs
  --abbrev-commit --boundary --cherry-mark --children --date= --decorate?
  --format? --graph --left-right --no-abbrev --no-abbrev-commit --no-decorate --no-notes --oneline --parents
  --pretty? --relative-date --reverse --source`;

const LOG = `${DIFF} ${COMMITS} -cm -L= --cc`;
const REF_FILTERS =
  "--contains? --no-contains? --merged? --no-merged? --points-at= --sort= --format= --color?";

export interface Subcommand {
  /** In the notation of `flagTable`. */
  flags: string;
  /** The most that the subcommand reads. Each further level can run more of the programs in git's config. */
  looksAt: "refs" | "objects" | "index" | "files";
  /** If set, a call is read-only only with one of these flags, or with at most `bareOperands` operands. */
  readsWith?: string;
  bareOperands?: number;
  allows: string;
  refuses: string;
}

const LISTS = "-l --list --contains --no-contains --merged --no-merged --points-at";

/** The git subcommands that can be read-only. A test checks each one's example arguments. */
export const SUBCOMMANDS: Readonly<Record<string, Subcommand>> = {
  status: {
    flags: `-bsvz -u? --ahead-behind --branch --ignored? --long --no-renames --porcelain? --short --show-stash
      --untracked-files? --verbose`,
    looksAt: "files",
    allows: "-sb -uno",
    refuses: "$X",
  },
  diff: { flags: DIFF, looksAt: "files", allows: "--stat HEAD~1 -- '*.ts' *", refuses: "--outp=out" },
  "diff-index": { flags: DIFF, looksAt: "files", allows: "--quiet HEAD", refuses: "--textconv HEAD" },
  "diff-tree": {
    flags: `${DIFF} -r --no-commit-id --root`,
    looksAt: "objects",
    allows: "--no-commit-id --name-only -r HEAD",
    refuses: "--stdin",
  },
  log: { flags: LOG, looksAt: "objects", allows: "--format='%h %s' -5 a..b", refuses: "--format='%G?'" },
  show: { flags: LOG, looksAt: "objects", allows: "HEAD:src/a.ts", refuses: "--show-signature" },
  reflog: { flags: COMMITS, looksAt: "objects", readsWith: "", allows: "-10", refuses: "delete HEAD@{1}" },
  "reflog show": { flags: COMMITS, looksAt: "objects", allows: "main", refuses: "--output=out" },
  "stash list": { flags: "-# --date= --oneline", looksAt: "objects", allows: "", refuses: "--output=out" },
  "stash show": { flags: DIFF, looksAt: "index", allows: "-p stash@{0}", refuses: "--ext-diff" },
  shortlog: { flags: `${COMMITS} -ens`, looksAt: "objects", allows: "-sn HEAD", refuses: "--output=out" },
  "rev-list": { flags: `${COMMITS} --count`, looksAt: "objects", allows: "--count a..b", refuses: "--stdin" },
  "merge-base": {
    flags: "-a --all --fork-point --is-ancestor",
    looksAt: "objects",
    allows: "main HEAD",
    refuses: "$(cat a)",
  },
  cherry: { flags: "-v", looksAt: "index", allows: "-v main", refuses: "--help" },
  "rev-parse": {
    flags: `-q --abbrev-ref? --absolute-git-dir --git-common-dir --git-dir --git-path= --is-bare-repository
      --is-inside-work-tree --is-shallow-repository --quiet --short? --show-cdup --show-prefix --show-toplevel
      --symbolic-full-name --verify`,
    looksAt: "objects",
    allows: "--abbrev-ref HEAD",
    refuses: "--parseopt",
  },
  describe: {
    flags: "--abbrev? --all --always --contains --exact-match --first-parent --long --match= --tags",
    looksAt: "objects",
    allows: "--tags --abbrev=0",
    refuses: "--dirty",
  },
  "name-rev": {
    flags: "--all --always --exclude= --name-only --no-undefined --refs= --tags",
    looksAt: "objects",
    allows: "--name-only --tags HEAD",
    refuses: "--annotate-stdin",
  },
  "cat-file": { flags: "-epst", looksAt: "objects", allows: "-p HEAD", refuses: "--filters HEAD:a" },
  "ls-tree": {
    flags: "-dlrtz --abbrev? --full-name --full-tree --long --name-only",
    looksAt: "objects",
    allows: "-r --name-only HEAD",
    refuses: "*",
  },
  "ls-files": {
    flags: `-cdimostuvz --cached --deleted --directory --error-unmatch --exclude-standard --full-name --ignored
      --modified --others --stage --unmerged`,
    looksAt: "files",
    allows: "--others --exclude-standard",
    refuses: "--recurse-submodules",
  },
  "check-ignore": {
    flags: "-nqv --no-index --verbose",
    looksAt: "index",
    allows: "-v a",
    refuses: "--stdin",
  },
  grep: {
    flags: `-# -acEFhHiIlLnopPqvwWz -ABCe= --and --break --cached --color? --count --extended-regexp
      --files-with-matches --fixed-strings --full-name --heading --ignore-case --line-number --name-only
      --no-color --not --or --untracked --word-regexp`,
    looksAt: "index",
    allows: "-n TODO main -- src",
    refuses: "-Ovi a",
  },
  blame: {
    flags: "-eflnpstw -L= --date= --line-porcelain --porcelain --show-email",
    looksAt: "files",
    allows: "-L 1,9 a",
    refuses: "--contents b a",
  },
  branch: {
    flags: `${REF_FILTERS} -alrv --all --list --no-color --remotes --show-current --verbose`,
    looksAt: "refs",
    readsWith: LISTS,
    allows: "-a --contains HEAD",
    refuses: "-v topic",
  },
  tag: {
    flags: `${REF_FILTERS} -l -n? --list`,
    looksAt: "refs",
    readsWith: LISTS,
    allows: "-l 'v*' --sort=-v:refname",
    refuses: "--sort -l v1",
  },
  "for-each-ref": {
    flags: `${REF_FILTERS} --count=`,
    looksAt: "refs",
    allows: "--format='%(refname)' refs/heads",
    refuses: "--format='%(signature)'",
  },
  "show-ref": {
    flags: "-dqs --hash? --head --heads --quiet --tags --verify",
    looksAt: "refs",
    allows: "--heads",
    refuses: "--exclude-existing",
  },
  "symbolic-ref": {
    flags: "-q --quiet --short",
    looksAt: "refs",
    readsWith: "",
    bareOperands: 1,
    allows: "--short HEAD",
    refuses: "HEAD refs/heads/topic",
  },
  config: {
    flags: "-lz --bool --get --get-all --get-regexp --global --list --local --show-origin --show-scope",
    looksAt: "refs",
    readsWith: "-l --list --get --get-all --get-regexp",
    bareOperands: 1,
    allows: "user.name",
    refuses: "user.name x --get",
  },
  remote: { flags: "-v --verbose", looksAt: "refs", readsWith: "", allows: "-v", refuses: "-v update" },
  "remote get-url": { flags: "--all --push", looksAt: "refs", allows: "origin", refuses: "$X" },
  "count-objects": { flags: "-Hv", looksAt: "refs", readsWith: "", allows: "-vH", refuses: "$X" },
  "worktree list": { flags: "-v --porcelain", looksAt: "refs", allows: "", refuses: "--expire=now" },
  "--version": { flags: "", looksAt: "refs", readsWith: "", allows: "", refuses: "--build-options" },
};
