import fs, { type BigIntStats } from "node:fs";
import { statFile } from "./stamp.ts";

/** Linux's numbers for the file systems that answer from the kernel's own memory. */
const LOCAL_TYPES = {
  ext4: 0xef53,
  xfs: 0x58465342,
  btrfs: 0x9123683e,
  zfs: 0x2fc12fc1,
  f2fs: 0xf2f52010,
  tmpfs: 0x01021994,
  overlay: 0x794c7630,
};
const QUICK_MS = 2;
/** After this many synchronous calls comes an asynchronous one, so that the event loop can turn. */
const MAX_IN_A_ROW = 32;

/**
 * The `stat` that validates a cache hit. On a local disk the trip to a worker thread costs ten times the call
 * itself, so the call is synchronous there while the disk answers quickly. On other mounts it could hang.
 */
export class QuickStat {
  readonly #devices = new Map<bigint, { isLocal: boolean; credit: number }>();

  /** `device` is where the file was last seen. */
  async stat(path: string, device: bigint): Promise<BigIntStats | undefined> {
    const known = this.#devices.get(device);
    const start = performance.now();
    if (known?.isLocal && known.credit > 0) {
      const stats = statInPlace(path);
      known.credit = performance.now() - start < QUICK_MS ? known.credit - 1 : 0;
      return stats;
    }
    const stats = await statFile(path);
    if (stats?.dev === device && performance.now() - start < QUICK_MS) {
      this.#devices.set(device, { isLocal: known?.isLocal ?? (await isLocal(path)), credit: MAX_IN_A_ROW });
    }
    return stats;
  }
}

function statInPlace(path: string): BigIntStats | undefined {
  try {
    const stats = fs.statSync(path, { bigint: true });
    return stats.isFile() ? stats : undefined;
  } catch {
    return undefined;
  }
}

async function isLocal(path: string): Promise<boolean> {
  if (process.platform !== "linux") return false;
  const system = await fs.promises.statfs(path).catch(() => undefined);
  return Object.values(LOCAL_TYPES).some((type) => type === system?.type);
}
