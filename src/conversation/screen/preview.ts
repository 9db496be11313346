import type { MessageAccess } from "../../base/host.ts";
import { printable } from "../../base/printable.ts";
import { argumentSummary } from "../../engine/display.ts";
import type { Speculation } from "../../engine/speculation.ts";

export interface PreviewLine {
  /** Free of control characters. It is clear without the tone. */
  text: string;
  tone: "heading" | "plain" | "faint" | "added" | "removed";
}

/** The steps of a speculation so far, what is left to run live, and the diff that accepting would apply. */
export function previewOf<Message, Config>(
  { trace, state, summary }: Speculation<Message, Config>,
  access: MessageAccess<Message>,
): PreviewLine[] {
  const lines: PreviewLine[] = [];
  const add = (tone: PreviewLine["tone"], text: string): void => {
    lines.push({ tone, text: printable(text.replaceAll("\t", "  ")).trimEnd() });
  };
  if (summary.losses.length > 0) add("heading", "Destroys what git cannot bring back:");
  for (const loss of summary.losses) add("removed", `    ${loss}`);
  trace.steps.forEach((step, at) => {
    const number = `${at + 1}.`.padEnd(3);
    const running = step.progress.state === "running" ? " (running)" : "";
    if (step.kind === "tool") {
      const outcome = step.value?.held ? " (held)" : step.value?.result.isError ? " (failed)" : "";
      add("plain", `${number} ${step.call.name}${running}${outcome}: ${argumentSummary(step.call)}`);
      return;
    }
    const said = step.value && access.read(step.value.answer.message);
    const text = said?.role === "assistant" ? said.text.trim() : "";
    add(text ? "plain" : "faint", `${number} model${running}${text ? `: ${text}` : ""}`);
  });
  if (state.status === "boundary") {
    const { call, reason } = state;
    add("heading", `Then live: ${call ? `${call.name}: ${argumentSummary(call)}` : "the rest"}`);
    add("faint", `    ${reason}`);
  }
  const held = state.status === "boundary" && state.code === "held";
  if (summary.files.length === 0 && !held) add("faint", "No file changes.");
  for (const { path, kind, added, removed, lines: diff } of summary.files) {
    add("plain", "");
    add("heading", `${path} (${kind}, +${added} −${removed})`);
    for (const line of diff)
      add(line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : "faint", line);
  }
  return lines;
}
