import * as fs from "node:fs";
import { basename, dirname, relative, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { denied, type Files, project, put, snapshot } from "../../../test/support/overlay-project.ts";
import { Boundary } from "../../base/boundary.ts";
import { OverlayFs } from "../overlay-fs.ts";
import { resolveReadPaths, rewritePathArgs, runWithRewrittenPaths } from "./rewrite.ts";

const KINDS = { read_file: "read", edit: "write", grep: "search", glob: "search", ls: "search", lsp: "lsp" };

function setUp(files: Files) {
  const made = project(files);
  const run = async (name: string, args, body = (_args) => ({ text: "" }) as object, pathArgs?: string[]) => {
    const { recorder, view, apply } = made.step();
    const tool = { pathArgs, execute: async (call) => body(call.args) };
    const context = { signal: new AbortController().signal, view };
    const result = await runWithRewrittenPaths(
      tool,
      KINDS[name],
      { name, args: Object.freeze(args) },
      context,
      { recorder, denied },
    );
    return { result, recorder, apply };
  };
  const append = (file_path: string, text: string) =>
    run("edit", { file_path }, (args) => {
      fs.mkdirSync(dirname(args.file_path), { recursive: true });
      fs.appendFileSync(args.file_path, text);
      return { text: basename(args.file_path) };
    });
  const readFile = (path: string) =>
    run("read_file", { path }, (args) => ({ text: fs.readFileSync(resolve(made.root, args.path), "utf8") }));
  return { ...made, run, append, readFile };
}

describe("rewritePathArgs and resolveReadPaths", () => {
  it("point path arguments at the overlay and leave the rest", async () => {
    const { root } = project({ a: "", b: "" });
    const overlayFs = new OverlayFs(root);
    onTestFinished(() => overlayFs.cleanup());
    const args = await rewritePathArgs({ file_path: "a", content: "a" }, overlayFs);
    const copy = await overlayFs.redirectWrite("a");
    expect(args).toEqual({ file_path: copy, content: "a" });
    expect(resolveReadPaths({ path: ["a", "b"] }, overlayFs)).toEqual({ path: [copy, "b"] });
    const refused = { file_path: "a", path: "../outside" };
    await expect(rewritePathArgs(refused, overlayFs)).rejects.toBeInstanceOf(Boundary);
    expect(refused.file_path).toBe("a");
  });
});

describe("an unmodified read or write tool", () => {
  it("works on the overlay, and each step applies what it alone did", async () => {
    const { root, read, append, readFile } = setUp({ "a.txt": "0", link: "-> a.txt" });
    const before = snapshot(root);
    const steps = [
      await append("a.txt", "1"),
      await append("link", "2"),
      await append("new/b.txt", "3"),
      await readFile("a.txt"),
    ];
    expect(steps.map(({ result }) => result.text)).toEqual(["a.txt", "link", "b.txt", "012"]);
    expect(snapshot(root)).toEqual(before);
    const seen = [];
    for (const { apply } of steps) seen.push([(await apply()).kind, read("a.txt")]);
    expect(seen).toEqual(["01", "012", "012", "012"].map((text) => ["applied", text]));
    expect(read("new/b.txt")).toBe("3");
  });

  it("goes stale when the user changes its file", async () => {
    const { root, append, readFile } = setUp({ a: "0" });
    const steps = [await readFile("a"), await append("a", "1")];
    put(root, { a: "9" });
    for (const { apply } of steps) expect(await apply()).toMatchObject({ kind: "conflict" });
  });

  it("does not find a file that an earlier step removed", async () => {
    const { at, run, readFile } = setUp({ a: "0" });
    await run("edit", { path: "a" }, ({ path }) => ({ text: String(fs.rmSync(path)) }));
    await expect(readFile(at("a"))).rejects.toThrow(`ENOENT: no such file or directory, open '${at("a")}'`);
  });

  it("changes nothing if it fails, as it does where it would not make a missing folder", async () => {
    const { overlay, run } = setUp({ a: "0" });
    await run("edit", { path: "a" }, () => ({ text: "no match", isError: true }));
    const plainWrite = ({ path }) => ({ text: String(fs.writeFileSync(path, "")) });
    await expect(run("edit", { path: "missing/b" }, plainWrite)).rejects.toThrow("open 'missing/b'");
    expect(overlay.entries.size).toBe(0);
  });

  it.each(["relative", "absolute"])(
    "answers as it would live, however it spells a path given as %s",
    async (form) => {
      const { root, at, run } = setUp({ "src/a $& b.ts": "" });
      const spell = ({ path }) => {
        const whole = resolve(root, path);
        const forms = [path, whole, dirname(whole), relative(root, whole), pathToFileURL(whole).href];
        return {
          text: forms.join("\n"),
          data: { forms, [whole]: { size: 1, when: new Date(0), none: null } },
        };
      };
      const args = { path: form === "relative" ? "src/a $& b.ts" : at("src/a $& b.ts") };
      expect((await run("edit", args, spell)).result).toEqual(spell(args));
    },
  );

  it.each([
    ["has no path", { content: "" }, undefined, /no path argument/],
    ["has a path that is not text", { path: 1 }, undefined, /not text/],
    ["aims outside", { path: "../a" }, undefined, /outside the project/],
    ["aims at a denied file", { path: "innocent" }, undefined, /secrets/],
    ["aims into .git", { path: ".git/config" }, undefined, /git's own/],
    ["may expand its path", { path: "~/a" }, undefined, /not clear/],
    ["may glob its path", { path: ".en*" }, undefined, /not clear/],
    ["may normalise its path", { path: "deep/../a" }, undefined, /not clear/],
    [
      "leaves another file",
      { path: "a" },
      ({ path }) => ({ text: `${fs.writeFileSync(`${path}.bak`, "")}` }),
      /also wrote a.bak/,
    ],
    ["removes a link", { path: "link" }, ({ path }) => ({ text: `${fs.rmSync(path)}` }), /remove a link/],
    [
      "hides the path in an object",
      { path: "a" },
      ({ path }) => ({ text: "", data: new Set([path]) }),
      /names a file of the overlay/,
    ],
    [
      "keeps to the project",
      { path: "a" },
      () => ({ text: "Path must be within the workspace", isError: true }),
      /on a copy/,
    ],
  ])("is a boundary if it %s", async (_, args, body, reason) => {
    const { overlay, run } = setUp({
      a: "",
      ".env": "",
      innocent: "-> .env",
      link: "-> a",
      "x/y/": "",
      deep: "-> x/y",
    });
    const error = await run("edit", args, body).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(Boundary);
    expect(error.message).toMatch(reason);
    expect(overlay.entries.size).toBe(0);
  });

  it("may declare its own path arguments", async () => {
    const { root, run } = setUp({ a: "1" });
    const move = ({ from, to }) => ({ text: String(fs.renameSync(from, to)) });
    await (await run("edit", { from: "a", to: "b" }, move, ["from", "to"])).apply();
    expect(snapshot(root)).toEqual({ b: expect.stringMatching(/ 1$/) });
  });
});

describe("an unmodified search or lsp tool", () => {
  const FILES = {
    ".git/": "",
    ".gitignore": "out",
    "src/a.ts": "",
    "src/out/b.ts": "",
    "src/lib": "-> ../lib",
    "lib/c.ts": "",
    "docs/d.md": "",
  };

  it("runs until a write could affect its answer", async () => {
    const { run, append } = setUp(FILES);
    await run("lsp", { path: "src/a.ts" });
    await append("docs/d.md", "1");
    await run("grep", { pattern: "/a/..", path: "src" });
    await run("ls", { path: "." });
    await expect(run("lsp", { path: "src/a.ts" })).rejects.toThrow("cannot see the edits");
    for (const [name, args] of [
      ["grep", {}],
      ["ls", { path: "docs" }],
      ["ls", { recursive: true }],
    ]) {
      await expect(run(name, args)).rejects.toThrow("cannot see the change to docs/d.md");
    }
    await append("lib/c.ts", "1");
    await expect(run("glob", { path: "src" })).rejects.toThrow("cannot see the change to lib/c.ts");
    await append(".gitignore", "1");
    await expect(run("glob", { path: "src/out" })).rejects.toThrow("cannot see the change to .gitignore");
  });

  it.each([
    ["grep", "src/a.ts", "conflict"],
    ["grep", "src/out/b.ts", "conflict"],
    ["grep", "lib/c.ts", "conflict"],
    ["grep", "docs/d.md", "applied"],
    ["glob", "src/out/new.ts", "conflict"],
    ["ls", "src/new.ts", "conflict"],
    ["ls", "src/out/new.ts", "applied"],
    ["lsp", "docs/new.ts", "conflict"],
    ["lsp", ".git/index", "applied"],
  ])("%s in src, then a change to %s: %s", async (name, changed, kind) => {
    const { root, run } = setUp(FILES);
    const { apply } = await run(name, { path: "src" });
    put(root, { [changed]: "changed" });
    expect(await apply()).toMatchObject({ kind });
  });

  it.each([
    ["grep", { path: ".env" }],
    ["grep", { pattern: "KEY" }],
    ["grep", { glob: ".env" }],
    ["grep", { path: "linked" }],
    ["grep", { path: "leaky" }],
    ["grep", { path: "src", glob: "../.env" }],
    ["grep", { path: ".." }],
    ["glob", { path: "src", pattern: "../../*" }],
    ["glob", { path: "src", pattern: "{a,/other}/*" }],
    ["glob", { path: "src", pattern: ".{.,x}/*" }],
    ["glob", { path: "leaky" }],
    ["lsp", { filePath: ".env" }],
    ["lsp", { filePath: "../other.ts" }],
  ])("is not run as %s %j", async (name, args) => {
    const { run } = setUp({
      ".env": "",
      "src/a": "",
      "linked/a": "-> ../.env",
      "leaky/out": "-> ../../home",
    });
    const body = vi.fn();
    await expect(run(name, args, body)).rejects.toBeInstanceOf(Boundary);
    expect(body).not.toHaveBeenCalled();
  });

  it("may list a denied name, or ask a language server beside it", async () => {
    const { at, run } = setUp({ ".env": "", "a.ts": "" });
    const calls = [
      ["ls", {}],
      ["glob", { pattern: "**/*.{ts,d.ts}" }],
      ["glob", { pattern: at("*") }],
      ["lsp", { filePath: at("a.ts") }],
    ];
    for (const [name, args] of calls)
      expect((await run(name, args, (given) => ({ text: "", data: given }))).result.data).toEqual(args);
  });
});
