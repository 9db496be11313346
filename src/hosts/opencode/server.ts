import type { ServerApi } from "./api.ts";
import { judgeVersion } from "./version.ts";

/** The half of the plugin that runs in OpenCode's server, once for each project folder. */
export default {
  id: "forerun",
  async setup(api: ServerApi): Promise<(() => Promise<void>) | undefined> {
    // The terminal's half tells the user of an unknown version. A workspace's files are on another machine.
    const { support } = judgeVersion(api.app.version);
    if (support === "none" || api.location.workspaceID !== undefined) return undefined;
    const { Plugin } = await import("./plugin.ts");
    const plugin = new Plugin(api);
    await plugin.install({ tools: support === "full" });
    return () => plugin.close();
  },
};
