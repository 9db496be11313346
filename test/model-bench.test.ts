import { execFile } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { PROMPTS } from "../bench/model/session.ts";
import { type Script, startScriptedModel } from "../src/cli/demo/scripted-model.ts";
import { writeFiles } from "../src/cli/demo/tree.ts";

function bench(...args: string[]): Promise<{ code: unknown; stdout: string; stderr: string }> {
  const argv = [join(import.meta.dirname, "../bench/run.ts"), "model", "--model", "mine", ...args];
  const env = { ...process.env, MY_KEY: "k3y-of-mine" };
  return new Promise((resolve) =>
    execFile(process.execPath, argv, { env }, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    ),
  );
}

async function serve(script: Script) {
  const model = await startScriptedModel(script);
  onTestFinished(() => model.close());
  return model;
}

test("the model benchmark counts replies, Tabs and cached tokens", { timeout: 180_000 }, async () => {
  const project = mkdtempSync(join(tmpdir(), "forerun-project-"));
  onTestFinished(() => rmSync(project, { recursive: true }));
  writeFiles(project, { "index.js": "export {};\n" });
  const model = await serve(({ isSuggestion, prompt, step }) => {
    if (isSuggestion) return prompt === PROMPTS[0] ? "It is hard to tell." : "- **0.4** commit this";
    const call = { name: "write", args: { path: `${PROMPTS.indexOf(prompt)}.txt`, content: prompt } };
    return step === 0 ? { calls: [call] } : "Written.";
  });
  const { code, stdout, stderr } = await bench(
    "--base-url",
    model.url,
    "--project",
    project,
    "--key-env",
    "MY_KEY",
    "--samples",
    "2",
    "--json",
  );
  expect(code, stderr).toBe(0);
  const results = JSON.parse(stdout);
  expect(results.replies).toHaveLength(8);
  expect(results.parsed).toBe(0.75);
  expect(results.turns).toMatchObject(
    PROMPTS.slice(1).map((prompt) => ({
      prompt,
      tab: { callsBeforeTab: 2, callsAfterTab: 0, toolSteps: 1, traceless: true },
      live: { callsBeforeTab: 0, callsAfterTab: 2 },
    })),
  );
  for (const share of Object.values<number>(results.cacheShare)) expect(share > 0.5 && share < 1).toBe(true);
  expect(new Set(model.requests.map(({ headers }) => headers.authorization))).toEqual(
    new Set(["Bearer k3y-of-mine"]),
  );
  expect(readdirSync(project)).toEqual(["index.js"]);
});

test("the model benchmark says what is wrong with its endpoint", async () => {
  const model = await serve(() => ({ status: 401 }));
  const failure = (code: number, text: string) => ({
    code,
    stdout: "",
    stderr: expect.stringContaining(text),
  });
  expect(await bench("--base-url", "no url")).toEqual(failure(2, '"no url" is not an http or https URL'));
  expect(await bench("--base-url", model.url)).toEqual(
    failure(1, `${model.url}/chat/completions answered 401`),
  );
  await model.close();
  expect(await bench("--base-url", model.url)).toEqual(failure(1, `Cannot reach ${model.url}`));
});
