import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import type { DemoHost } from "./demo-host.ts";
import { piQuestion } from "./questions.ts";
import { FORERUN_BIN, settledStatus, showsSuggestion } from "./stage.ts";
import { OPENING, STORY } from "./story.ts";

const GUIDE = fileURLToPath(new URL(`guide${extname(import.meta.url)}`, import.meta.url));

export function inPi(bin = FORERUN_BIN): DemoHost {
  return {
    name: "pi",
    story: STORY,
    launch: ({ env }) => ({
      argv: [process.execPath, bin, "--no-session", "--extension", GUIDE, OPENING.prompt],
      env,
    }),
    suggests: showsSuggestion,
    settled: settledStatus,
    question: piQuestion,
  };
}
