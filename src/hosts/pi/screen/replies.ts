import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { CommandReply } from "../../kit/commands.ts";
import { drawnLine } from "./lines-widget.ts";
import type { PreviewPanel } from "./preview-panel.ts";

/** Draws the answer to a command. Lines go into the transcript, which scrolls where a dialog would not. */
export async function drawReply(
  reply: CommandReply | undefined,
  ctx: ExtensionContext,
  preview: PreviewPanel,
): Promise<void> {
  const { ui } = ctx;
  if (!reply) return;
  if (reply.type === "preview") return preview.open();
  if (reply.type === "notice") return ui.notify(reply.text, reply.warning ? "warning" : "info");
  const rows = reply.lines.flatMap((line) => drawnLine(line, ui.theme, preview.columns));
  if (reply.type === "lines") return ui.notify([reply.title, ...rows].join("\n"));
  ui.notify(rows.join("\n"));
  if (await ui.confirm(reply.title, "")) await drawReply(await reply.confirm(), ctx, preview);
  else ui.notify("Nothing was changed");
}
