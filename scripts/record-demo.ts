// Presses Tab through the real `forerun demo`, and saves its screen in real time as docs/demo.svg.
import { mkdirSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { sayYes } from "../src/cli/demo/questions.ts";
import { FORERUN_BIN, settledStatus, showsSuggestion } from "../src/cli/demo/stage.ts";
import { FOLLOW_UPS, OPENING } from "../src/cli/demo/story.ts";
import { Terminal } from "../src/cli/demo/terminal.ts";
import { animate, drawRows, type Frame, reportColours } from "./terminal-svg.ts";

const SIZE = { columns: 92, rows: 30 };
const FRAME_MS = 50;
const PAUSE_MS = 1200;

const terminal = new Terminal({
  argv: [process.execPath, FORERUN_BIN, "demo"],
  cwd: process.cwd(),
  env: { ...process.env, COLORTERM: "truecolor" },
  ...SIZE,
});
reportColours(terminal.emulator);
const frames: Frame[] = [];
let key: string | undefined;
async function weigh(): Promise<void> {
  await sleep(PAUSE_MS * 2);
  key = "Enter";
  setTimeout(() => (key = undefined), PAUSE_MS / 2);
}
try {
  await terminal.waitFor(OPENING.prompt, 120_000);
  const start = performance.now();
  const camera = setInterval(
    () => frames.push({ atMs: performance.now() - start, rows: drawRows(terminal.emulator), key }),
    FRAME_MS,
  ).unref();
  for (const { prompt, closing, questions } of FOLLOW_UPS) {
    await terminal.waitUntil(
      () => showsSuggestion(terminal, prompt) && (questions || settledStatus(terminal)),
    );
    await sleep(PAUSE_MS);
    key = "Tab";
    terminal.press("tab");
    await Promise.all([questions || terminal.waitFor(closing), sleep(PAUSE_MS / 2)]);
    key = undefined;
    if (questions) await sayYes(terminal, { tools: questions, closing }, { speculation: true, weigh });
  }
  await sleep(PAUSE_MS * 3);
  clearInterval(camera);
} finally {
  await terminal.close();
}

const docs = new URL("../docs/", import.meta.url);
mkdirSync(docs, { recursive: true });
writeFileSync(
  new URL("demo.svg", docs),
  animate(frames, { ...SIZE, title: "forerun demo (scripted model, real time)" }),
);
