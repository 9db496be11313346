import { type Arg, known, literal } from "../arg.ts";
import { flagTable, has, type Parsed, pathValue, spell, valuesOf } from "../flags.ts";
import { refuse } from "../refuse.ts";
import { type Call, type Program, withFlags } from "./program.ts";

/** The operands that are left once the pattern is taken. */
function searched(parsed: Parsed, call: Call): Arg[] {
  for (const file of valuesOf(parsed, "-f", "--file")) call.reach({ kind: "content", path: pathValue(file) });
  if (has(parsed, "-e", "--regexp", "-f", "--file", "--files")) return parsed.operands;
  const [pattern, ...paths] = parsed.operands;
  if (pattern) known(pattern);
  return paths;
}

const grep = withFlags({
  flags: `-# -abcEFGhHiIlLnoPqrRsUvwxzZ -ABCefm= --after-context= --before-context= --binary-files= --color?
    --colour? --context? --count --dereference-recursive --exclude= --exclude-dir= --extended-regexp --file=
    --files-with-matches --files-without-match --fixed-strings --ignore-case --include= --invert-match
    --line-buffered --line-number --line-regexp --max-count= --no-filename --no-group-separator --no-messages
    --null --only-matching --perl-regexp --quiet --recursive --regexp= --text --with-filename --word-regexp`,
  harmless: true,
  operands(parsed, call) {
    // GNU gives a bare `--context` the next word and BSD does not, so they disagree on which is the pattern.
    if (parsed.flags.some(({ name, value }) => name === "--context" && !value))
      refuse("grep --context is unclear");
    const paths = searched(parsed, call);
    const followsLinks = has(parsed, "-R", "--dereference-recursive");
    if (!followsLinks && !has(parsed, "-r", "--recursive")) {
      for (const path of paths) call.reach({ kind: "content", path });
      return;
    }
    // The last filter that matches a name wins, and the first decides for a name that none matches.
    const filters = parsed.flags.filter(({ name }) => name === "--include" || name === "--exclude");
    const include = filters[0]?.name === "--include" ? valuesOf(parsed, "--include") : [];
    const exclude = has(parsed, "--include") ? [] : valuesOf(parsed, "--exclude");
    const excludeFolders = valuesOf(parsed, "--exclude-dir");
    for (const path of paths.length > 0 ? paths : [literal(".")]) {
      call.reach({ kind: "tree", path, followsLinks, include, exclude, excludeFolders });
    }
  },
  allows: ["grep -rn --include=*.ts -A3 TODO .", "grep -e -o -- *", "egrep 'a|b' a"],
  refuses: ["grep -r KEY /proc", "grep -r a /", "grep $PATTERN a", "grep -f /dev/zero a"],
});

/** The flags that decide which files ripgrep opens. */
const RIPGREP_SELECTION = `-.Lu -dgtT= --follow --glob= --glob-case-insensitive --hidden --iglob= --max-depth=
  --max-filesize= --no-config --no-hidden --no-ignore --no-ignore-dot --no-ignore-global --no-ignore-parent
  --no-ignore-vcs --no-require-git --type= --type-add= --type-not= --unrestricted`;
const selection = flagTable(RIPGREP_SELECTION);

const rg = withFlags({
  flags: `${RIPGREP_SELECTION} -0abcFHiIlnNopPqsSUvwx -ABCefjmMr= --after-context= --before-context=
    --case-sensitive --color= --column --context= --count --count-matches --file= --files --files-with-matches
    --files-without-match --fixed-strings --heading --ignore-case --invert-match --json --line-number
    --line-regexp --max-columns= --max-columns-preview --max-count= --multiline --multiline-dotall --no-filename
    --no-heading --no-line-number --no-messages --null --only-matching --passthru --pcre2 --pretty --quiet
    --regexp= --replace= --smart-case --sort= --sortr= --stats --text --trim --vimgrep --with-filename
    --word-regexp`,
  operands(parsed, call) {
    const paths = searched(parsed, call);
    if (has(parsed, "--files") && !has(parsed, "-L", "--follow")) {
      for (const path of paths) call.reach({ kind: "name", path });
    } else if (paths.length > 0 || !call.piped || has(parsed, "--files")) {
      call.reach({
        kind: "ripgrep",
        paths: paths.length > 0 ? paths : [literal(".")],
        flags: spell(parsed.flags.filter(({ name }) => selection.has(name))),
      });
    }
  },
  allows: ["rg -n -g '!*.md' -tts 'a|b' src", "rg --files"],
  refuses: ["rg --pre=x a", "rg -z a", "rg --hostname-bin x a", "rg a *"],
});

export const SEARCH_PROGRAMS: Readonly<Record<string, Program>> = { grep, egrep: grep, fgrep: grep, rg };
