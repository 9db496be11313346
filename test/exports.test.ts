import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import manifest from "../package.json" with { type: "json" };

const EXPORTS = {
  ".": [
    "ACCEPT_DEBOUNCE_MS",
    "Boundary",
    "FollowupController",
    "Forerun",
    "ForerunError",
    "MAX_HISTORY_FOR_CACHE",
    "MAX_SPECULATION_MESSAGES",
    "MAX_SPECULATION_TURNS",
    "OutsideProjectError",
    "OverlayFs",
    "SUGGESTION_DELAY_MS",
    "SUGGESTION_PROMPT",
    "abortSpeculation",
    "acceptSpeculation",
    "ensureToolResultPairing",
    "generateSuggestions",
    "isShellCommandReadOnlyAST",
    "kindOfTool",
    "liveProject",
    "printable",
    "resolveReadPaths",
    "resolveSettings",
    "rewritePathArgs",
    "runForkedQuery",
    "startSpeculation",
    "undoSpeculation",
  ],
  "./cache": [
    "Prefetcher",
    "ReadCache",
    "combineHeuristics",
    "docHeuristic",
    "importHeuristic",
    "namedPaths",
    "packageNeighborHeuristic",
    "readAndCache",
    "testPairHeuristic",
  ],
  "./pi": ["default"],
  "./ai-sdk": ["projectOf", "withForerun"],
  "./opencode": ["default"],
  // The names by which OpenCode finds a plugin's two halves.
  "./server": ["default"],
  "./tui": ["default"],
};

const HOST_PACKAGES = /\/node_modules\/(ai|@ai-sdk|@earendil-works)\//;

/** Imports an entry point's source in a new process. */
function load(entry: string): { names: string[]; hosts: string[] } {
  const source = manifest.exports[entry].default.replace(/^\.\/dist\/(.*)\.js$/, "../src/$1.ts");
  const script = `
    const urls = [];
    (await import("node:module")).registerHooks({ load: (url, context, next) => (urls.push(url), next(url, context)) });
    const names = Object.keys(await import(${JSON.stringify(new URL(source, import.meta.url))}));
    console.log(JSON.stringify({ names, urls }));`;
  const { names, urls } = JSON.parse(
    execFileSync(process.execPath, ["--input-type=module", "--eval", script], { encoding: "utf8" }),
  );
  return {
    names,
    hosts: [...new Set<string>(urls.flatMap((url) => HOST_PACKAGES.exec(url)?.[1] ?? []))].sort(),
  };
}

test("the package has these entry points and no other", () => {
  expect(Object.keys(manifest.exports)).toEqual([...Object.keys(EXPORTS), "./package.json"]);
});

test.each([".", "./cache", "./opencode", "./server", "./tui"])(
  "%s has its exports, and loads neither pi nor the AI SDK",
  (entry) => {
    expect(load(entry)).toEqual({ names: EXPORTS[entry], hosts: [] });
  },
);

test("./ai-sdk has its exports, and does not load pi", () => {
  expect(load("./ai-sdk")).toEqual({ names: EXPORTS["./ai-sdk"], hosts: ["@ai-sdk", "ai"] });
});

test("./pi has its exports, and does not load the AI SDK", () => {
  const { names, hosts } = load("./pi");
  expect(names).toEqual(EXPORTS["./pi"]);
  expect(hosts).not.toContain("ai");
});
