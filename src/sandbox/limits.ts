import { totalmem } from "node:os";

/** Passing any of these is a boundary. */
export interface Limits {
  timeMs: number;
  outputBytes: number;
  logBytes: number;
  /** What a whole speculation has written and still holds, in the project or elsewhere. */
  layerBytes: number;
  layerFiles: number;
  /** What must stay free on the scratch disk. */
  spareBytes: number;
  /** What the command's processes have in use together. */
  memoryBytes: number;
  /** How many processes and threads the command has at once. */
  processes: number;
  /** How long background processes may go on after the command's first process has ended. */
  lingerMs: number;
}

const MB = 1024 * 1024;

export const LIMITS: Limits = {
  timeMs: 10 * 60_000,
  outputBytes: 16 * MB,
  logBytes: 256 * MB,
  layerBytes: 1024 * MB,
  layerFiles: 50_000,
  spareBytes: 256 * MB,
  memoryBytes: Math.min(totalmem(), process.constrainedMemory() || Infinity) / 2,
  processes: 4096,
  lingerMs: 500,
};
