import { basename, dirname, extname, join } from "node:path";
import { type Files, firstFiles } from "./files.ts";

interface Convention {
  extensions: readonly string[];
  /** How a test is named after its subject, `*`. A bare `*` counts only inside a test folder. */
  names: readonly string[];
  /** Folders that hold tests apart from their subjects. */
  folders: readonly string[];
  /** A subject and its test. */
  example: readonly [string, string];
}

const SCRIPT = { names: ["*.test", "*.spec", "*"], folders: ["__tests__", "tests", "test"] };

export const CONVENTIONS: readonly Convention[] = [
  { extensions: [".go"], names: ["*_test"], folders: [], example: ["a/b.go", "a/b_test.go"] },
  {
    extensions: [".py"],
    names: ["test_*", "*_test"],
    folders: ["tests", "test"],
    example: ["pkg/a/b.py", "tests/a/test_b.py"],
  },
  { ...SCRIPT, extensions: [".ts", ".tsx"], example: ["a/b.tsx", "a/__tests__/b.test.ts"] },
  { ...SCRIPT, extensions: [".js", ".jsx"], example: ["src/a/b.js", "tests/a/b.spec.js"] },
  { ...SCRIPT, extensions: [".mts", ".cts"], example: ["b.mts", "b.test.mts"] },
  { ...SCRIPT, extensions: [".mjs", ".cjs"], example: ["lib/b.mjs", "test/b.mjs"] },
  {
    extensions: [".rs"],
    names: ["*_test", "*_tests", "test_*", "*"],
    folders: ["tests"],
    example: ["src/b.rs", "tests/b.rs"],
  },
];

/** How far above a file its test folder may stand. */
const MAX_CLIMB = 4;
/** How many of a test folder's sibling folders are tried as the source folder. */
const MAX_SOURCE_FOLDERS = 12;

export async function testPairs(path: string, files: Files): Promise<string[]> {
  const extension = extname(path);
  const convention = CONVENTIONS.find(({ extensions }) => extensions.includes(extension));
  if (!convention) return [];
  const stem = basename(path, extension);
  const folder = dirname(path);
  const inTests = climb(folder).find(({ above }) => convention.folders.includes(basename(above)));
  const marked = convention.names.filter((name) => name !== "*");
  const subjects = marked.flatMap((name) => subjectOf(stem, name));

  const among = async (folders: string[], stems: string[]): Promise<string[]> => {
    const wanted = stems.flatMap((stem) => convention.extensions.map((extension) => stem + extension));
    const found: string[] = [];
    // One listing costs a slow mount less than asking for each name.
    for (const folder of new Set(folders)) {
      const names = new Set((await files.list(folder)).map(({ name }) => name));
      found.push(...wanted.filter((name) => names.has(name)).map((name) => join(folder, name)));
    }
    return firstFiles(
      files,
      found.filter((other) => other !== path),
    );
  };
  const named = (names: readonly string[]): string[] => names.map((name) => name.replace("*", () => stem));

  if (subjects.length > 0) return among([folder, ...(await sourceFolders(inTests, files))], subjects);
  return [
    ...(await among([folder], named(marked))),
    ...(await among(await testFolders(folder, convention, files), named(convention.names))),
    ...(convention.names.includes("*") ? await among(await sourceFolders(inTests, files), [stem]) : []),
  ];
}

function subjectOf(stem: string, name: string): string[] {
  const [prefix = "", suffix = ""] = name.split("*");
  const subject = stem.slice(prefix.length, stem.length - suffix.length);
  return subject && stem === prefix + subject + suffix ? [subject] : [];
}

interface Split {
  above: string;
  below: string[];
}

/** The folder and its nearest ancestors, each with the names that lead from it down to the folder. */
function climb(folder: string): Split[] {
  const splits: Split[] = [{ above: folder, below: [] }];
  for (const { above, below } of splits) {
    if (below.length === MAX_CLIMB || dirname(above) === above) break;
    splits.push({ above: dirname(above), below: [basename(above), ...below] });
  }
  return splits;
}

/** Tests of `src/a/` are in `src/a/tests/`, `tests/`, `tests/a/` or `tests/src/a/`. */
async function testFolders(folder: string, { folders }: Convention, files: Files): Promise<string[]> {
  if (folders.length === 0) return [];
  const found: string[] = [];
  for (const { above, below } of climb(folder)) {
    const entries = await files.list(above);
    for (const { name } of entries.filter(({ name }) => folders.includes(name))) {
      for (let skip = 0; skip <= below.length; skip++) found.push(join(above, name, ...below.slice(skip)));
    }
    // Whatever lies above a repository is another project's.
    if (entries.some(({ name }) => name === ".git")) break;
  }
  return found;
}

/** Subjects of `tests/a/` are in `a/`, `src/a/`, `pkg/a/` or `src/pkg/a/`, or there without the `a`. */
async function sourceFolders(inTests: Split | undefined, files: Files): Promise<string[]> {
  if (!inTests) return [];
  const home = dirname(inTests.above);
  const childrenOf = async (folder: string): Promise<string[]> =>
    (await files.list(folder))
      .filter(({ name, isFolder }) => isFolder && !name.startsWith(".") && name !== "node_modules")
      .map(({ name }) => join(folder, name))
      .filter((child) => child !== inTests.above)
      .sort()
      .slice(0, MAX_SOURCE_FOLDERS);
  const src = join(home, "src");
  const roots = [home, src, ...(await childrenOf(home)), ...(await childrenOf(src))];
  return roots.flatMap((root) => [join(root, ...inTests.below), root]);
}
