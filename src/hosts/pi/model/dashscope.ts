import type { Api, Model, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { DASHSCOPE_CACHE_HEADER } from "../../kit/cache-markers.ts";

/** DashScope caches only where a request asks for it, and pi does not ask by default. */
export function withCacheMarkers(
  model: Model<Api>,
  options: SimpleStreamOptions,
): [Model<Api>, SimpleStreamOptions] {
  const isDashScope = /dashscope|\.aliyuncs\.com/i.test(`${model.provider} ${model.baseUrl}`);
  if (!isDashScope || model.api !== "openai-completions" || options.cacheRetention === "none")
    return [model, options];
  const { compat } = model as Model<"openai-completions">;
  return [
    { ...model, compat: { cacheControlFormat: "anthropic", ...compat } } as Model<Api>,
    { ...options, headers: { ...DASHSCOPE_CACHE_HEADER, ...options.headers } },
  ];
}
