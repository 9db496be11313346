/** Leaves out r, w and e, which reach outside; b, t and D, which can loop; and a, i and c, whose text varies by sed. */
const PLAIN_COMMAND = /[pPdnNgGhHxz=l]|[qQ]\d*/y;
const LINE = /\d+(~\d+)?|\$|[+~]\d+/y;
const DELIMITER = /[/|#,:@!%_~=]/y;
const BRACKETS = /\[\^?\]?(\[:[a-z]+:\]|\[(?![:.=])|[^[\]\n])*\]/y;
const COMMAND_END = /[ \t]*(?=[;\n}]|$)/y;

/** Whether a sed script is made only of commands that edit and print the stream. */
export function isPrintingSedScript(script: string): boolean {
  let at = 0;
  const take = (pattern: RegExp): string | undefined => {
    // A copy, since a sticky pattern keeps its position.
    const sticky = new RegExp(pattern);
    sticky.lastIndex = at;
    const match = sticky.exec(script)?.[0];
    at += match?.length ?? 0;
    return match;
  };
  const takeUntil = (delimiter: string, isPattern: boolean): boolean => {
    while (at < script.length && script[at] !== "\n") {
      if (script[at] === delimiter) {
        at++;
        return true;
      }
      if (isPattern && script[at] === "[") {
        // Seds disagree on whether a delimiter in brackets ends the pattern.
        if (take(BRACKETS)?.includes(delimiter) !== false) return false;
      } else at += script[at] === "\\" ? 2 : 1;
    }
    return false;
  };
  const takeAddress = (): boolean => {
    if (!take(/\//y)) {
      take(LINE);
      return true;
    }
    return takeUntil("/", true) && take(/I?/y) !== undefined;
  };
  const takeCommand = (): boolean => {
    const letter = take(/[sy]/y);
    if (!letter) return take(PLAIN_COMMAND) !== undefined;
    const delimiter = take(DELIMITER);
    if (!delimiter || !takeUntil(delimiter, letter === "s") || !takeUntil(delimiter, false)) return false;
    return take(/[gpiImM\d]*/y) !== undefined;
  };

  for (take(/[\s;}]*/y); at < script.length; take(/[\s;}]*/y)) {
    if (!takeAddress() || (take(/ *, */y) && !takeAddress())) return false;
    take(/ *!? */y);
    if (take(/\{/y)) continue;
    if (!takeCommand() || take(COMMAND_END) === undefined) return false;
  }
  return true;
}
