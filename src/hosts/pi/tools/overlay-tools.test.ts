import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, inject, it, vi } from "vitest";
import { type Call, twin } from "../../../../test/support/pi-twin.ts";
import { Boundary } from "../../../base/boundary.ts";
import { type Files, writeFiles } from "../../../cli/demo/tree.ts";

const numbered = (count: number, line: (n: number) => string) =>
  Array.from({ length: count }, (_, n) => line(n));

const FILES: Files = {
  ".git/info/exclude": "excluded.ts\n",
  ".git/notes.ts": "needle in git\n",
  ".gitignore": "build/\n*.log\n.env\n",
  ".ignore": "by-ignore.ts\n",
  ".rgignore": "by-rgignore.ts\n",
  ".fdignore": "by-fdignore.ts\n",
  ".env": "needle=secret\n",
  ".hidden/h.ts": "needle hidden\n",
  "..dots/d.txt": "needle dots\n",
  "@types/t.txt": "needle typed\n",
  "Bob\u2019s notes.md": "needle curly\n",
  "Ann\u2019s/n.md": "needle within\n",
  "README.md": "Needle\nhay\n",
  "app/(admin)/[id]/é page.tsx": "needle é\n",
  "binary.dat": "needle\0needle\n",
  "bom.txt": "\ufeffneedle first\nsecond\n",
  "build/out.ts": "needle built\n",
  "by-fdignore.ts": "needle\n",
  "by-ignore.ts": "needle\n",
  "by-rgignore.ts": "needle\n",
  "crlf.txt": "one\r\nneedle\r\nthree\r\n",
  "empty.txt": "",
  "excluded.ts": "needle\n",
  "latin1.txt": Buffer.from("needle café\nplain\n", "latin1"),
  "logs/only.log": "needle\n",
  "nested/.git/HEAD": "ref: refs/heads/needle\n",
  "nested/kept.log": "needle nested\n",
  "run.sh": { content: "#!/bin/sh\necho one\n", mode: 0o755 },
  "src/a.ts": "1\nneedle(a)\n3\nneedle\nneedle\n6\n7\n8\n9\nneedle",
  "src/lib/B.ts": "needle b\n",
  "src/lib/src/c.ts": "needle c\n",
  "utf16.txt": Buffer.from("\ufeffneedle wide\n", "utf16le"),
  dangling: { symlink: "nowhere" },
  "link.ts": { symlink: "src/a.ts" },
  linked: { symlink: "src" },
};
const HOME: Files = {
  ".config/git/ignore": "*.md\n!README.md\nc.ts\n",
  ".config/fd/ignore": ".git/\n",
};
const BAD_PATHS = ["missing", "missing/deeper", "dangling"];

const edit = (path: string, oldText: string, newText: string): Call => [
  "edit",
  { path, edits: [{ oldText, newText }] },
];
const grep = (args: object): Call => ["grep", { pattern: "needle", ...args }];
const find = (pattern: string, args = {}): Call => ["find", { pattern, ...args }];
const withFd = it.skipIf(!inject("fd"));

describe("pi's file tools are predicted as they turn out live", () => {
  it("read", async () => {
    const files = {
      ...FILES,
      "long.txt": numbered(3000, String).join("\n"),
      "wide.txt": "x".repeat(60_000),
    };
    const paths = [
      "bom.txt",
      "crlf.txt",
      "latin1.txt",
      "empty.txt",
      "link.ts",
      "linked/lib/B.ts",
      "@run.sh",
      "@types/t.txt",
      "Bob's notes.md",
      "README.md/inside",
      "src",
    ];
    const [bom] = await twin({ files }).expectSame(
      ...[...paths, "long.txt", "wide.txt", ...BAD_PATHS].map((path): Call => ["read", { path }]),
      ["read", { path: "long.txt", offset: 2990, limit: 5 }],
      ["read", { path: "crlf.txt", offset: 99 }],
    );
    expect(bom?.text).toBe("\ufeffneedle first\nsecond\n");
  });

  it("edit", async () => {
    const { root, expectSame } = twin({ files: FILES });
    await expectSame(
      edit("bom.txt", "needle", "pin"),
      edit("crlf.txt", "one\nneedle", "1\n2\npin"),
      edit("crlf.txt", "pin", "nail"),
      edit("latin1.txt", "plain", "simple"),
      edit("link.ts", "needle(a)", "pin(a)"),
      edit("run.sh", "one", "two"),
      edit("Bob's notes.md", "curly", "straight"),
      edit("@types/t.txt", "typed", "mended"),
      edit("src/a.ts", "needle", "twice"),
      edit("src/a.ts", "absent", "x"),
      ...["src", ...BAD_PATHS].map((path) => edit(path, "a", "b")),
      ["read", { path: "src/a.ts" }],
    );
    expect(readFileSync(join(root, "crlf.txt"), "utf8")).toBe("1\r\n2\r\nnail\r\nthree\r\n");
  });

  it("write", async () => {
    const paths = [
      "new/deep/é.txt",
      "new/deep/é.txt/x",
      "run.sh",
      "link.ts",
      "linked/n.ts",
      "src",
      "README.md/a/b",
      "@types/new.txt",
      "Bob's notes.md",
    ];
    const [made] = await twin({ files: FILES }).expectSame(
      ...[...paths, ...BAD_PATHS].map((path): Call => ["write", { path, content: "\ufeffnew\r\n" }]),
      edit("new/deep/é.txt", "new", "newer"),
      ["read", { path: "new/deep/é.txt" }],
    );
    expect(made?.text).toBe("Successfully wrote to new/deep/é.txt");
  });

  it("ls", async () => {
    const [top] = await twin({ files: FILES }).expectSame(
      ...[undefined, "src", "linked", "Ann's", "@types", "README.md", ...BAD_PATHS].map(
        (path): Call => ["ls", { path }],
      ),
      ["ls", { limit: 3 }],
      ["write", { path: "src/new/n.ts", content: "" }],
      ["ls", { path: "src" }],
      ["ls", { path: "src/new" }],
    );
    expect(top?.text.split("\n")).toEqual(expect.arrayContaining([".env", "linked/", "link.ts"]));
  });

  it("grep in folders and files", async () => {
    const paths = [
      "src",
      "linked",
      "link.ts",
      "build",
      ".git",
      "nested",
      "@src/lib/",
      "@types",
      "Ann's",
      "Bob's notes.md",
      "~/Mon projet [é]/src",
    ];
    const files = ["crlf.txt", "bom.txt", "latin1.txt", "utf16.txt", "empty.txt", "logs/only.log"];
    const [all] = await twin({ files: FILES }).expectSame(
      ...[undefined, ...paths, ...files, ...BAD_PATHS].map((path) => grep({ path })),
      grep({ pattern: "absent" }),
      grep({ pattern: "needle(" }),
      grep({ pattern: "--files" }),
      grep({ pattern: "^NEEDLE$", ignoreCase: true }),
      grep({ pattern: "needle(", literal: true }),
      grep({ pattern: "", path: "src/lib" }),
      ...[1, 2.5, -1, 1e30].map((context) => grep({ context })),
    );
    expect(all?.text.split("\n")).toContain(".git/notes.ts:1: needle in git");
    expect(all?.text).not.toContain("secret");
  });

  it("grep with a glob", async () => {
    const globs = [
      "*.ts",
      "!*.ts",
      "./src/*.ts",
      "!./src/**",
      "**/src/*.ts",
      "*.{md,log}",
      "[A-Z]*",
      "!lib/",
      "",
    ];
    const [, , , , , , , , , below] = await twin({ files: FILES }).expectSame(
      ...globs.map((glob) => grep({ glob })),
      ...["src", "linked"].map((path) => grep({ path, glob: "lib/*.ts" })),
      grep({ glob: "app/(admin)/**" }),
      grep({ path: "crlf.txt", glob: "*.ts" }),
    );
    expect(below?.text).toBe("lib/B.ts:1: needle b");
  });

  it("grep with long lines, and with just as many matches as its limit", async () => {
    const files = { ...FILES, "wide.txt": `needle ${"😀".repeat(300)}` };
    const [wide] = await twin({ files }).expectSame(
      grep({ path: "wide.txt" }),
      grep({ path: "src/a.ts", limit: 4, context: 1 }),
    );
    expect(wide?.text).toContain("lines truncated");
  });

  withFd("find by name and by path", async () => {
    const names = [
      "*",
      "",
      "*.ts",
      "b.ts",
      "B.ts",
      "A.ts",
      "*.{md,log}",
      "[a-c].ts",
      "li*",
      "é*",
      "!*",
      "absent",
    ];
    const paths = [
      "src/*.ts",
      "./src/**",
      "**/src/*.ts",
      "src/lib/b.*",
      "SRC/*",
      "src/",
      "*/(admin)/*",
      "/**/lib",
    ];
    const [all] = await twin({ files: FILES }).expectSame(
      ...[...names, ...paths].map((pattern) => find(pattern)),
      ...["src", "linked", "build", ".git", "Ann's"].map((path) => find("*", { path })),
      ...["src", "linked"].map((path) => find("lib/*.ts", { path })),
      find("*/*.tsx", { path: "app/(admin)" }),
    );
    expect(all?.text.split("\n")).toEqual(
      expect.arrayContaining(["logs/", ".git/notes.ts", "linked", "by-rgignore.ts"]),
    );
  });

  withFd.for([true, false])(
    "grep and find under the user's own ignore files (in a repository: %s)",
    async (git) => {
      const files = Object.fromEntries(
        Object.entries(FILES).filter(([name]) => git || !/^\.(git\/|env)/.test(name)),
      );
      const [, found] = await twin({ git, files, home: HOME }).expectSame(
        grep({}),
        find("*"),
        ...["src", "nested"].flatMap((path) => [grep({ path }), find("*", { path })]),
      );
      expect(found?.text).not.toMatch(/\bc\.ts|\.git\/|build/);
    },
  );

  withFd("grep and find after edits", async () => {
    const results = await twin({ files: FILES }).expectSame(
      edit("src/lib/B.ts", "needle", "pin"),
      ["write", { path: "fresh/deep/n.ts", content: "needle fresh\r\n" }],
      ["write", { path: ".gitignore", content: ".env\n.hidden\n" }],
      ...[undefined, "fresh"].flatMap((path) => [grep({ path }), find("*", { path })]),
      grep({ path: "fresh/deep/n.ts" }),
    );
    expect(results[3]?.text.split("\n")).toContain("fresh/deep/n.ts:1: needle fresh");
  });

  withFd("only while the files that they searched stay as they were", async () => {
    const { root, ahead, retire } = twin({ files: FILES });
    const after = async (change: Files) => {
      for (const call of [grep({ path: "src" }), find("*.ts", { path: "src" })]) await ahead(call);
      writeFiles(root, change);
      return retire();
    };
    expect(await after({ "README.md": "needle" })).toEqual(["applied", "applied"]);
    expect(await after({ "src/lib/B.ts": "hay" })).toEqual(["conflict", "applied"]);
    expect(await after({ "src/lib/new.ts": "needle" })).toEqual(["conflict", "conflict"]);
    expect(await after({ ".gitignore": "lib\n" })).toEqual(["conflict", "conflict"]);
  });

  withFd("but for a denied file's content and the outside of the project", async () => {
    const files = { ".env": "needle=secret", alias: { symlink: ".env" }, "src/a.ts": "needle" };
    const { ahead, expectSame } = twin({ files });
    const calls: Call[] = [
      grep({}),
      grep({ path: ".env" }),
      grep({ path: "alias" }),
      ["read", { path: "alias" }],
    ];
    for (const call of calls)
      await expect(ahead(call)).rejects.toMatchObject({
        name: "Boundary",
        message: ".env may hold secrets",
      });
    for (const call of [grep({ path: ".." }), find("*", { path: "~" })])
      await expect(ahead(call)).rejects.toThrow("outside the project");
    const [named] = await expectSame(find(".env"), grep({ glob: "*.ts" }));
    expect(named?.text).toBe(".env");
  });

  it("but for what is left to chance or to fd's words, and for images", async () => {
    const wide = numbered(99, (n) => `needle ${n} ${"é".repeat(400)}`).join("\n");
    const { ahead } = twin({ files: { ...FILES, "wide.txt": wide, "a.gif": "GIF89a" } });
    const calls: Call[] = [
      grep({ path: "src", limit: 2 }),
      grep({ path: "wide.txt" }),
      find("*.ts", { limit: 2 }),
      find("*", { path: "missing" }),
      ["read", { path: "a.gif" }],
    ];
    for (const call of calls)
      await expect(ahead(call), JSON.stringify(call)).rejects.toBeInstanceOf(Boundary);
  });
});

withFd.skipIf(!inject("sandbox"))("predictions see what a command has changed", async () => {
  const results = await twin({ sandbox: true, files: FILES }).expectSame(
    edit("README.md", "hay", "straw"),
    ["bash", { command: "mv README.md moved.md && rm -r src/lib && ln -s moved.md soft && cat soft" }],
    ["ls", { path: "src" }],
    find("*"),
    grep({ pattern: "straw|needle b$" }),
  );
  expect(results.at(-1)?.text).toBe("moved.md:2: straw");
});

describe.for([true, false])("a command gives what it gives live (sandbox: %s)", (sandbox) => {
  it.skipIf(sandbox && !inject("sandbox"))("in its output and its errors", async () => {
    const commands = [
      "cat crlf.txt bom.txt latin1.txt link.ts",
      "cat missing",
      "cat src",
      "grep absent README.md",
      "true",
    ];
    const [, missing] = await twin({ sandbox, files: FILES }).expectSame(
      ...commands.map((command): Call => ["bash", { command }]),
    );
    expect(missing).toMatchObject({ isError: true, text: expect.stringContaining("exited with code 1") });
  });

  it.skipIf(sandbox && !inject("sandbox"))(
    "with more output than it shows, whose temp file goes when the step is discarded",
    async () => {
      const files = { "long.txt": numbered(3000, String).join("\n") };
      const { root, ahead, expectSame, discard } = twin({ sandbox, files });
      vi.stubEnv("TMPDIR", dirname(root));
      const results = await expectSame(
        ["bash", { command: "cat long.txt" }],
        ["bash", { command: "cat long.txt; false" }],
      );
      const kept = results.map(({ details }) => details?.fullOutputPath ?? "");
      expect(kept.map((file) => readFileSync(file, "utf8"))).toEqual([files["long.txt"], files["long.txt"]]);
      const { details } = await ahead(["bash", { command: "cat long.txt" }]);
      expect(existsSync(details.fullOutputPath)).toBe(true);
      discard();
      expect([...kept, details.fullOutputPath].filter(existsSync)).toEqual(kept);
    },
  );
});
