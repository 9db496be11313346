import { parseGitCall } from "../git/call.ts";
import { BUILTIN_PROGRAMS } from "./builtins.ts";
import { FIND_PROGRAMS } from "./find.ts";
import { LANGUAGE_PROGRAMS } from "./languages.ts";
import { LISTING_PROGRAMS } from "./listing.ts";
import type { Program } from "./program.ts";
import { SEARCH_PROGRAMS } from "./search.ts";
import { TEXT_PROGRAMS } from "./text.ts";

const git: Program = {
  check: ({ args, reach }) => void reach({ kind: "git", call: parseGitCall(args) }),
  allows: ["git -C src --no-pager log", "git -c color.ui=never status"],
  refuses: [
    "git -c alias.st=x st",
    "git --exec-path=. log",
    "git -p log",
    "git log --help",
    "git config edit",
    "git stash list -- --output=out",
    "git diff --src-prefix --no-index a b",
  ],
};

/** Every program that a read-only command may run. */
export const ALLOWLIST: ReadonlyMap<string, Program> = new Map(
  Object.entries({
    ...BUILTIN_PROGRAMS,
    ...TEXT_PROGRAMS,
    ...LISTING_PROGRAMS,
    ...SEARCH_PROGRAMS,
    ...FIND_PROGRAMS,
    ...LANGUAGE_PROGRAMS,
    git,
  }),
);
