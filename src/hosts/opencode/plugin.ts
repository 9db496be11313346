import { printable } from "../../base/printable.ts";
import type { Execute, HostEvent, ModelCall, ServerApi } from "./api.ts";
import { Conversation, type Shared } from "./conversation.ts";
import { LINK, type Message, type Reply } from "./link.ts";
import { Interceptor } from "./permissions/interceptor.ts";
import { WRAPPED } from "./tools/live-calls.ts";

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
  "session.tool.failed": (it, { id = "" }) => it.calls.ended(id),
  "permission.asked": (it, { id = "", source }) => source && it.calls.asked(id, source.id),
  "permission.replied": (it, { requestID = "" }) => it.calls.replied(requestID),
};

const ENDINGS = ["session.deleted", "session.moved"];

function overWebSocket(conversation: Conversation, provider: string): void {
  const setting = `"providers": { ${JSON.stringify(provider)}: { "settings": { "transport": "http" } } }`;
  conversation.unseen(
    `${provider} is reached by WebSocket: set its transport to "http"`,
    `forerun is idle, since OpenCode reaches ${provider} by WebSocket. To use it, add to opencode.json: ${setting}`,
  );
}

/** forerun in one project folder: hands each of OpenCode's hooks to its conversation, and contains every fault. */
export class Plugin {
  readonly #api: ServerApi;
  readonly #real = new Map<string, Execute>();
  readonly #shared: Shared;
  /** A sub-agent's session has none: nobody prompts it, and its questions are asked as without forerun. */
  readonly #conversations = new Map<string, Promise<Conversation | undefined>>();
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
    const types = [...Object.keys(EVENTS), ...ENDINGS];
    void this.#listen(event.subscribe({ types, signal: this.#closed.signal })).catch(() => {});
    await this.#hookTools().catch(() => {});

    const inTurn = (event: ModelCall, act: (conversation: Conversation) => unknown): unknown =>
      event.kind === "primary" && this.#with(this.#open(event.sessionID), act);
    await session.hook("prompt", ({ sessionID, prompt }) =>
      this.#with(this.#open(sessionID), (it) => it.prompted(prompt.text)),
    );
    // A request is replaced only once its response can be.
    await session.hook("http.response", (event) => inTurn(event, (it) => it.responded(event)));
    await session.hook("http.request", (event) => inTurn(event, (it) => it.requested(event)));
    await session
      .hook("experimental.ws.handshake", (event) =>
        inTurn(event, (it) => overWebSocket(it, event.model.providerID)),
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
      this.#with(this.#conversations.get(event.sessionID), (it) => it.calls.after(event)),
    );
    await tool.hook("execute.before", (event) =>
      this.#with(this.#conversations.get(event.sessionID), (it) => it.calls.before(event)),
    );
    await tool.transform((tools) => {
      for (const name of WRAPPED) {
        tools.update(name, (each) => {
          const real = each.execute;
          this.#real.set(name, real);
          each.execute = async (input, context) => {
            const conversation = await this.#conversations.get(context.sessionID);
            return conversation?.calls.execute(name, { tool: real, input, context }) ?? real(input, context);
          };
        });
      }
    });
  }

  async #listen(events: AsyncIterable<HostEvent>): Promise<void> {
    for await (const { type, data } of events) {
      const sessionID = data?.sessionID ?? "";
      const hear = EVENTS[type];
      if (hear) void this.#with(this.#conversations.get(sessionID), (it) => hear(it, data));
      // Some versions send every event, whatever was subscribed to.
      else if (ENDINGS.includes(type)) await this.#forget(sessionID);
      if (type === "session.deleted") await this.#api.storage.remove(sessionID).catch(() => {});
    }
  }

  async #told({ sessionID, action }: Message): Promise<Reply> {
    const conversation = await this.#open(sessionID);
    return asJson((await conversation?.take(action)) ?? {});
  }

  #open(id: string): Promise<Conversation | undefined> {
    const known = this.#conversations.get(id);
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
    if (!session) this.#conversations.delete(id);
    return session && !session.parentID ? Conversation.open(id, this.#shared) : undefined;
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
