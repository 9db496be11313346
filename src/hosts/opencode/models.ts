import { gunzipSync, zstdDecompressSync } from "node:zlib";
import type { Usage } from "../../index.ts";
import { readRequest, type WireRequest } from "../wire/index.ts";
import type { ModelInfo } from "./api.ts";

const UNPACK = { gzip: gunzipSync, zstd: zstdDecompressSync };

/** Undefined for a request that forerun cannot fork. The request itself is left unread. */
export async function wireRequestOf(request: Request): Promise<WireRequest | undefined> {
  const headers = new Headers(request.headers);
  const encoding = headers.get("content-encoding");
  const sent = new Uint8Array(await request.clone().arrayBuffer());
  const packed = encoding === "gzip" || encoding === "zstd";
  if (packed) headers.delete("content-encoding");
  const body = packed ? UNPACK[encoding](sent) : sent;
  return readRequest({ url: request.url, headers, body, fitsLimit: true });
}

export function priced(usage: Usage | undefined, model: ModelInfo | undefined): Usage | undefined {
  const price = usage && model?.cost.findLast(({ tier }) => usage.input > (tier?.size ?? -1));
  if (!usage || !price || price.input + price.output === 0) return usage;
  const { input, output, cached = 0, cacheWritten = 0 } = usage;
  const cache: { read: number; write?: number } = price.cache;
  // A provider with no price for cache writes charges them as plain input.
  const writing = cacheWritten * (cache.write || price.input);
  const prompt = (input - cached - cacheWritten) * price.input + cached * cache.read + writing;
  return { ...usage, cost: (prompt + output * price.output) / 1e6 };
}

/**
 * The provider's name for the fast model. A fork goes to the conversation's own address with its own key, so the
 * fast model must be reached the same way.
 */
export function findFastModel(
  name: string,
  main: ModelInfo,
  models: readonly ModelInfo[],
): { modelID: string } | { problem: string } {
  const named = models.filter(({ providerID, id }) => name === id || name === `${providerID}/${id}`);
  const found = named.find((model) => model.providerID === main.providerID && model.package === main.package);
  if (found) return found;
  return {
    problem:
      named.length > 0
        ? `"${name}" is not served by ${main.providerID} as ${main.id} is`
        : `unknown model "${name}"`,
  };
}
