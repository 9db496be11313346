import type { ServerApi } from "./api.ts";
import { Plugin } from "./plugin.ts";

/** The half of the plugin that runs in OpenCode's server, once for each project folder. */
export default {
  id: "forerun",
  async setup(api: ServerApi): Promise<(() => Promise<void>) | undefined> {
    // A workspace's files are on another machine.
    if (api.location.workspaceID !== undefined) return undefined;
    const plugin = new Plugin(api);
    await plugin.install().catch(async (error: unknown) => {
      await plugin.close();
      // OpenCode reports a plugin that fails to start, removes its hooks, and goes on without it.
      throw error;
    });
    return () => plugin.close();
  },
};
