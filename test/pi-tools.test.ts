import { existsSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, inject, it, vi } from "vitest";
import { Boundary } from "../src/base/boundary.ts";
import { settledStatus } from "../src/cli/demo/stage.ts";
import { type Files, writeFiles } from "../src/cli/demo/tree.ts";
import { requirePlainGlob, UNSURE_GLOBS } from "../src/hosts/plain-globs.ts";
import { scriptTurns, startPi } from "./support/pi.ts";
import { type Call, twin } from "./support/pi-twin.ts";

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
const BAD_PATHS = ["missing", "missing/deeper", "README.md/inside", "dangling"];

const edit = (path: string, oldText: string, newText: string): Call => [
  "edit",
  { path, edits: [{ oldText, newText }] },
];
const grep = (args: object): Call => ["grep", { pattern: "needle", ...args }];
const find = (pattern: string, args = {}): Call => ["find", { pattern, ...args }];
const withFd = it.skipIf(!inject("fd"));

describe.for([
  { tier: "in the sandbox", sandbox: true },
  { tier: "without a sandbox", sandbox: false },
])("pi's tools run ahead $tier", ({ sandbox }) => {
  describe.skipIf(sandbox && !inject("sandbox"))("give what they give live", () => {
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
        "src",
      ];
      const [bom] = await twin({ sandbox, files }).expectSame(
        ...[...paths, "long.txt", "wide.txt", ...BAD_PATHS].map((path): Call => ["read", { path }]),
        ["read", { path: "long.txt", offset: 2990, limit: 5 }],
        ["read", { path: "crlf.txt", offset: 99 }],
      );
      expect(bom?.text).toBe("\ufeffneedle first\nsecond\n");
    });

    it("edit", async () => {
      const { root, expectSame } = twin({ sandbox, files: FILES });
      await expectSame(
        edit("bom.txt", "needle", "pin"),
        edit("crlf.txt", "one\nneedle", "1\n2\npin"),
        edit("crlf.txt", "pin", "nail"),
        edit("latin1.txt", "plain", "simple"),
        edit("link.ts", "needle(a)", "pin(a)"),
        edit("run.sh", "one", "two"),
        edit("src/a.ts", "needle", "twice"),
        edit("src/a.ts", "absent", "x"),
        ...["src", ...BAD_PATHS].map((path) => edit(path, "a", "b")),
        ["read", { path: "src/a.ts" }],
      );
      expect(readFileSync(join(root, "crlf.txt"), "utf8")).toBe("1\r\n2\r\nnail\r\nthree\r\n");
    });

    it("edit, but for a read-only file", async () => {
      const { ahead } = twin({ sandbox, files: { "kept.txt": { content: "one", mode: 0o444 } } });
      await expect(ahead(edit("kept.txt", "absent", "x"))).rejects.toBeInstanceOf(Boundary);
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
      ];
      const [made] = await twin({ sandbox, files: FILES }).expectSame(
        ...[...paths, ...BAD_PATHS].map((path): Call => ["write", { path, content: "\ufeffnew\r\n" }]),
        edit("new/deep/é.txt", "new", "newer"),
        ["read", { path: "new/deep/é.txt" }],
      );
      expect(made?.text).toBe("Successfully wrote to new/deep/é.txt");
    });

    it("ls", async () => {
      const [top] = await twin({ sandbox, files: FILES }).expectSame(
        ...[undefined, "src", "linked", "README.md", ...BAD_PATHS].map((path): Call => ["ls", { path }]),
        ["ls", { limit: 3 }],
        ["write", { path: "src/new/n.ts", content: "" }],
        ["ls", { path: "src" }],
        ["ls", { path: "src/new" }],
      );
      expect(top?.text.split("\n")).toEqual(expect.arrayContaining([".env", "linked/", "link.ts"]));
    });

    it("bash", async () => {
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

    it("bash with more output than it shows, whose temp file goes when the step is discarded", async () => {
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
        "~/Mon projet [é]/src",
      ];
      const files = ["crlf.txt", "bom.txt", "latin1.txt", "utf16.txt", "empty.txt", "logs/only.log"];
      const [all] = await twin({ sandbox, files: FILES }).expectSame(
        ...[undefined, ...paths, ...files, ...BAD_PATHS].map((path) => grep({ path })),
        grep({ pattern: "absent" }),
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
      const [, , , , , , , , , below] = await twin({ sandbox, files: FILES }).expectSame(
        ...globs.map((glob) => grep({ glob })),
        ...["src", "linked"].map((path) => grep({ path, glob: "lib/*.ts" })),
        grep({ glob: "app/(admin)/**" }),
        grep({ path: "crlf.txt", glob: "*.ts" }),
      );
      expect(below?.text).toBe("lib/B.ts:1: needle b");
    });

    it("grep at its limits", async () => {
      const files = {
        ...FILES,
        "many/wide.txt": numbered(300, (n) => `needle ${n} ${"😀".repeat(300)}`).join("\n"),
      };
      const [wide] = await twin({ sandbox, files }).expectSame(
        ...[undefined, 1000, 2].map((limit) => grep({ path: "many", limit })),
        ...[0, 2, 3.5, 4].flatMap((limit) =>
          [0, 1, 3, 9].map((context) => grep({ path: "src/a.ts", limit, context })),
        ),
      );
      expect(Object.keys(wide?.details ?? {}).sort()).toEqual([
        "linesTruncated",
        "matchLimitReached",
        "truncation",
      ]);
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
      const [all] = await twin({ sandbox, files: FILES }).expectSame(
        ...[...names, ...paths].map((pattern) => find(pattern)),
        ...["src", "linked", "build", ".git", "README.md", ...BAD_PATHS].map((path) => find("*", { path })),
        ...["src", "linked"].map((path) => find("lib/*.ts", { path })),
        find("*/*.tsx", { path: "app/(admin)" }),
      );
      expect(all?.text.split("\n")).toEqual(
        expect.arrayContaining(["logs/", ".git/notes.ts", "linked", "by-rgignore.ts"]),
      );
    });

    withFd("find at its limits", async () => {
      const files = Object.fromEntries(
        numbered(300, (n) => `${String(n).padStart(200, "x")}.txt`).map((name) => [name, ""]),
      );
      const { ahead, live } = twin({ sandbox, files, git: false });
      // Which of the files make the cut is up to fd's threads.
      const unnamed = (outcome: object) => JSON.parse(JSON.stringify(outcome).replace(/x+\d+\.txt/g, "NAME"));
      for (const limit of [undefined, 0, 2.5, 299, 300]) {
        const outcome = await ahead(find("*.txt", { limit }));
        expect(unnamed(outcome)).toEqual(unnamed(await live(find("*.txt", { limit }))));
        expect(outcome.text).toMatch(/limit reached.*\]$/);
      }
    });

    withFd.for([true, false])(
      "grep and find under the user's own ignore files (in a repository: %s)",
      async (git) => {
        const files = Object.fromEntries(
          Object.entries(FILES).filter(([name]) => git || !/^\.(git\/|env)/.test(name)),
        );
        const [, found] = await twin({ sandbox, git, files, home: HOME }).expectSame(
          grep({}),
          find("*"),
          ...["src", "nested"].flatMap((path) => [grep({ path }), find("*", { path })]),
        );
        expect(found?.text).not.toMatch(/\bc\.ts|\.git\/|build/);
      },
    );

    withFd("grep and find after edits", async () => {
      const results = await twin({ sandbox, files: FILES }).expectSame(
        edit("src/lib/B.ts", "needle", "pin"),
        ["write", { path: "fresh/deep/n.ts", content: "needle fresh\r\n" }],
        ["write", { path: ".gitignore", content: ".env\n.hidden\n" }],
        ...[undefined, "fresh", "fresh/deep/n.ts"].flatMap((path) => [grep({ path }), find("*", { path })]),
      );
      expect(results[3]?.text.split("\n")).toContain("fresh/deep/n.ts:1: needle fresh");
    });

    withFd("only while the files that they searched stay as they were", async () => {
      const { root, ahead, retire } = twin({ sandbox, files: FILES });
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
      const { ahead, expectSame } = twin({ sandbox, files });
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

    withFd("with programs from PATH, and not at all without them", async () => {
      const { root, bin, ahead, expectSame } = twin({ sandbox, files: FILES });
      const elsewhere = join(dirname(root), "programs");
      writeFiles(elsewhere, {
        fdfind: { symlink: inject("fd") },
        rg: { content: readFileSync(join(bin, "rg")), mode: 0o755 },
      });
      rmSync(bin, { recursive: true });
      vi.stubEnv("PATH", `${elsewhere}:${process.env.PATH}`);
      await expectSame(grep({ path: "src" }), find("*.ts"));
      vi.stubEnv("PATH", bin);
      await expect(ahead(grep({}))).rejects.toEqual(new Boundary("rg is not installed"));
      await expect(ahead(find("*"))).rejects.toEqual(new Boundary("fd is not installed"));
    });
  });
});

describe("what only the programs themselves can answer", () => {
  const files = { ...FILES, "cr.txt": "odd\r", "separator.txt": "odd\u2028one\n", "café.txt": "needle" };
  const calls = [
    grep({ pattern: "needle(" }),
    grep({ path: "binary.dat" }),
    ...["cr.txt", "separator.txt"].map((path) => grep({ pattern: "odd", path })),
    ...["{a", "caf?.txt", "src/**.ts"].flatMap((glob) => [grep({ glob }), find(glob)]),
    edit("README.md", "hay", "straw"),
    [
      "bash",
      { command: "mv README.md moved.md && rm -r src/lib && ln -s moved.md soft && cat soft" },
    ] as Call,
  ];

  withFd.skipIf(!inject("sandbox"))(
    "is the same in the sandbox, and later steps see a command's changes",
    async () => {
      const results = await twin({ sandbox: true, files }).expectSame(
        ...calls,
        ["ls", { path: "src" }],
        find("*"),
        grep({ pattern: "straw|needle b" }),
      );
      expect(results.at(-1)?.text).toBe("moved.md:2: straw");
    },
  );

  withFd("is a boundary without one", async () => {
    const { ahead } = twin({ sandbox: false, files });
    for (const call of calls) {
      if (call[0] === "edit") await ahead(call);
      else await expect(ahead(call), JSON.stringify(call)).rejects.toBeInstanceOf(Boundary);
    }
  });

  it("includes what an old fd lists", async () => {
    const { bin, ahead } = twin({ sandbox: false, files });
    rmSync(join(bin, "fd"), { force: true });
    writeFiles(bin, { fd: { content: "#!/bin/sh\necho fdfind 9.0.0\n", mode: 0o755 } });
    await expect(ahead(find("*"))).rejects.toThrow("fd is older than version 10");
  });

  it.for(UNSURE_GLOBS)("includes the glob $example", ({ example, because }) => {
    expect(() => requirePlainGlob(example)).toThrow(because);
  });
});

withFd.for([true, false])(
  "Tab replays a turn of grep and find in pi (sandbox: %s)",
  async (sandbox, { skip }) => {
    skip(sandbox && !inject("sandbox"), "no sandbox");
    const calls = [grep({}), find("*.ts")].map(([name, args]) => ({ name, args }));
    const pi = await startPi({
      files: { "src/a.ts": "hay\n" },
      git: true,
      agentFiles: { "bin/fd": { symlink: inject("fd") } },
      settings: { forerun: { sandbox } },
      args: ["--tools", "write,grep,find"],
      script: scriptTurns({
        hi: { steps: ["Hello."], next: "add the needle" },
        "add the needle": {
          steps: [
            { calls: [{ name: "write", args: { path: "src/b.ts", content: "needle\n" } }] },
            { calls },
            "It is there.",
          ],
        },
      }),
    });
    pi.submit("hi");
    await pi.waitForSuggestion("add the needle");
    await pi.terminal.waitUntil(() => settledStatus(pi.terminal));
    expect(pi.requestsFor("add the needle")).toHaveLength(3);
    // So that a search cannot pass by running again. The sandbox would see the programs go, as a conflict.
    const programs = ["rg", "fd"].map((name) => join(pi.agentDir, "bin", name));
    if (!sandbox) for (const program of programs) rmSync(program);
    pi.terminal.press("tab");
    await pi.terminal.waitUntil(() => pi.sessionMessages().at(-1)?.content[0]?.text === "It is there.");

    const results = pi
      .sessionMessages()
      .filter(({ role }) => role === "toolResult")
      .map(({ content }) => content[0].text);
    expect(results[1]).toBe("src/b.ts:1: needle");
    expect(results[2].split("\n").sort()).toEqual(["src/a.ts", "src/b.ts"]);
    expect(pi.requestsFor("add the needle").map(({ toolResults }) => toolResults)).toEqual([
      [],
      results.slice(0, 1),
      results,
    ]);
    expect(pi.read("src/b.ts")).toBe("needle\n");
  },
);
