import { printable } from "../../base/printable.ts";
import type { AgentLoop } from "./agent-loop.ts";
import type { Execute, HostEvent, ModelCall, ServerApi } from "./api.ts";
import { Conversation, type Shared } from "./conversation.ts";
import { LINK, type Message, type Reply } from "./link.ts";
import { Interceptor } from "./permissions/interceptor.ts";
import { type LiveCalls, WRAPPED } from "./tools/live-calls.ts";

/** The server lives for days. Beyond this many, conversations that are idle and unattended are closed. */
const KEPT_CONVERSATIONS = 16;

const EVENTS: Record<string, (conversation: Conversation, data: HostEvent["data"]) => unknown> = {
  "session.execution.succeeded": (it) => it.ended(true),
  "session.execution.failed": (it) => it.ended(false),
  "session.execution.interrupted": (it) => it.ended(false),
  "session.model.selected": (it, { model }) => model && it.chose(model),
  "session.agent.selected": (it) => it.changed("agent"),
  "session.permissions": (it) => it.permissionsChanged(),
  "session.compaction.started": (it) => it.changed("compaction"),
  "session.shell.started": (it) => it.changed("command"),
  "session.inbox.enqueued": (it, { item }) => item?.type === "synthetic" && it.changed("messages"),
  "session.revert.staged": (it) => it.changed("rewind"),
  "session.revert.cleared": (it) => it.changed("rewind"),
};

/** These count in a sub-agent's session too. */
const CALL_EVENTS: Record<string, (calls: LiveCalls, data: HostEvent["data"]) => unknown> = {
  "session.tool.failed": (calls, { id = "" }) => calls.ended(id),
  "permission.asked": (calls, { id = "", source }) => source && calls.asked(id, source.id),
  "permission.replied": (calls, { requestID = "" }) => calls.replied(requestID),
  "form.created": (calls, { form }) =>
    form?.metadata?.kind === "question" && calls.asked(form.id, form.metadata.tool?.id ?? ""),
  "form.replied": (calls, { id = "" }) => calls.replied(id),
  "form.cancelled": (calls, { id = "" }) => calls.replied(id),
};

const ENDINGS = ["session.deleted", "session.moved"];
const RUN_ENDED = /^session\.(execution\.(succeeded|failed|interrupted)|deleted|moved)$/;

function overWebSocket(loop: AgentLoop, provider: string): void {
  const setting = `"providers": { ${JSON.stringify(provider)}: { "settings": { "transport": "http" } } }`;
  loop.missed(
    `${provider} is reached by WebSocket: set its transport to "http"`,
    `forerun is idle, since OpenCode reaches ${provider} by WebSocket. To use it, add to opencode.json: ${setting}`,
  );
}

/** forerun in one project folder: hands each of OpenCode's hooks to its conversation, and contains every fault. */
export class Plugin {
  readonly #api: ServerApi;
  readonly #real = new Map<string, Execute>();
  readonly #shared: Shared;
  readonly #conversations = new Map<string, Promise<Conversation | undefined>>();
  /** For each sub-agent's session, the user's session in which its questions are shown. */
  readonly #parents = new Map<string, string>();
  readonly #closed = new AbortController();

  constructor(api: ServerApi) {
    this.#api = api;
    const interceptor = new Interceptor(api);
    this.#shared = { api, interceptor, real: this.#real, advised: new Set(), publish() {} };
  }

  /** Rejects if the plugin API lacks what suggestions need. Without what tools need, every call is a boundary. */
  async install(): Promise<void> {
    const { session, rpc, event } = this.#api;
    const link = await rpc.register(LINK, { tell: (message: Message) => this.#told(message) });
    this.#shared.publish = (view) => void link.events.emit("view", asJson(view)).catch(() => {});
    const types = [...Object.keys({ ...EVENTS, ...CALL_EVENTS }), ...ENDINGS];
    void this.#listen(event.subscribe({ types, signal: this.#closed.signal })).catch(() => {});
    await this.#hookTools().catch(() => {});

    const inTurn = (event: ModelCall, act: (conversation: Conversation) => unknown): unknown =>
      event.kind === "primary" && this.#with(this.#open(event.sessionID), act);
    await session.hook("prompt", ({ sessionID, prompt }) =>
      this.#with(this.#open(sessionID), (it) => this.#parents.has(sessionID) || it.prompted(prompt.text)),
    );
    // A request is replaced only once its response can be.
    await session.hook("http.response", (event) =>
      inTurn(event, (it) => it.loopOf(event.sessionID)?.responded(event)),
    );
    await session.hook("http.request", (event) =>
      inTurn(event, (it) => it.requesting(event.sessionID).requested(event)),
    );
    await session
      .hook("experimental.ws.handshake", (event) =>
        inTurn(event, (it) => overWebSocket(it.requesting(event.sessionID), event.model.providerID)),
      )
      .catch(() => {});
  }

  async close(): Promise<void> {
    this.#closed.abort();
    // The interceptor waits for a listed tool, which stops only when its conversation is closed.
    const intercepting = this.#shared.interceptor.close();
    await Promise.all([intercepting, ...[...this.#conversations.keys()].map((id) => this.#forget(id))]);
  }

  async #hookTools(): Promise<void> {
    const { tool } = this.#api;
    await this.#shared.interceptor.install();
    await tool.hook("execute.after", (event) =>
      this.#withCalls(event.sessionID, (calls) => calls.after(event)),
    );
    await tool.hook("execute.before", (event) =>
      this.#withCalls(event.sessionID, (calls) => calls.before(event)),
    );
    await tool.transform((tools) => {
      for (const name of WRAPPED) {
        tools.update(name, (each) => {
          const real = each.execute;
          this.#real.set(name, real);
          each.execute = async (input, context) => {
            const loop = (await this.#known(context.sessionID))?.loopOf(context.sessionID);
            return loop?.calls.execute(name, { tool: real, input, context }) ?? real(input, context);
          };
        });
      }
    });
  }

  async #listen(events: AsyncIterable<HostEvent>): Promise<void> {
    for await (const { type, data } of events) {
      const sessionID = data?.sessionID ?? data?.form?.sessionID ?? "";
      const hear = EVENTS[type];
      const hearInCalls = CALL_EVENTS[type];
      if (hearInCalls) void this.#withCalls(sessionID, (calls) => hearInCalls(calls, data));
      else if (this.#parents.has(sessionID)) {
        if (RUN_ENDED.test(type)) void this.#subAgentEnded(sessionID);
      } else if (hear) void this.#with(this.#conversations.get(sessionID), (it) => hear(it, data));
      // Some versions send every event, whatever was subscribed to.
      else if (ENDINGS.includes(type)) await this.#forget(sessionID);
      if (type === "session.deleted") await this.#api.storage.remove(sessionID).catch(() => {});
    }
  }

  async #told({ sessionID, action }: Message): Promise<Reply> {
    const conversation = await this.#open(sessionID);
    if (this.#parents.has(sessionID)) return {};
    return asJson((await conversation?.take(action)) ?? {});
  }

  /** A sub-agent's session belongs to its parent's conversation. */
  #known(id: string): Promise<Conversation | undefined> | undefined {
    return this.#conversations.get(this.#parents.get(id) ?? id);
  }

  #open(id: string): Promise<Conversation | undefined> {
    const known = this.#known(id);
    if (known || this.#closed.signal.aborted) return known ?? Promise.resolve(undefined);
    const opening = this.#start(id).catch((error: unknown) => {
      const notices = [printable(`forerun could not start, and OpenCode goes on without it: ${error}`)];
      this.#shared.publish({ sessionID: id, serial: Date.now(), notices });
      return undefined;
    });
    this.#conversations.set(id, opening);
    for (const old of [...this.#conversations.keys()].slice(0, -KEPT_CONVERSATIONS))
      void this.#conversations.get(old)?.then((it) => (it?.busy ? undefined : this.#forget(old)));
    return opening;
  }

  async #start(id: string): Promise<Conversation | undefined> {
    const session = await this.#api.session.get({ sessionID: id }).catch(() => undefined);
    // The session has been deleted, or is still being made.
    if (!session || session.parentID) this.#conversations.delete(id);
    if (!session?.parentID) return session && Conversation.open(id, this.#shared);
    this.#parents.set(id, this.#parents.get(session.parentID) ?? session.parentID);
    return this.#known(id);
  }

  async #subAgentEnded(id: string): Promise<void> {
    const conversation = this.#known(id);
    this.#parents.delete(id);
    await this.#with(conversation, (it) => it.subAgentEnded(id));
  }

  #withCalls(id: string, act: (calls: LiveCalls) => unknown): Promise<void> {
    return this.#with(this.#known(id), (it) => {
      const loop = it.loopOf(id);
      return loop && act(loop.calls);
    });
  }

  async #forget(id: string): Promise<void> {
    const conversation = this.#conversations.get(id);
    this.#conversations.delete(id);
    await this.#with(conversation, (it) => it.close());
  }

  /** A hook that throws would fail the user's turn. */
  async #with(
    opening: Promise<Conversation | undefined> | undefined,
    act: (conversation: Conversation) => unknown,
  ): Promise<void> {
    const conversation = await opening;
    try {
      if (conversation) await act(conversation);
    } catch (error) {
      conversation?.failed(error);
    }
  }
}

/** OpenCode refuses a field that is undefined. */
function asJson<T>(value: T): T {
  return JSON.parse(JSON.stringify(value));
}
