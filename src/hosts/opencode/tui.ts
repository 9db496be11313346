import type { OpenTui, TerminalApi } from "./screen/api.ts";
import { Composer, KEYS } from "./screen/composer.ts";
import { Line } from "./screen/line.ts";
import { judgeVersion } from "./version.ts";

/** The half of the plugin that runs in OpenCode's terminal. It only draws and passes keys on. */
export default {
  id: "forerun",
  async setup(api: TerminalApi): Promise<(() => Promise<void>) | undefined> {
    const { renderer, keymap, ui } = api;
    const { support, message } = judgeVersion(api.app.version);
    if (message) ui.toast.show({ message, variant: "warning", duration: 15_000 });
    if (support === "none") return undefined;
    const tui: OpenTui = await import("@opentui/core");

    let composer: Composer | undefined;
    const current = (): Composer | undefined =>
      composer?.box.isDestroyed || !composer?.box.parent ? undefined : composer;
    const line = new Line(api, () => renderer.requestRender());
    const beforeFrame = async (): Promise<void> => current()?.sync();
    renderer.setFrameCallback(beforeFrame);
    ui.slot({
      append: "session.composer.top",
      render({ sessionID }) {
        composer?.clear();
        composer = new Composer(api, tui, line, sessionID);
        line.open(sessionID);
        return composer.box;
      },
    });
    keymap.layer(() => ({
      priority: 10,
      commands: KEYS.map((key) => ({ bind: key, run: () => (current()?.press(key) ? undefined : false) })),
    }));
    const run = (argument = ""): undefined => {
      const open = current();
      if (open) open.tell({ type: "command", argument: argument.trim() });
      else ui.toast.show({ message: "forerun starts with a conversation's first turn", variant: "info" });
    };
    const title = "Show what forerun saved and spent";
    keymap.layer(() => ({
      mode: "global",
      priority: 10,
      commands: [
        { bind: "return", run: () => (current()?.enterCommand() ? undefined : false) },
        {
          id: "forerun",
          title,
          palette: true,
          bind: false,
          slash: { name: "forerun", arguments: true },
          run,
        },
      ],
    }));

    return async () => {
      renderer.removeFrameCallback(beforeFrame);
      composer?.clear();
      await line.close();
    };
  },
};
