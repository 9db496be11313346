import { constants } from "node:os";
import { basename } from "node:path";
import { isInside } from "../../base/files/inside.ts";
import { type Process, programOf } from "../strace/processes.ts";
import { textOf } from "../text-of.ts";

const SHELLS = /^(ba|da|a|k|z)?sh$/;
/** A file that is gone may have been one too. */
const SHELL_SCRIPT = /^$|^#!.*[/ ](ba|da|a|k|z)?sh\b/;
const SHEBANG_BYTES = 256;
/** This says only that the reader, such as `head`, had read enough. */
const BROKEN_PIPE = 128 + constants.signals.SIGPIPE;

/** The first program that failed in a shell of the command or of the project, which may have gone on in silence. */
export function hiddenFailure(
  failures: readonly Process[],
  ownFolders: readonly string[],
): string | undefined {
  // An installed script, such as a version manager's shim, tries things that fail on every run.
  const isInstalled = (script: string): boolean =>
    script.startsWith("/") && !ownFolders.some((folder) => isInside(folder, script));
  const isScriptShell = ({ file, args }: NonNullable<Process["forkedBy"]>): boolean => {
    if (!SHELLS.test(basename(file)))
      return !isInstalled(file) && SHELL_SCRIPT.test(textOf(file, SHEBANG_BYTES));
    const script = args.findIndex((arg) => !arg.startsWith("-"));
    return /^-\w*c$/.test(args[script - 1] ?? "") || !isInstalled(args[script] ?? "");
  };
  const failed = failures.find(
    ({ exitCode, forkedBy }) => exitCode !== BROKEN_PIPE && forkedBy && isScriptShell(forkedBy),
  );
  return failed && programOf(failed);
}
