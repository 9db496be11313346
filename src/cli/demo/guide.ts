import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** In this prompt's turn the demo asks before each call, as a permission extension would. */
export const ASKING_PROMPT = "count a missing quantity as one";

/** A pi extension that keeps the demo's instructions above the editor, and asks its questions. */
export default function guide(pi: ExtensionAPI): void {
  let stopAsking: (() => void) | undefined;
  pi.on("session_start", (_event, { ui }) => {
    const line =
      "Demo, scripted model. Let it work ahead, then press Tab, or Enter at a question. Ctrl+D quits.";
    ui.setWidget("forerun-demo", [ui.theme.fg("accent", line)]);
  });
  // Only for that turn: beside a hook that might ask, a new command's output would wait for Tab in the others too.
  pi.on("input", ({ text }) => {
    stopAsking?.();
    stopAsking = text.trim().toLowerCase() === ASKING_PROMPT ? askAboutCalls(pi) : undefined;
  });
}

function askAboutCalls(pi: ExtensionAPI): () => void {
  return pi.on("tool_call", async ({ toolName }, { ui }) => {
    if ((await ui.select(`Allow ${toolName}?`, ["Yes", "No"])) === "Yes") return undefined;
    return { block: true, reason: "You said no" };
  });
}
