import type { MessageAccess } from "../../base/host.ts";
import { printable } from "../../base/printable.ts";
import { argumentSummary } from "../../engine/display.ts";
import type { Run } from "../../engine/run.ts";
import { netChanges } from "./changes.ts";

export interface PreviewLine {
  /** Free of control characters. It is clear without the tone. */
  text: string;
  tone: "heading" | "plain" | "faint" | "added" | "removed";
}

/** The steps of a speculation so far, what is left to run live, and the diff that accepting would apply. */
export async function previewOf<Message, Config>(
  run: Run<Message, Config>,
  access: MessageAccess<Message>,
  root: string,
): Promise<PreviewLine[]> {
  const lines: PreviewLine[] = [];
  const add = (tone: PreviewLine["tone"], text: string): void => {
    lines.push({ tone, text: printable(text.replaceAll("\t", "  ")).trimEnd() });
  };
  run.trace.forEach((step, at) => {
    const number = `${at + 1}.`.padEnd(3);
    const running = step.progress.state === "running" ? " (running)" : "";
    if (step.kind === "tool") {
      const failed = step.progress.state === "done" && step.progress.value.result.isError ? " (failed)" : "";
      add("plain", `${number} ${step.call.name}${running}${failed}: ${argumentSummary(step.call)}`);
      return;
    }
    const summary = step.progress.state === "done" ? access.read(step.progress.value.message) : undefined;
    const text = summary?.role === "assistant" ? summary.text.trim() : "";
    add(text ? "plain" : "faint", `${number} model${running}${text ? `: ${text}` : ""}`);
  });
  if (run.state.status === "boundary") {
    const { call, reason } = run.state;
    add("heading", `Then live: ${call ? `${call.name}: ${argumentSummary(call)}` : "the rest"}`);
    add("faint", `    ${reason}`);
  }
  const changes = await netChanges(run.trace, root).catch(() => undefined);
  if (!changes?.length) add("faint", changes ? "No file changes." : "The changes could not be read.");
  for (const { path, kind, added, removed, lines: diff } of changes ?? []) {
    add("plain", "");
    add("heading", `${path} (${kind}, +${added} −${removed})`);
    for (const line of diff)
      add(line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "faint", line);
  }
  return lines;
}
