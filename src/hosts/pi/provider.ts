import type {
  Api,
  AssistantMessageEventStream,
  Model,
  SimpleStreamOptions,
  TranscriptContext,
} from "@earendil-works/pi-ai";
import type { ExtensionAPI, ModelRegistry } from "@earendil-works/pi-coding-agent";

export type Stream = (
  model: Model<Api>,
  context: TranscriptContext,
  options?: SimpleStreamOptions,
) => AssistantMessageEventStream;

/** Puts a function in front of the current model's provider, and can leave pi's registry as it found it. */
export class ProviderTap {
  readonly #pi: ExtensionAPI;
  readonly #registry: ModelRegistry;
  readonly #wrap: (inner: Stream) => Stream;
  #tapped: { id: string; api: Api; stream: Stream; restore(): void } | undefined;

  constructor(pi: ExtensionAPI, registry: ModelRegistry, wrap: (inner: Stream) => Stream) {
    this.#pi = pi;
    this.#registry = registry;
    this.#wrap = wrap;
  }

  follow({ provider: id, api }: Model<Api>): void {
    if (this.#tapped?.id === id && this.#tapped.api === api && this.#inPlace()) return;
    this.remove();
    const provider = this.#registry.getProvider(id);
    if (!provider) return;
    const native = this.#registry.getRegisteredNativeProvider(id);
    const config = this.#registry.getRegisteredProviderConfig(id);
    const stream = this.#wrap((...args) => provider.streamSimple(...args));
    // A config merges into another extension's config, but has one `api` and displaces a native provider.
    if (native || (config?.api && config.api !== api)) {
      // A proxy, since a spread would lose the methods and private fields of a class's instance.
      const tapped = new Proxy(provider, {
        get(target, key) {
          const value: unknown = Reflect.get(target, key);
          return key === "streamSimple" ? stream : typeof value === "function" ? value.bind(target) : value;
        },
      });
      this.#pi.registerProvider(tapped);
    } else this.#pi.registerProvider(id, { api, streamSimple: stream });
    const restore = (): void => {
      this.#pi.unregisterProvider(id);
      if (native) this.#pi.registerProvider(native);
      else if (config) this.#pi.registerProvider(id, config);
    };
    this.#tapped = { id, api, stream, restore };
  }

  remove(): void {
    if (this.#inPlace()) this.#tapped?.restore();
    this.#tapped = undefined;
  }

  #inPlace(): boolean {
    if (!this.#tapped) return false;
    const { id, stream } = this.#tapped;
    const registered =
      this.#registry.getRegisteredNativeProvider(id) ?? this.#registry.getRegisteredProviderConfig(id);
    return registered?.streamSimple === stream;
  }
}
