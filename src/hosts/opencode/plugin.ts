import { printable } from "../../index.ts";
import type { Execute, HostEvent, ModelCall, ServerApi } from "./api.ts";
import { Conversation, type Shared, type Unseen } from "./conversation.ts";
import { LINK, type Message, type Reply } from "./link.ts";
import { Gate } from "./permissions/gate.ts";
import { Rebuilder } from "./rebuilder.ts";
import { AHEAD_TOOLS, type ToolName } from "./tools/ahead.ts";

/** The server lives for days. Beyond this many, conversations that are idle and unattended are closed. */
const KEPT_CONVERSATIONS = 16;

const EVENTS: Record<string, (conversation: Conversation, data: HostEvent["data"]) => unknown> = {
  "session.execution.succeeded": (it) => it.ended(true),
  "session.execution.failed": (it) => it.ended(false),
  "session.execution.interrupted": (it) => it.ended(false),
  "session.model.selected": (it, { model }) => model && it.between.selected(model),
  "session.agent.selected": (it) => it.between.lost("the agent changed"),
  "session.permissions": (it) => it.between.lost("the permissions changed"),
  "session.compaction.started": (it) => it.between.changing("the conversation was compacted"),
  "session.compaction.ended": (it) => it.between.changed(),
  "session.compaction.failed": (it) => it.between.changed(),
  "session.shell.started": (it) => it.between.changing("you ran a command"),
  "session.inbox.enqueued": (it, { inboxID = "", item }) =>
    item?.type === "synthetic" && it.between.noted(inboxID, item.payload?.text ?? ""),
  "session.inbox.cancelled": (it, { inboxID = "" }) => it.between.unnoted(inboxID),
  "session.inbox.delivered": (it, { inboxID = "" }) => it.between.unnoted(inboxID),
  "session.revert.staged": (it) => it.between.undone("a turn was undone"),
  "session.revert.cleared": (it) => it.between.undone("a turn was redone"),
  "permission.asked": (it, { source }) => source && it.tools.asked(source.id),
};

function overWebSocket(provider: string): Unseen {
  const setting = JSON.stringify({ [provider]: { settings: { transport: "http" } } });
  return {
    reason: `${provider} is reached by WebSocket: set its transport to "http"`,
    advice: `forerun is idle, since OpenCode reaches ${provider} by WebSocket. To use it, add to opencode.json: "providers": ${setting.replace(/[:{]|(?=})/g, "$& ")}`,
  };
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
    const [gate, rebuilder] = [new Gate(api), new Rebuilder(api)];
    this.#shared = { api, gate, rebuilder, real: this.#real, advised: new Set(), publish() {} };
  }

  async install({ tools }: { tools: boolean }): Promise<void> {
    const { session, rpc } = this.#api;
    const link = await rpc.register(LINK, { tell: (message: Message) => this.#told(message) });
    this.#shared.publish = (view) => void link.events.emit("view", view).catch(() => {});
    await this.#shared.gate.install();
    if (tools) await Promise.all([this.#serveTools(), this.#shared.rebuilder.install()]);

    const inTurn = (event: ModelCall, act: (conversation: Conversation) => unknown): unknown =>
      event.kind === "primary" && this.#with(this.#open(event.sessionID), act);
    await session.hook("prompt", ({ sessionID, prompt }) =>
      this.#with(this.#open(sessionID), (it) => it.prompted(prompt.text)),
    );
    await session.hook("http.request", (event) => inTurn(event, (it) => it.requested(event)));
    await session.hook("http.response", (event) => inTurn(event, (it) => it.responded(event)));
    await session.hook("experimental.ws.handshake", (event) =>
      inTurn(event, (it) => it.unseen(overWebSocket(event.model.providerID))),
    );
    void this.#listen().catch(() => {});
  }

  async close(): Promise<void> {
    this.#closed.abort();
    const { gate, rebuilder } = this.#shared;
    // The gate waits for a listed tool, which stops only when its conversation is closed.
    const closing = [gate.close(), rebuilder.close()];
    await Promise.all([...closing, ...[...this.#conversations.keys()].map((id) => this.#forget(id))]);
  }

  async #serveTools(): Promise<void> {
    const { tool } = this.#api;
    await tool.transform((tools) => {
      for (const name of Object.keys(AHEAD_TOOLS) as ToolName[]) {
        tools.update(name, (each) => {
          const real = each.execute;
          this.#real.set(name, real);
          each.execute = async (input, context) => {
            const conversation = await this.#conversations.get(context.sessionID);
            return conversation
              ? conversation.tools.execute(name, real, input, context)
              : real(input, context);
          };
        });
      }
    });
    await tool.hook(
      "execute.before",
      ({ sessionID, tool: name, input, id }) =>
        this.#real.has(name) ||
        this.#with(this.#conversations.get(sessionID), (it) => it.tools.beforeOther(name, input, id)),
    );
    await tool.hook("execute.after", ({ sessionID, tool: name, input, id, result }) => {
      if (result)
        void this.#with(this.#conversations.get(sessionID), (it) => it.tools.ended(name, input, id, result));
    });
  }

  async #listen(): Promise<void> {
    const types = [...Object.keys(EVENTS), "session.deleted", "session.moved"];
    for await (const { type, data } of this.#api.event.subscribe({ types, signal: this.#closed.signal })) {
      const { sessionID = "" } = data;
      const hear = EVENTS[type];
      if (hear) void this.#with(this.#conversations.get(sessionID), (it) => hear(it, data));
      else await this.#forget(sessionID);
      if (type === "session.deleted") await this.#api.storage.remove(sessionID).catch(() => {});
    }
  }

  async #told({ sessionID, action }: Message): Promise<Reply> {
    const reply = await (await this.#open(sessionID))?.desk.take(action);
    return JSON.parse(JSON.stringify(reply ?? {}));
  }

  #open(id: string): Promise<Conversation | undefined> {
    const known = this.#conversations.get(id);
    if (known || this.#closed.signal.aborted) return known ?? Promise.resolve(undefined);
    const opening = this.#api.session
      .get({ sessionID: id })
      .then(
        ({ parentID }) => (parentID ? undefined : Conversation.open(id, this.#shared)),
        // The session has been deleted, or is still being made.
        () => void this.#conversations.delete(id),
      )
      .catch((error: unknown) => {
        const notices = [printable(`forerun could not start, and OpenCode goes on without it: ${error}`)];
        this.#shared.publish({ sessionID: id, serial: Date.now(), notices });
        return undefined;
      });
    this.#conversations.set(id, opening);
    for (const old of [...this.#conversations.keys()].slice(0, -KEPT_CONVERSATIONS))
      void this.#conversations.get(old)?.then((it) => (it?.busy ? undefined : this.#forget(old)));
    return opening;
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
      conversation?.desk.failed(error);
    }
  }
}
