import type { Access } from "./access.ts";
import { checkProgram } from "./folder/environment.ts";
import { foldersAfter } from "./folder/expand.ts";
import { checkFiles, checkRipgrep, checkRipgrepConfig } from "./folder/reads.ts";
import { type Place, Survey } from "./folder/survey.ts";
import { checkGit } from "./git/in-repository.ts";
import { checkReveals } from "./git/reveal.ts";
import { isSlowToParse } from "./parse-cost.ts";
import { reasonOf, refuse } from "./refuse.ts";
import { accessesOf } from "./script.ts";

export type { Place };

/**
 * Why a command must not run in the real folder with no sandbox, or undefined if it may. The runner must set
 * `GIT_OPTIONAL_LOCKS=0` and give it no terminal and no input. Rejects only when `signal` aborts.
 */
export function whyUnsafeInFolder(
  command: string,
  place: Place & { networkCommands?: readonly string[] },
): Promise<string | undefined> {
  return whyRefused(place, async () => {
    const accesses = accessesOf(command, place.networkCommands);
    await Survey.of(place, async (survey) => {
      for (const { access, route } of accesses) {
        await survey.pause();
        for (const cwd of foldersAfter(route, survey)) {
          survey.refuseOutside(cwd);
          await check(access, cwd, survey);
        }
      }
    });
  });
}

/**
 * Why git, somewhere in this script, could print a denied file's content from its object store, where a
 * sandbox sees no open of that file. Best effort: it does not see git run by another script. `changed`
 * lists the paths that earlier steps changed on the overlay, since only the real repository can be asked.
 */
export function whyGitWouldReveal(
  command: string,
  place: Place & { changed?: Iterable<string> },
): Promise<string | undefined> {
  return whyRefused(place, async () => {
    if (!command.includes("git")) return;
    if (isSlowToParse(command)) refuse("the command is too long to check what git prints");
    await Survey.of(place, (survey) => checkReveals(command, place.changed ?? [], survey));
  });
}

async function check(access: Access, cwd: string, survey: Survey): Promise<void> {
  switch (access.kind) {
    case "network":
    case "program":
      checkProgram(access.name, cwd, survey);
      return access.name === "rg" ? checkRipgrepConfig(cwd, survey) : undefined;
    case "git":
      return checkGit(access.call, cwd, survey);
    case "ripgrep":
      return checkRipgrep(access, cwd, survey);
    default:
      return checkFiles(access, cwd, survey);
  }
}

async function whyRefused({ signal }: Place, run: () => Promise<void>): Promise<string | undefined> {
  try {
    await run();
    return undefined;
  } catch (error) {
    signal?.throwIfAborted();
    return reasonOf(error);
  }
}
