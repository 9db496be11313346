import type {
  Api,
  AssistantMessageEventStream,
  Model,
  SimpleStreamOptions,
  TranscriptContext,
} from "@earendil-works/pi-ai";
import type { ModelRegistry } from "@earendil-works/pi-coding-agent";

export type Stream = (
  model: Model<Api>,
  context: TranscriptContext,
  options?: SimpleStreamOptions,
) => AssistantMessageEventStream;

/**
 * Wraps `streamSimple` on the provider object itself. Registering a provider instead would also reroute its
 * `stream`, which drops the options of other extensions' calls, and would displace or freeze their providers.
 */
export class ProviderTap {
  readonly #registry: ModelRegistry;
  readonly #wrap: (inner: Stream) => Stream;
  #tapped: { provider: { streamSimple: Stream }; inner: Stream; outer: Stream } | undefined;

  constructor(registry: ModelRegistry, wrap: (inner: Stream) => Stream) {
    this.#registry = registry;
    this.#wrap = wrap;
  }

  /** Call it before each request: pi makes its providers anew whenever one is registered or refreshed. */
  follow(model: Model<Api>): void {
    const provider = this.#registry.getProvider(model.provider);
    if (provider === this.#tapped?.provider) return;
    this.remove();
    if (!provider) return;
    const inner = provider.streamSimple;
    const outer = this.#wrap(inner.bind(provider));
    if (Reflect.set(provider, "streamSimple", outer)) this.#tapped = { provider, inner, outer };
  }

  remove(): void {
    const tapped = this.#tapped;
    if (tapped && tapped.provider.streamSimple === tapped.outer) tapped.provider.streamSimple = tapped.inner;
    this.#tapped = undefined;
  }
}
