/**
 * Files outside the project that tools keep for their own speed or records. A write to one is dropped
 * rather than a boundary, and a read is not checked again, since the tool's answer does not depend on it.
 * A removal is dropped only where the tool `prunes` as it goes; elsewhere someone asked for it.
 */
export const DROPPABLE: readonly { pattern: RegExp; reason: string; example: string; prunes?: true }[] = [
  {
    pattern: /\/\.npm\/(_logs(\/|$)|_update-notifier-last-checked$)/,
    reason: "npm logs every run",
    example: ".npm/_logs/debug-0.log",
    prunes: true,
  },
  {
    pattern: /\/(node-compile-cache|v8-compile-cache[^/]*|tsx-\d+|jest_\w+|jiti|node-jiti)(\/|$)/,
    reason: "compiled JavaScript, keyed by its source",
    example: "node-compile-cache/v22/0a1b",
    prunes: true,
  },
  {
    pattern: /\/__pycache__(\/|$)/,
    reason: "compiled Python, checked against its source",
    example: "lib/__pycache__/os.cpython-312.pyc",
  },
  {
    pattern: /\/pytest-of-[^/]+(\/|$)/,
    reason: "pytest keeps its last three runs' temporary folders",
    example: "pytest-of-me/pytest-0/test_a0/out.txt",
    prunes: true,
  },
  {
    pattern: /\/\.?cargo\/\.(package-cache(-mutate)?|global-cache(-journal)?)$/,
    reason: "cargo's locks and its record of last use",
    example: ".cargo/.package-cache",
  },
  {
    pattern: /\/\.cache\/(go-build|ccache|fontconfig)(\/|$)/,
    reason: "build results, keyed by their inputs",
    example: ".cache/go-build/00/0a1b-d",
  },
  {
    pattern: /\/\.cache\/(biome|golangci-lint|staticcheck|pylint)(\/|$)/,
    reason: "a linter's logs and results, keyed by their inputs",
    example: ".cache/biome/biome-logs/server.log",
  },
  {
    pattern: /\/go\/telemetry(\/|$)/,
    reason: "Go counts its own runs",
    example: ".config/go/telemetry/local/go.count",
    prunes: true,
  },
  {
    pattern: /\/hsperfdata_[^/]+(\/|$)/,
    reason: "the JVM's live counters",
    example: "hsperfdata_me/2",
    prunes: true,
  },
];

export function droppable(path: string): (typeof DROPPABLE)[number] | undefined {
  return DROPPABLE.find(({ pattern }) => pattern.test(path));
}

/** The C library asks these first, and reads the files in /etc when they do not answer. */
export const NAME_CACHES =
  /^(\/var)?\/run\/(nscd|systemd\/(userdb|resolve\/io\.systemd\.Resolve|machines?))(\/|$)/;
