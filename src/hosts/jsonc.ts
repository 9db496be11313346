import {
  applyEdits,
  createScanner,
  type Edit,
  findNodeAtLocation,
  getNodeValue,
  modify,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
} from "jsonc-parser";

/** Reads an object from JSON that may have comments and trailing commas. A text with no value is an empty one. */
export function parseObject(text: string): Record<string, unknown> {
  const tree = treeOf(text);
  return tree ? getNodeValue(tree) : {};
}

/**
 * Sets the value at `path`, or removes it if it is undefined. jsonc-parser's own edits delete the comments around
 * a key that they remove, and move the last key's comment to one that they add.
 */
export function withValue(text: string, path: string[], value: unknown): string {
  const tree = treeOf(text);
  const existing = tree && findNodeAtLocation(tree, path);
  if (value === undefined) return existing?.parent ? applyEdits(text, removal(text, existing.parent)) : text;
  if (existing) return applyEdits(text, [{ ...existing, content: JSON.stringify(value) }]);

  const parentPath = path.slice(0, -1);
  const key = path.at(-1) ?? "";
  const parent = tree && findNodeAtLocation(tree, parentPath);
  if (!parent && parentPath.length > 0) return withValue(text, parentPath, { [key]: value });
  const step = /^[ \t]+/m.exec(text)?.[0] ?? "  ";
  if (parent?.type === "object" && parent.children?.length)
    return applyEdits(
      text,
      addition(text, parent, `${JSON.stringify(key)}: ${JSON.stringify(value, null, step)}`),
    );
  const formattingOptions = { insertSpaces: step[0] === " ", tabSize: step.length };
  return applyEdits(text, modify(text, path, value, { formattingOptions }));
}

function treeOf(text: string): Node | undefined {
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const lines = text.slice(0, errors[0].offset).split("\n");
    const words = printParseErrorCode(errors[0].error).replace(/\B[A-Z]/g, " $&");
    throw new Error(`${words.toLowerCase()} in line ${lines.length}`);
  }
  if (tree && tree.type !== "object") throw new Error("it must hold a JSON object");
  return tree;
}

function addition(text: string, object: Node, property: string): Edit[] {
  const last = object.children?.at(-1) as Node;
  const [, lineBreak = " "] = /(\r?\n[ \t]*)$/.exec(text.slice(0, last.offset)) ?? [];
  const hasComma = commaAfter(text, last).length > 0;
  const content = lineBreak + property.replaceAll("\n", lineBreak) + (hasComma ? "," : "");
  // A comment after the last property stays with it, and one that starts with `//` takes the rest of its line.
  const rest = text.slice(endOf(last), endOf(object) - 1).trimEnd();
  const start = lineBreak === " " && rest.includes("//") ? "\n" : "";
  return [
    { offset: endOf(last), length: rest.length, content: (hasComma ? "" : ",") + rest + start + content },
  ];
}

function removal(text: string, property: Node): Edit[] {
  const siblings = property.parent?.children ?? [];
  const previous = siblings[siblings.indexOf(property) - 1];
  const own = commaAfter(text, property);
  const comma = own.length === 0 && previous ? commaAfter(text, previous) : own;
  const isAlone = /^[ \t]*,?[ \t]*\r?\n/.test(text.slice(endOf(property)));
  const [before = ""] = (isAlone && /\r?\n[ \t]*$/.exec(text.slice(0, property.offset))) || [];
  return [
    ...comma,
    { offset: property.offset - before.length, length: before.length + property.length, content: "" },
  ];
}

/** The edit that removes the comma after a property, if there is one. */
function commaAfter(text: string, property: Node): Edit[] {
  const scanner = createScanner(text, true);
  scanner.setPosition(endOf(property));
  scanner.scan();
  const offset = scanner.getTokenOffset();
  return text[offset] === "," ? [{ offset, length: 1, content: "" }] : [];
}

function endOf({ offset, length }: Node): number {
  return offset + length;
}
