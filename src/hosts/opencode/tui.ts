import { KEYS } from "../kit/keys.ts";
import type { OpenTui, TerminalApi } from "./screen/api.ts";
import { Composer } from "./screen/composer.ts";
import { Connection } from "./screen/connection.ts";

/** The half of the plugin that runs in OpenCode's terminal. It only draws and passes keys on. */
export default {
  id: "forerun",
  async setup(api: TerminalApi): Promise<() => Promise<void>> {
    const { renderer, keymap, ui } = api;
    const tui: OpenTui = await import("@opentui/core");

    let composer: Composer | undefined;
    const current = (): Composer | undefined =>
      composer?.box.isDestroyed || !composer?.box.parent ? undefined : composer;
    const connection = new Connection(api, (view) => {
      if (view?.cleared) current()?.resumeAccept(view);
      renderer.requestRender();
    });
    const beforeFrame = async (): Promise<void> => current()?.sync();
    renderer.setFrameCallback(beforeFrame);
    ui.slot({
      append: "session.composer.top",
      render({ sessionID }) {
        composer?.close();
        composer = new Composer(api, tui, connection, sessionID);
        connection.open(sessionID);
        return composer.box;
      },
    });
    keymap.layer(() => ({
      priority: 10,
      commands: KEYS.map((key) => ({ bind: key, run: () => (current()?.press(key) ? undefined : false) })),
    }));
    const run = (argument = ""): undefined => {
      const open = current();
      if (open) open.tell({ type: "command", argument });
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
      composer?.close();
      await connection.close();
    };
  },
};
