/** Passing any of these is a boundary. */
export interface Limits {
  timeMs: number;
  outputBytes: number;
  traceBytes: number;
  /** What the command has written and not yet removed, in the project or elsewhere. */
  layerBytes: number;
  layerFiles: number;
  /** How long a command's other processes get to end after it has. */
  lingerMs: number;
}

const MB = 1024 * 1024;

export const LIMITS: Limits = {
  timeMs: 10 * 60_000,
  outputBytes: 16 * MB,
  traceBytes: 256 * MB,
  layerBytes: 1024 * MB,
  layerFiles: 50_000,
  lingerMs: 500,
};
