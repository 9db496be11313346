/** Whether a permission rule's pattern fits. `*` crosses folders and words, and a final ` *` also fits nothing. */
export function fits(text: string, pattern: string): boolean {
  if (pattern === "*") return true;
  if (!/[*?\\]/.test(pattern)) return text === pattern;
  const source = pattern
    .replaceAll("\\", "/")
    .replace(/ \*$|[^\w/]/g, (token) => ({ " *": "( .*)?", "*": ".*", "?": "." })[token] ?? `\\${token}`);
  return new RegExp(`^${source}$`, "s").test(text.replaceAll("\\", "/"));
}
