import { expect, test } from "vitest";
import { checkSettings, DEFAULT_SETTINGS, withProjectSettings } from "./settings.ts";

test("the defaults and the format's version pass the check", () => {
  expect(checkSettings({ version: 1, ...DEFAULT_SETTINGS })).toEqual({
    values: DEFAULT_SETTINGS,
    problems: [],
  });
});

test("a bad key is named with its cause, and the good ones are kept", () => {
  expect(checkSettings({ readCache: "high", fastmodel: "a", acceptOnEnter: true, "\x1b[2Jx": 1 })).toEqual({
    values: { acceptOnEnter: true },
    problems: [
      'forerun.readCache must be true or false, not "high"',
      "forerun.fastmodel is not a setting (did you mean fastModel?)",
      "forerun.x is not a setting",
    ],
  });
});

test.each([
  { approvalMode: "ask" },
  { deniedPaths: "secret.txt" },
  { deniedPaths: ["a", 3] },
  { denied_paths: ["a"] },
  { denyPaths: ["a"] },
  { speculation: "off" },
  { version: 2 },
  { maxTokens: "1000" },
  { minConfidence: 50 },
  { mode: "plan" },
  { excludePaths: ["a"] },
  "off",
  null,
])("a fault in a safety setting turns speculation off: %j", (raw) => {
  const { values, problems } = checkSettings(raw);
  expect(values.speculation).toBe(false);
  expect(problems.join()).toContain("Speculation is off");
});

test.each([
  { safeTools: ["deploy"] },
  { networkCommands: ["gh pr view"] },
  { fixedAnswers: [{ tool: "todo", answer: "Done" }] },
])("only the user can list what may run ahead: %j", (listed) => {
  expect(checkSettings(listed)).toEqual({ values: listed, problems: [] });
  expect(withProjectSettings(DEFAULT_SETTINGS, listed)).toEqual({
    settings: DEFAULT_SETTINGS,
    problems: [`forerun.${Object.keys(listed)} is ignored: only your own settings can list these`],
  });
});

test("a mistyped history setting keeps no history", () => {
  expect(checkSettings({ history: "false" }).values).toEqual({ history: false });
});

test("a project can tighten every safety setting and loosen none", () => {
  const strict = {
    approvalMode: "default",
    suggestions: false,
    speculation: false,
    acceptOnEnter: false,
    sandbox: false,
    history: false,
    minConfidence: 0.5,
    maxWasteShare: 0.1,
    maxTokens: 10,
    expiryMinutes: 1,
  };
  const loose = {
    approvalMode: "yolo",
    suggestions: true,
    speculation: true,
    acceptOnEnter: true,
    sandbox: true,
    history: true,
    minConfidence: 0,
    maxWasteShare: 1,
    maxTokens: 99,
    expiryMinutes: 60,
  };
  const tightened = withProjectSettings(
    { ...DEFAULT_SETTINGS, ...loose, deniedPaths: ["a"] },
    { ...strict, deniedPaths: ["b"] },
  );
  expect(tightened).toMatchObject({ settings: { ...strict, deniedPaths: ["a", "b"] }, problems: [] });
  const loosened = withProjectSettings(
    { ...DEFAULT_SETTINGS, ...strict, deniedPaths: ["a"] },
    { ...loose, deniedPaths: [] },
  );
  expect(loosened.settings).toMatchObject({ ...strict, deniedPaths: ["a"] });
  expect(loosened.problems).toHaveLength(Object.keys(loose).length);
});
