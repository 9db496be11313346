import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import envPaths from "env-paths";

/** For what must outlive a reboot. */
export function stateFolder(): string {
  return process.env.FORERUN_STATE_DIR ?? envPaths("forerun", { suffix: "" }).data;
}

/** For what can be fetched again. */
export function cacheFolder(): string {
  return resolve(process.env.FORERUN_CACHE_DIR || envPaths("forerun", { suffix: "" }).cache);
}

/**
 * Holds this user's overlays. The Linux sandbox mounts over /tmp and $HOME, so layers cannot lie there. The path of
 * macOS's own temporary folder would leave a clone's sockets no room.
 */
export function scratchParent(): string {
  const base = process.env.FORERUN_SCRATCH_DIR || (process.platform === "win32" ? tmpdir() : "/var/tmp");
  return join(resolve(base), `forerun-${process.getuid?.() ?? "user"}`);
}
