/** One finished system call, as strace printed it. */
export interface Syscall {
  name: string;
  /** Quoted strings in order, each with the path of the descriptor just before it, if any. */
  strings: { text: string; base?: string }[];
  /** The path behind the first descriptor. */
  descriptor?: string;
  /** The arguments with strings and paths blanked, so that no file name can pass for a flag. */
  flags: string;
  /** NaN if the call never returned. */
  result: number;
  error?: string;
  /** The file behind a returned descriptor, as the kernel resolved it. */
  opened?: string;
  /** For the clone family: the new process, as the strace log numbers it. */
  child?: number;
}

export type LogLine = { pid: number } & (
  | { kind: "call"; call: Syscall }
  | { kind: "exit"; code: number }
  | { kind: "killed"; signal: string }
);

const UNFINISHED = / <(?:unfinished|pid changed to \d+) \.\.\.>$/;
const QUOTED_OR_PATH = /"([^"\\]*(?:\\.[^"\\]*)*)"|(?<=\d|AT_FDCWD)<([^<>]*)>/g;
const RESULT = /\) += (-?\d+|\?)(?: (E[A-Z0-9_]+)| \/\* (\d+) in strace|<>(\(deleted\))?)?/;
/** The C library's `fstat`, a quarter of some traces. Its file was seen when it was opened. */
const OWN_DESCRIPTOR = /^(?:newfstatat|statx)\(\d+<[^<>]*>, "", [^"]*AT_EMPTY_PATH[^"]*\) += 0$/;
const ESCAPES: Readonly<Record<string, string>> = { n: "\n", t: "\t", r: "\r", v: "\v", f: "\f" };

/**
 * Reads strace's lines in order, rejoining a call that other processes' lines have split in two. `begun`
 * holds the first halves, by process.
 */
export function logParser(begun = new Map<number, string>()): (line: string) => LogLine | undefined {
  return (line) => {
    const gap = line.indexOf(" ");
    const pid = Number(line.slice(0, gap));
    let text = line.slice(gap).trimStart();
    // Writes are not traced, but one that passes the limit on a file's size also raises this signal.
    if (text.startsWith("--- SIGXFSZ")) text = "write() = -1 EFBIG";
    // Nor is the setting of a timer.
    if (text.startsWith("--- SIGALRM")) text = "alarm() = 0";
    if (text.startsWith("---")) return undefined;
    if (text.startsWith("+++")) {
      const [, how, what = ""] = /(exited with|killed by|superseded by execve in pid) (\w+)/.exec(text) ?? [];
      if (how === "exited with") return { pid, kind: "exit", code: Number(what) };
      if (how === "killed by") return { pid, kind: "killed", signal: what };
      // A thread that calls execve takes over its leader's number.
      begun.set(pid, begun.get(Number(what)) ?? "");
      return { pid: Number(what), kind: "exit", code: 0 };
    }
    if (text.startsWith("<... ")) {
      text = (begun.get(pid) ?? "") + text.slice(text.indexOf(">") + 1);
      begun.delete(pid);
    }
    if (!endsCall(text)) {
      begun.set(pid, text.replace(UNFINISHED, ""));
      return undefined;
    }
    if (OWN_DESCRIPTOR.test(text)) return undefined;
    const call = parseCall(text);
    return call && { pid, kind: "call", call };
  };
}

/** The `open` calls that have not returned, from the parser's `begun` and the unfinished last line. */
export function blockedOpens(begun: ReadonlyMap<number, string>, lastLine: string): LogLine[] {
  const lines = [...[...begun].map(([pid, text]) => `${pid} ${text}`), lastLine];
  return lines.flatMap((line) => (/^\d+ +open/.test(line) && logParser()(`${line}) = ?`)) || []);
}

/** False for the first half of a call that strace had to split. */
export function endsCall(line: string): boolean {
  return !line.endsWith("...>");
}

function parseCall(text: string): Syscall | undefined {
  const strings: Syscall["strings"] = [];
  const paths: string[] = [];
  let base: string | undefined;
  const blanked = text.replace(
    QUOTED_OR_PATH,
    (all: string, quoted: string | undefined, path: string, at: number) => {
      if (quoted === undefined) {
        const named = unquote(path);
        paths.push(named);
        base = named.startsWith("/") ? named : undefined;
        return "<>";
      }
      const isCut = text.startsWith("...", at + all.length);
      strings.push({ text: unquote(quoted) + (isCut ? "…" : ""), base });
      base = undefined;
      return '""';
    },
  );
  const ending = RESULT.exec(blanked);
  if (!ending) return undefined;
  const [all, result, error, child] = ending;
  const open = blanked.indexOf("(");
  return {
    name: blanked.slice(0, open),
    strings,
    descriptor: paths[0],
    flags: blanked.slice(open + 1, ending.index),
    result: Number(result),
    error: result === "?" ? "UNFINISHED" : error,
    opened: all.endsWith("<>") ? paths.at(-1) : undefined,
    child: child === undefined ? undefined : Number(child),
  };
}

function unquote(text: string): string {
  if (!text.includes("\\")) return text;
  const bytes = text.replace(
    /\\(?:([0-7]{1,3})|x(..)|(.))/g,
    (_, octal?: string, hex?: string, letter = "") => {
      if (octal) return String.fromCharCode(Number.parseInt(octal, 8));
      return hex ? String.fromCharCode(Number.parseInt(hex, 16)) : (ESCAPES[letter] ?? letter);
    },
  );
  return Buffer.from(bytes, "latin1").toString();
}
