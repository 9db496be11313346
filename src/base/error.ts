/** A mistake in how forerun was called. Boundaries, conflicts and failed background calls are results, not errors. */
export class ForerunError extends Error {
  override readonly name = "ForerunError";
  readonly code: "invalid-argument" | "already-accepted" | "unsupported";

  constructor(code: ForerunError["code"], message: string) {
    super(message);
    this.code = code;
  }
}
