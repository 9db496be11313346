import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/** A pi extension that keeps the demo's instructions above the editor. */
export default function guide(pi: ExtensionAPI): void {
  pi.on("session_start", (_event, { ui }) => {
    const line = "Demo, scripted model. When the last line says ready, press Tab. Ctrl+D quits.";
    ui.setWidget("forerun-demo", [ui.theme.fg("accent", line)]);
  });
}
