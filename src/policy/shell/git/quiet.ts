/** The options that ask for a patch, or take text from a file, in full or shortened. */
const SHOWS_CONTENT = /^-[a-zA-Z]*[eFiptv]|^--(e|fi|i|pat|te|v)/;
const PLAIN_LOG = /^(-\d+|-n\d*|\d+|--oneline|--stat|--(format|pretty)=.*|HEAD\S*)$/s;

/** Whether git, started with these arguments, reads files and objects only to hash, store or count them. */
export function printsNoContent([subcommand = "", ...args]: readonly string[]): boolean {
  if (subcommand === "log") return args.every((arg) => PLAIN_LOG.test(arg));
  return (
    /^(add|commit|status|update-index)$/.test(subcommand) && !args.some((arg) => SHOWS_CONTENT.test(arg))
  );
}
