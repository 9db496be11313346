import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { FORERUN_BIN } from "../src/cli/demo/stage.ts";
import { EDIT, suggesting } from "./support/fix-story.ts";
import { scriptTurns, startPi } from "./support/pi.ts";

const script = scriptTurns({
  hi: { steps: ["Hello."], next: "fix it" },
  "fix it": { steps: [EDIT, "Fixed."] },
});
const files = { "a.txt": "one bug\n" };

test("/model --fast refuses an unknown model, and persists a known one, which then only suggests", async () => {
  const pi = await startPi({ script, files });
  pi.submit("/model --fast nonesuch");
  await pi.terminal.waitFor('unknown model "nonesuch"');
  pi.submit("/model --fast scripted-fast");
  await pi.terminal.waitFor("Fast model: scripted/scripted-fast");
  expect(pi.settings()).toMatchObject({
    defaultModel: "scripted-model",
    forerun: { fastModel: "scripted-fast" },
  });

  await pi.restart();
  pi.submit("hi");
  await pi.terminal.waitFor(/^ready · 1 file/m);
  expect(new Set(pi.requests.map(({ isSuggestion, model }) => `${isSuggestion} ${model}`))).toEqual(
    new Set(["false scripted-model", "true scripted-fast"]),
  );
});

test("speculateOn fast is said on the screen, and its work is served", async () => {
  const settings = { forerun: { fastModel: "scripted-fast", speculateOn: "fast" } };
  const pi = await suggesting([EDIT, "Fixed."], { settings });
  await pi.terminal.waitFor(/^ready · on scripted-fast/m);
  pi.terminal.press("tab");
  await pi.terminal.waitFor("Fixed.");
  expect(pi.requestsFor("fix it").map(({ model }) => model)).toEqual(["scripted-fast", "scripted-fast"]);
});

test("/forerun off and on work at once and persist", async () => {
  const pi = await suggesting([EDIT, "Fixed."]);
  pi.submit("/forerun off");
  await pi.terminal.waitFor("forerun is off");
  await pi.terminal.waitForGone(/\bTab\b/);
  await pi.restart();
  pi.requests.length = 0;
  pi.submit("hi");
  await pi.ended("Hello.");
  pi.submit("/forerun on");
  await pi.terminal.waitFor("forerun is on");
  expect(pi.requests).toHaveLength(1);
  pi.submit("hi");
  await pi.waitForSuggestion("fix it");
  expect(pi.settings().forerun).toEqual({ suggestions: true });
});

test("an unknown key or model gets a message with the file, and a project cannot loosen the mode", async () => {
  const pi = await startPi({
    script,
    columns: 200,
    files: { ...files, ".pi/settings.json": JSON.stringify({ forerun: { approvalMode: "yolo" } }) },
    settings: {
      defaultProjectTrust: "always",
      forerun: { approvalMode: "default", colour: 1, fastModel: "gone" },
    },
  });
  await pi.terminal.waitFor("agent/settings.json: forerun.colour is not a setting");
  await pi.terminal.waitFor('agent/settings.json: forerun.fastModel: unknown model "gone"');
  await pi.terminal.waitFor(".pi/settings.json: forerun.approvalMode is ignored");
  pi.submit("hi");
  await pi.terminal.waitFor("1 step ready, then edit runs live · needs your approval");
});

test("a damaged history never stops pi, and forerun stats shows the new one", async () => {
  const pi = await startPi({ script, files: { ...files, "../../state/history.json": "{ broken" } });
  pi.submit("hi");
  await pi.terminal.waitFor(/^ready/m);
  pi.terminal.press("tab");
  await pi.ended("Fixed.");
  await pi.terminal.close();

  const stats = async (...args) =>
    (await promisify(execFile)(process.execPath, [FORERUN_BIN, "stats", ...args], { env: pi.env })).stdout;
  expect(JSON.parse(await stats("--json")).total).toMatchObject({ offers: 1, accepts: 1, wastedTokens: 0 });
  expect(await stats()).toMatch(/1, of which 1 accepted.*█/s);
  expect(readFileSync(join(pi.root, "state/history.json.damaged"), "utf8")).toBe("{ broken");
});

test("without a terminal there is no background call", async () => {
  const pi = await startPi({ script, files, bare: true });
  const run = promisify(execFile)(process.execPath, [FORERUN_BIN, "-p", "hi"], {
    env: pi.env,
    cwd: pi.project,
  });
  run.child.stdin?.end();
  expect((await run).stdout).toContain("Hello.");
  expect(pi.requests).toHaveLength(1);
});
