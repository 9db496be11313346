import { readFileSync } from "node:fs";
import { basename, delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { rgPath } from "@vscode/ripgrep";
import type { Stage } from "./stage.ts";
import { Terminal, type TerminalOptions } from "./terminal.ts";
import { writeFiles } from "./tree.ts";

const PACKAGE = fileURLToPath(new URL("../../..", import.meta.url));
/** These built-in plugins look for model servers on this machine, or ask OpenCode's own service. */
const OFFLINE = ["ollama", "lmstudio", "vllm", "opencode"].map((name) => `-opencode.provider.${name}`);
const START_MS = 90_000;

export interface OpenCodeSetup {
  /** forerun's settings. Without them, OpenCode has no forerun. */
  settings?: Record<string, unknown>;
  /** What the `plugins` line names. Defaults to this copy of forerun. */
  source?: string;
  /** Added to opencode.json. */
  config?: Record<string, unknown>;
}

/** Gives the stage's home folder an OpenCode that knows only the scripted model. Returns its environment. */
export function furnishOpenCode(stage: Stage, { settings, source, config }: OpenCodeSetup): Stage["env"] {
  const model = {
    cost: { input: 3, output: 15, cache: { read: 0.3 } },
    limit: { context: 1e6, output: 8192 },
  };
  const scripted = {
    package: "@opencode/ai/providers/openai-compatible",
    settings: { baseURL: stage.model.url, apiKey: "none" },
    // OpenCode gives a model named like GPT its patch tool in place of edit and write.
    models: {
      "scripted-model": model,
      "scripted-fast": model,
      "gpt-scripted": model,
      // OpenCode must fit this one's output limit to what is left of its window.
      "scripted-small": { ...model, limit: { context: 100_000, output: 100_000 } },
    },
  };
  const plugins = [...OFFLINE, ...(settings ? [source ?? PACKAGE] : []), ...Object(config?.plugins ?? [])];
  writeFiles(stage.home, {
    ".config/opencode/opencode.json": JSON.stringify({
      model: "scripted/scripted-model",
      providers: { scripted },
      agents: { title: { disabled: true } },
      update: "disable",
      share: "disabled",
      ...config,
      plugins,
    }),
    ".config/opencode/forerun.json": JSON.stringify(settings ?? {}),
    // OpenCode would download ripgrep.
    [`bin/${basename(rgPath)}`]: { content: readFileSync(rgPath), mode: 0o755 },
  });
  return {
    ...stage.env,
    PATH: [join(stage.home, "bin"), stage.env.PATH].join(delimiter),
    SHELL: "bash",
    OPENCODE_DISABLE_AUTOUPDATE: "1",
    OPENCODE_DISABLE_MODELS_FETCH: "1",
    OPENCODE_DISABLE_FREE_MODELS: "1",
  };
}

/** `--standalone` gives it a server of its own, which ends with it and is not the user's. */
export async function openOpenCode(
  stage: Stage,
  argv: TerminalOptions["argv"],
  options: Pick<TerminalOptions, "env" | "columns" | "rows">,
): Promise<Terminal> {
  const terminal = new Terminal({ argv: [...argv, "--standalone"], cwd: stage.project, ...options });
  try {
    await terminal.waitFor(/Build.* (gpt-)?scripted/, START_MS);
  } catch (error) {
    await terminal.close();
    throw error;
  }
  return terminal;
}

/** Whether the prompt box holds this ghost text, followed by its Tab hint. */
export function suggestsInOpenCode(terminal: Terminal, text: string): boolean {
  return terminal.shows(`┃  ${text}  Tab`);
}

/** The status line, once the speculation has finished or stopped. */
export function settledInOpenCode(terminal: Terminal): string | undefined {
  return /^ *((?:ready|stopped|Tab twice|\d+ steps? ready)\b.*?)(?: {2}|$)/m.exec(terminal.screen())?.[1];
}
