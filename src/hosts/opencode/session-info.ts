import type { Execute, ModelCall, ModelInfo, ModelRef, Rule, ServerApi } from "./api.ts";

/** OpenCode compacts a conversation somewhat before the model's window is full. */
const COMPACTS_AT = 0.85;
/** The share of the window that OpenCode fills. */
const USABLE = 0.99;

/** What OpenCode has said of one conversation's agent, model, rules and tools, as of its last request. */
export class SessionInfo {
  agent = "";
  promptTokens: number | undefined;
  chosen: ModelRef | undefined;
  models: readonly ModelInfo[] = [];
  /** With none, every file is asked about. */
  rules: readonly Rule[] = [];
  tools: readonly { id: string; execute: Execute }[] = [];
  readonly #api: ServerApi;
  readonly sessionID: string;

  constructor(api: ServerApi, sessionID: string) {
    this.#api = api;
    this.sessionID = sessionID;
  }

  get model(): ModelInfo | undefined {
    const { chosen } = this;
    return this.models.find(({ providerID, id }) => providerID === chosen?.providerID && id === chosen.id);
  }

  get contextLimit(): number | undefined {
    const limit = this.model?.limit;
    const window = limit?.input ?? limit?.context;
    return window ? window * COMPACTS_AT : undefined;
  }

  /** The tokens that the window has left after the last prompt. */
  get room(): number | undefined {
    const window = this.model?.limit.context;
    return window && this.promptTokens ? window * USABLE - this.promptTokens : undefined;
  }

  /** A model of the same provider, by the provider's own name for it. */
  named(name: string): ModelInfo | undefined {
    return this.models.find(
      ({ providerID, modelID }) => providerID === this.chosen?.providerID && modelID === name,
    );
  }

  /** Whether the last request went to another model than this. */
  differsFrom(model: ModelRef): boolean {
    const key = ({ providerID, id, variant = "default" }: ModelRef): string =>
      `${providerID}/${id}#${variant}`;
    return this.chosen !== undefined && key(this.chosen) !== key(model);
  }

  /** Call it while the model answers, so that the turn does not wait for it. */
  async learn({ agent, model }: Pick<ModelCall, "agent" | "model">): Promise<void> {
    const api = this.#api;
    const known = this.model?.id === model.id && this.model.providerID === model.providerID;
    const [own, session, models, tools] = await Promise.all([
      api.agent.get({ agentID: agent }),
      api.session.get({ sessionID: this.sessionID }),
      known ? { data: this.models } : api.model.list(),
      api.tool?.list?.() ?? [],
    ]);
    this.rules = [...own.data.permissions, ...(session.permissions ?? [])];
    this.chosen = model;
    this.models = models.data;
    this.tools = tools;
  }
}
