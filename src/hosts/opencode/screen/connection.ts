import { type Action, HEARTBEAT_MS, type HostSettings, LINK, type Reply, type View } from "../link.ts";
import type { ConfigEntry, Location, TerminalApi } from "./api.ts";

/** How many of the conversations shown last keep their suggestions and their work. */
const ATTENDED = 6;
/** A long notice, such as one with a setting to copy, stays for longer. */
const NOTICE_MS = 8000;
const MS_PER_CHARACTER = 120;

/** The terminal's connection to forerun in the server. If that is gone, nothing is drawn and every key is OpenCode's. */
export class Connection {
  readonly #api: TerminalApi;
  readonly #remote: ReturnType<TerminalApi["client"]["rpc"]>;
  readonly #onView: (view?: View) => void;
  /** The conversations that this terminal has shown, the latest last. */
  readonly #views = new Map<string, View | undefined>();
  readonly #heartbeat: NodeJS.Timeout;
  readonly #stopListening: () => void;
  /** Messages go one at a time, so that keys arrive in order. */
  #sent: Promise<unknown> = Promise.resolve();

  constructor(api: TerminalApi, onView: (view?: View) => void) {
    this.#api = api;
    this.#remote = api.client.rpc(LINK);
    this.#onView = onView;
    this.#stopListening = this.#remote.events.on("view", ({ data }) => this.#show(data));
    this.#heartbeat = setInterval(() => {
      for (const id of this.#views.keys()) void this.#attend(id);
    }, HEARTBEAT_MS).unref();
  }

  viewOf(sessionID: string): View | undefined {
    return this.#views.get(sessionID);
  }

  open(sessionID: string): void {
    const known = this.#views.has(sessionID);
    const view = this.#views.get(sessionID);
    this.#views.delete(sessionID);
    this.#views.set(sessionID, view);
    for (const old of [...this.#views.keys()].slice(0, -ATTENDED)) this.#views.delete(old);
    if (!known) void this.#attend(sessionID);
  }

  /** Undefined if the server did not answer. */
  tell(sessionID: string, action: Action): Promise<Reply | undefined> {
    const send = (): Promise<Reply> =>
      this.#remote.tell(
        { sessionID, action },
        { location: this.#locationOf(sessionID), signal: AbortSignal.timeout(HEARTBEAT_MS) },
      );
    const reply = this.#sent.then(send).then(
      (reply) => {
        if (reply.view) this.#show(reply.view);
        return reply;
      },
      () => {
        if (this.#views.has(sessionID)) this.#views.set(sessionID, undefined);
        this.#onView();
        return undefined;
      },
    );
    this.#sent = reply;
    return reply;
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    this.#stopListening();
    await Promise.all([...this.#views.keys()].map((id) => this.tell(id, { type: "leave" })));
  }

  async #attend(sessionID: string): Promise<void> {
    const host = await this.#api.client.config
      .get({ location: this.#locationOf(sessionID) })
      .then(hostSettingsIn)
      .catch(() => undefined);
    if (host) await this.tell(sessionID, { type: "attend", host });
  }

  #locationOf(sessionID: string): Location | undefined {
    const location = this.#api.data.session.get(sessionID)?.location;
    return location && { ...location };
  }

  #show(view: View): void {
    if (!this.#views.has(view.sessionID)) return;
    for (const message of view.notices) {
      const duration = Math.max(NOTICE_MS, message.length * MS_PER_CHARACTER);
      this.#api.ui.toast.show({ message, variant: "info", duration });
    }
    if (view.serial >= (this.#views.get(view.sessionID)?.serial ?? 0)) this.#views.set(view.sessionID, view);
    this.#onView(view);
  }
}

/** The last file to set a key wins. The numbers are OpenCode's defaults. */
function hostSettingsIn(entries: readonly ConfigEntry[]): HostSettings {
  const files = entries.flatMap(({ info }) => info ?? []);
  const limits = files.findLast((file) => file.tool_output)?.tool_output;
  return {
    formats: Boolean(files.findLast((file) => file.formatter !== undefined)?.formatter),
    maxLines: limits?.max_lines ?? 2000,
    maxBytes: limits?.max_bytes ?? 51_200,
  };
}
