import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { SUBCOMMANDS } from "../kit/subcommands.ts";
import { GhostEditor } from "./screen/editor.ts";
import type { Session } from "./session.ts";

/** The pi extension. pi lists it by this file's name, and makes a new instance for each conversation. */
export default function forerun(pi: ExtensionAPI): void {
  let session: Promise<Session | undefined> | undefined;

  // This comes after every extension's `session_start`, so their editors and tools are in place by now.
  pi.on("resources_discover", async (_, ctx) => {
    if (ctx.mode !== "tui") return recoverQuietly();
    if (session) return;
    const editor = new GhostEditor(ctx, (name) => {
      session
        ?.then((open) => open?.command(`fast ${name}`))
        .catch((error: unknown) => ctx.ui.notify(`/model --fast failed: ${error}`, "warning"));
    });
    session = openSession(pi, ctx, editor);
  });
  pi.on("input", async ({ text, streamingBehavior }) => {
    if (!streamingBehavior) (await session)?.submitted(text);
  });
  pi.on("before_agent_start", async () => (await session)?.beforeTurn());
  pi.on("session_shutdown", async ({ reason }) =>
    (await session)?.close(reason === "quit" || reason === "reload"),
  );

  pi.registerCommand("forerun", {
    description: `Show what forerun saved and spent; ${SUBCOMMANDS.map(({ name }) => name).join(", ")}`,
    getArgumentCompletions(prefix) {
      const found = SUBCOMMANDS.filter(({ name }) => name.startsWith(prefix) && name !== prefix);
      // An open list would take the Enter that is meant to run the command.
      if (!prefix || found.length === 0) return null;
      return found.map(({ name, description }) => ({ value: name, label: name, description }));
    },
    async handler(args, ctx) {
      const open = await session;
      if (open) await open.command(args);
      else ctx.ui.notify("forerun works only in pi's terminal interface", "warning");
    },
  });
}

/** The engine loads once pi has drawn its first screen, so that it adds nothing to the start. */
async function openSession(
  pi: ExtensionAPI,
  ctx: ExtensionContext,
  editor: GhostEditor,
): Promise<Session | undefined> {
  try {
    await editor.drawn;
    const { Session } = await import("./session.ts");
    return await Session.open(pi, ctx, editor);
  } catch (error) {
    ctx.ui.notify(`forerun could not start, and pi goes on without it: ${error}`, "warning");
    return undefined;
  }
}

/**
 * Outside the terminal interface forerun does not start, but a step that a crash left half applied must still
 * be repaired. `Forerun.ready` would do it too, but loading all of forerun takes four times as long.
 */
async function recoverQuietly(): Promise<undefined> {
  const { recover } = await import("../../workspace/apply/recover.ts");
  for (const line of await recover()) process.stderr.write(`forerun: ${line}\n`);
}
