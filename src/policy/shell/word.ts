import type { Word, WordPart } from "unbash";
import { type Arg, literal } from "./arg.ts";

/** The loop variables in force. */
export type Bindings = ReadonlyMap<string, Arg>;

const MAX_ALTERNATIVES = 64;
/** Stands for a quoted character, which the shell gives no meaning. */
const QUOTED = "_";
const PLAIN_BRACES = /^\{[\w./*+@-]*(,[\w./*+@-]*)+\}$/;
const PLAIN_ESCAPES = /^\$'([^\\]|\\[ntr\\'])*'$/;

/** `shape` is `text` with its quoted characters blanked out, so the shell acts on any special one left. */
interface Piece {
  text: string;
  shape: string;
}

/**
 * The arguments that a word becomes. Wildcards and braces are looked for here again, so that any which the
 * parser took for plain text cannot pass as a literal.
 */
export function expandWord(word: Word, bindings: Bindings): Arg[] {
  const unknown: Arg[] = [{ kind: "unknown", text: word.text }];
  const bound = bindings.get(/^"\$\{?(\w+)\}?"$/.exec(word.text)?.[1] ?? "");
  if (bound?.kind === "glob") return [{ ...bound, many: false }];

  let pieces: Piece[] = [{ text: "", shape: "" }];
  for (const part of word.parts ?? [{ ...word, type: "Literal" }]) {
    const tails = alternatives(part, bindings);
    if (!tails || pieces.length * tails.length > MAX_ALTERNATIVES) return unknown;
    pieces = pieces.flatMap((head) =>
      tails.map((tail) => ({ text: head.text + tail.text, shape: head.shape + tail.shape })),
    );
  }
  if (pieces.length > 1 && pieces.some(({ text }) => text === "")) return unknown;
  return pieces.some(({ shape }) => isStillActive(shape)) ? unknown : pieces.map(toArg);
}

/** The name in `$name` or `${name}`; undefined for any other part. */
export function variableName(part: WordPart): string | undefined {
  if (part.type !== "SimpleExpansion" && part.type !== "ParameterExpansion") return undefined;
  return /^\$\{?(\w+|\?)\}?$/.exec(part.text)?.[1];
}

function alternatives(part: WordPart, bindings: Bindings): Piece[] | undefined {
  switch (part.type) {
    case "Literal":
      return [unquoted(part.text)];
    case "Glob":
      return /["'$`]/.test(part.text) ? undefined : [unquoted(part.text)];
    case "SingleQuoted":
      return [quoted(part.value)];
    case "AnsiCQuoted":
      return PLAIN_ESCAPES.test(part.text) ? [quoted(part.value)] : undefined;
    case "DoubleQuoted": {
      const texts = part.parts.map((child) =>
        child.type === "Literal" ? child.value : boundText(child, bindings),
      );
      return texts.includes(undefined) ? undefined : [quoted(texts.join(""))];
    }
    case "BraceExpansion":
      return PLAIN_BRACES.test(part.text) ? part.text.slice(1, -1).split(",").map(unquoted) : undefined;
    default: {
      const text = boundText(part, bindings);
      return text !== undefined && /^[\w./:@+=-]+$/.test(text) ? [quoted(text)] : undefined;
    }
  }
}

function boundText(part: WordPart, bindings: Bindings): string | undefined {
  const value = bindings.get(variableName(part) ?? "");
  return value?.kind === "literal" && !value.home ? value.text : undefined;
}

function quoted(text: string): Piece {
  return { text, shape: QUOTED.repeat(text.length) };
}

function unquoted(source: string): Piece {
  const joined = source.replace(/\\(.)/gs, (pair, char) => (char === "\n" ? "" : pair));
  return { text: joined.replace(/\\(.)/gs, "$1"), shape: joined.replace(/\\./gs, QUOTED) };
}

function isStillActive(shape: string): boolean {
  const open = shape.indexOf("{");
  const braced = open < 0 ? "" : shape.slice(open, Math.max(open, shape.lastIndexOf("}")));
  return /,|\.\./.test(braced) || /^~[^/]|[`"'()]|\$[\w{[@*#?$!-]/.test(shape);
}

function toArg({ text, shape }: Piece): Arg {
  const home = shape.startsWith("~") ? { home: true } : {};
  const wild = shape.search(shape.includes("]") ? /[*?[]/ : /[*?]/);
  if (wild < 0) return { ...literal(text), ...home };
  return { kind: "glob", text, prefix: text.slice(0, wild), many: true, ...home };
}
