import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { stateFolder } from "../../base/files/folders.ts";
import type { SandboxStatus } from "../sandbox.ts";
import type { Machine } from "./machine.ts";
import { remedyFor } from "./remedies.ts";

/** The line about the sandbox, if this is the user's first start. Never throws. */
export async function firstStartLine(open: () => Promise<SandboxStatus>): Promise<string | undefined> {
  const marker = join(stateFolder(), "started");
  if (existsSync(marker)) return undefined;
  const line = sandboxLine(await open());
  try {
    await mkdir(dirname(marker), { recursive: true, mode: 0o700 });
    await writeFile(marker, "", { flag: "wx" });
    return line;
  } catch {
    // Another conversation has said it, or it would be said at every start.
    return undefined;
  }
}

/** Which isolator is in use, or what is being missed and how to get it. Undefined if the user turned it off. */
export function sandboxLine(status: SandboxStatus, machine?: Machine): string | undefined {
  const isReady = status.kind === "ready";
  if (isReady && status.isolator === "bubblewrap")
    return "tests, builds and commits run ahead in bubblewrap.";
  const reason = isReady ? (status.missed ?? "") : status.reason;
  if (/^(FORERUN_SANDBOX|the sandbox setting) is off/.test(reason)) return undefined;
  const remedy = process.platform === "linux" ? remedyFor(reason, machine) : undefined;
  const mend = remedy?.command?.includes("\n") ? "forerun doctor" : remedy?.command;
  if (isReady) {
    const inClone = "commands are tried in a clone of the project. Builds and failing tests then run again.";
    return mend ? `${inClone} To spare that: ${mend}` : inClone;
  }
  const missed = "tests, builds and commits cannot run ahead without a sandbox.";
  if (process.platform === "darwin") return `${missed} To test and turn on this Mac's: forerun doctor --fix`;
  return mend ? `${missed} To get one: ${mend}` : `${missed} For the reason: forerun doctor`;
}
