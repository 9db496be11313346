import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { rgPath } from "@vscode/ripgrep";
import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { git, project, put } from "../../../../test/support/overlay-project.ts";

const FILES = {
  ".git/info/exclude": "excluded.ts",
  ".git/notes.ts": "needle",
  ".gitignore": "build/\n*.log\n",
  ".hidden.ts": "needle",
  "build/out.ts": "needle",
  "docs/guide.md": "hay",
  "empty/": "",
  "excluded.ts": "needle",
  "src/a.ts": "one\r\nneedle\r\nthree\r\n",
  "src/b.ts": "hay",
  "src/debug.log": "needle",
};

function ripgrepFinds(root: string, ...args: string[]) {
  const { stdout } = spawnSync(rgPath, ["--no-config", "--hidden", "--null", ...args, root], {
    cwd: root,
    encoding: "utf8",
  });
  return stdout.split("\0").filter(Boolean).sort();
}

describe("glob and grep", () => {
  it("see the overlay, hidden files and not ignored ones, in order of name", async () => {
    const { at, step } = project(FILES);
    const edit = step();
    await edit.view.write("src/b.ts", "needle too");
    await edit.view.write("src/0.ts", "hay");
    await edit.view.write("src/new.log", "needle");
    edit.recorder.change(at(".hidden.ts"), { kind: "absent" });
    const { view, apply } = step();
    expect(await view.glob("*.ts")).toEqual(["src/0.ts", "src/a.ts", "src/b.ts"].map(at));
    expect(await view.grep("NEEDLE", { ignoreCase: true, context: 1 })).toEqual([
      { path: at("src/a.ts"), line: 1, text: "one", isMatch: false },
      { path: at("src/a.ts"), line: 2, text: "needle", isMatch: true },
      { path: at("src/a.ts"), line: 3, text: "three", isMatch: false },
      { path: at("src/b.ts"), line: 1, text: "needle too", isMatch: true },
    ]);
    expect([await edit.apply(), await apply()]).toEqual([{ kind: "applied" }, { kind: "applied" }]);
  });

  it("take a pattern relative to the folder, with a dot or absolute, and search an ignored folder if asked", async () => {
    const { at, step } = project({ ...FILES, alias: "-> src" });
    const { view } = step();
    for (const pattern of ["src/a.*", "./src/a.ts", at("src/a.ts"), "{src,lib}/**/a.ts"]) {
      expect(await view.glob(pattern), pattern).toEqual([at("src/a.ts")]);
    }
    expect(await view.glob("*", { path: "build" })).toEqual([at("build/out.ts")]);
    expect(await view.glob("a.ts", { path: "alias" })).toEqual([at("alias/a.ts")]);
    expect(await step({ searchGit: true }).view.glob("notes.ts")).toEqual([at(".git/notes.ts")]);
  });

  it.each([
    ["a new file", { "src/new.ts": "needle" }],
    ["a file in a folder that was empty", { "empty/new.ts": "needle" }],
    ["a match in a file that had none", { "src/b.ts": "needle" }],
    ["an edited ignore file", { ".gitignore": "" }],
    ["a new ignore file", { "src/.ignore": "a.ts" }],
    ["an ignore file above the project", { "../.ignore": "a.ts" }],
    ["the repository's exclude file", { ".git/info/exclude": "" }],
    ["the user's global ignore file", { "../home/.config/git/ignore": "a.ts" }],
  ])("go stale with %s", async (_, change) => {
    const { root, step } = project(FILES);
    const { view, apply } = step();
    const answer = await view.grep("needle");
    put(root, change);
    expect(await step().view.grep("needle")).not.toEqual(answer);
    expect(await apply()).toMatchObject({ kind: "conflict" });
  });

  it("stay valid through changes that they could not have seen", async () => {
    const { root, step } = project(FILES);
    const [grep, narrow, glob] = [step(), step(), step()];
    await grep.view.grep("needle");
    await narrow.view.grep("needle", { glob: "*.ts" });
    await glob.view.glob("src/**/*.ts");
    put(root, {
      "build/new.ts": "needle",
      "build/out.ts": "",
      "src/debug.log": "",
      ".git/index": "",
      "../other": "",
    });
    expect(await grep.apply()).toEqual({ kind: "applied" });
    put(root, { "docs/guide.md": "needle" });
    expect(await narrow.apply()).toEqual({ kind: "applied" });
    put(root, { "docs/new.ts": "", "src/a.ts": "" });
    expect(await glob.apply()).toEqual({ kind: "applied" });
  });

  it("stop at a denied file only if its content would be searched", async () => {
    const { at, step } = project({
      ".git/": "",
      ".gitignore": "/.env",
      ".env": "KEY=1",
      "app/.env": "KEY=2",
      "app/a.ts": "KEY",
    });
    for (const options of [{}, { path: "app" }, { glob: ".e*" }, { path: ".env" }]) {
      await expect(step().view.grep("KEY", options)).rejects.toThrow(".env may hold secrets");
    }
    const { view } = step();
    expect(await view.glob(".env")).toEqual([at("app/.env")]);
    expect(await view.grep("KEY", { glob: "*.ts" })).toHaveLength(1);
    fs.rmSync(at("app/.env"));
    expect(await step().view.grep("KEY")).toHaveLength(1);
  });

  it("treat binary files, other encodings and odd patterns as ripgrep does", async () => {
    const { root, at, step } = project({
      binary: "needle\n\0",
      latin: Buffer.from("needle caf\xe9", "latin1"),
      wide: Buffer.from("\ufeffneedle", "utf16le"),
      flags: "--files a.(",
    });
    const { view } = step();
    expect((await view.grep("needle")).map(({ path }) => path)).toEqual(ripgrepFinds(root, "-l", "needle"));
    expect(await view.grep("needle", { path: "binary" })).toMatchObject([{ path: at("binary") }]);
    expect(await view.grep("--files a.(", { literal: true })).toHaveLength(1);
    await expect(view.grep("(", { glob: "none" })).rejects.toThrow(/regex parse error/);
    await expect(view.glob("{a")).rejects.toThrow("error parsing glob '{a'");
    await expect(view.grep("x", { path: "missing" })).rejects.toMatchObject({ code: "ENOENT" });
    expect(view.boundary).toBeUndefined();
  });

  it("search more files than fit on a command line, and stop at too much output", async () => {
    const names = Array.from({ length: 1000 }, (_, index) => `${"n".repeat(200)}${1000 + index}`);
    const { root, at, step } = project(Object.fromEntries(names.map((name) => [name, "needle"])));
    expect((await step().view.grep("needle")).map(({ path }) => path)).toEqual(names.map(at));
    put(root, { long: "y".repeat(20 << 20) });
    await expect(step().view.grep("^y")).rejects.toMatchObject({
      name: "Boundary",
      message: "the search found over 16 MB",
    });
  });

  it("find a linked worktree's exclude file and a configured global one", async () => {
    const { base, root, at, step } = project();
    const main = join(base, "main");
    put(base, {
      "main/": "",
      "home/.gitconfig": "[core]\n\texcludesFile = ~/ignored\n",
      "home/ignored": "b",
    });
    git(main, "init");
    git(main, "commit", "--allow-empty", "-m", "first");
    git(main, "worktree", "add", "--detach", root);
    put(main, { ".git/info/exclude": "a" });
    put(root, { a: "", b: "", c: "" });
    expect(await step().view.glob("*")).toEqual([at("c")]);
  });

  it("choose the files that ripgrep chooses once the overlay is applied", async () => {
    const name = fc.constantFrom("a", "b", "(c)", "d+");
    const path = fc
      .tuple(fc.array(name, { maxLength: 3 }), fc.constantFrom("a.ts", "b.js", ".h", "x y", "[i].ts"))
      .map(([folders, file]) => [...folders, file].join("/"));
    const part = fc.oneof(
      name,
      fc.constantFrom("*", "**", "*.ts", "?.js", "[ab]", "[!a]*", "{a,b}", ".h", "a**", "\\[i\\].ts", "x y"),
    );
    const rule = fc
      .tuple(
        fc.constantFrom("", "", "!"),
        fc.constantFrom("", "", "/"),
        fc.array(part, { minLength: 1, maxLength: 3 }),
        fc.constantFrom("", "", "/"),
      )
      .map(([not, lead, parts, trail]) => not + lead + parts.join("/") + trail);
    const ignoreFile = fc.tuple(
      fc.constantFrom(".gitignore", "a/.gitignore", "a/b/.gitignore", ".ignore", "b/.rgignore"),
      fc.array(rule, { minLength: 1, maxLength: 4 }).map((rules) => rules.join("\n")),
    );
    const file = fc.tuple(
      fc.oneof(
        { arbitrary: path.map((each) => [each, "text"]), weight: 4 },
        { arbitrary: ignoreFile, weight: 1 },
      ),
      fc.boolean(),
    );
    const repositories = fc.subarray([".git/", "a/.git/"]);
    const property = fc.asyncProperty(
      fc.array(file, { minLength: 15, maxLength: 30 }),
      repositories,
      rule,
      async (files, repos, glob) => {
        const { root, overlay, step } = project(
          Object.fromEntries([
            ...repos.map((repo) => [repo, ""]),
            ...files.flatMap(([each, ahead]) => (ahead ? [] : [each])),
          ]),
        );
        const [edit, search] = [step(), step()];
        for (const [[where, content]] of files.filter(([, ahead]) => ahead)) {
          await edit.view.mkdir(dirname(where));
          await edit.view.write(where, content);
        }
        const listed = await search.view.glob("**");
        const matched = new Set((await search.view.grep(".", { glob })).map((line) => line.path));
        expect([await edit.apply(), await search.apply()]).toEqual([
          { kind: "applied" },
          { kind: "applied" },
        ]);
        expect(listed.sort()).toEqual(ripgrepFinds(root, "--files"));
        expect([...matched].sort()).toEqual(ripgrepFinds(root, "-l", `--glob=${glob}`, "."));
        await overlay.dispose();
      },
    );
    await fc.assert(property, { seed: 7, numRuns: Number(process.env.FORERUN_TEST_RUNS ?? 60) });
  });
});
