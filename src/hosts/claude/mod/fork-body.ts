import type { Block, Call } from "./protocol.ts";

/** Claude Code's own fork drops a call that has no result, so its body gives way to the one that the engine made. */
export function forkBody(own: Block, { body, model: other }: Call & { type: "fork" }): string {
  const blocks = (system: unknown): Block[] => (Array.isArray(system) ? system : []);
  const billing = blocks(own.system).filter(({ text }) =>
    String(text).startsWith("x-anthropic-billing-header"),
  );
  const { model, metadata, stream } = own;
  const max_tokens = Math.min(Number(body.max_tokens), other ? Number(own.max_tokens) : Infinity);
  return JSON.stringify({
    ...body,
    model,
    metadata,
    stream,
    max_tokens,
    system: [...billing, ...blocks(body.system)],
  });
}
