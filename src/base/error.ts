/** A mistake in how forerun was called. Boundaries, conflicts and failed background calls are results, not errors. */
export class ForerunError extends Error {
  override readonly name = "ForerunError";
  readonly code: "invalid-argument" | "already-accepted" | "unsupported";

  constructor(code: ForerunError["code"], message: string) {
    super(message);
    this.code = code;
  }
}

/** Calls one of the host's callbacks. An exception in it becomes a process warning and stops nothing of ours. */
export function callSafely(name: string, callback: () => unknown): void {
  const warn = (error: unknown): void => process.emitWarning(`forerun: ${name} threw: ${error}`);
  try {
    Promise.resolve(callback()).catch(warn);
  } catch (error) {
    warn(error);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
