// The parts of OpenCode's server plugin API that forerun uses. `@opencode/plugin` has all of it, but would add
// about 200 MB to a build from git for its types alone.

export interface ModelRef {
  providerID: string;
  id: string;
  variant?: string;
}

export interface ModelInfo extends ModelRef {
  /** The provider's own name for it. */
  modelID: string;
  package?: string;
  /** Dollars for a million tokens. Rows after the first apply above a size of prompt. */
  cost: readonly {
    tier?: { size: number };
    input: number;
    output: number;
    cache: { read: number; write: number };
  }[];
  limit: { context: number; input?: number; output: number };
}

export interface Rule {
  action: string;
  resource: string;
  effect: "allow" | "ask" | "deny";
}

/** Who makes a call. */
export interface Caller {
  sessionID: string;
  agent: string;
  messageID: string;
  id: string;
}

export interface CallContext extends Caller {
  signal: AbortSignal;
  progress(update: Record<string, unknown>): Promise<void>;
}

export interface Outcome {
  output?: unknown;
  content?: string | readonly { type: string; text?: string }[];
  metadata?: Record<string, unknown>;
}

export type Input = Record<string, unknown>;
export type Execute = (input: Input, context: CallContext) => Promise<Outcome>;

/** A tool's request for permission. */
export interface Question {
  sessionID: string;
  agent?: string;
  action: string;
  resources: readonly string[];
  metadata?: Record<string, unknown>;
  source?: { type: "tool"; messageID: string; id: string };
}

export interface Evaluation extends Question {
  effect: Rule["effect"];
}

export interface ToolEvent extends Caller {
  tool: string;
  input: unknown;
  /** After the call, one of these two is set. */
  result?: Outcome;
  error?: { message: string };
}

export interface ShellStart {
  command: string;
  cwd: string;
  /** In milliseconds. Zero is no limit. */
  timeout: number;
  shell: string;
  env: Record<string, string | undefined>;
}

export interface ModelCall {
  sessionID: string;
  agent: string;
  model: ModelRef;
  kind: "primary" | "compaction" | "title" | "generate";
}

export interface HostEvent {
  type: string;
  data: {
    sessionID?: string;
    /** A request for permission, or a call. */
    id?: string;
    requestID?: string;
    source?: { id: string };
    form?: { id: string; sessionID: string; metadata?: { kind?: string; tool?: { id: string } } };
    model?: ModelRef;
    item?: { type: string };
  };
}

type Hooks<Events> = {
  hook<Name extends keyof Events>(name: Name, hear: (event: Events[Name]) => unknown): Promise<unknown>;
};

export interface ServerApi {
  location: { directory: string; workspaceID?: string; project: { directory: string } };
  options: Record<string, unknown>;
  agent: { get(input: { agentID: string }): Promise<{ data: { permissions: readonly Rule[] } }> };
  model: { list(): Promise<{ data: readonly ModelInfo[] }> };
  event: { subscribe(options: { types: readonly string[]; signal: AbortSignal }): AsyncIterable<HostEvent> };
  storage: {
    get(key: string): Promise<unknown>;
    set(key: string, value: unknown): Promise<void>;
    remove(key: string): Promise<void>;
  };
  session: Hooks<{
    prompt: { sessionID: string; prompt: { text: string } };
    "http.request": ModelCall & { request: Request };
    "http.response": ModelCall & { request: Request; response: Response };
    "experimental.ws.handshake": ModelCall;
  }> & {
    prompt(input: { sessionID: string; text: string }): Promise<unknown>;
    get(input: { sessionID: string }): Promise<{ parentID?: string; permissions?: readonly Rule[] }>;
  };
  permission: Hooks<{ evaluate: Evaluation }> & {
    /** Asks the user if the rules say so. Rejects unless the call may go on. */
    assert(question: Question & { save?: readonly string[] }): Promise<void>;
  };
  shell: Hooks<{ "create.before": ShellStart }>;
  tool: Hooks<{
    "execute.before": ToolEvent;
    "execute.after": ToolEvent;
  }> & {
    list?(): Promise<readonly { id: string; execute: Execute }[]>;
    transform(
      edit: (tools: { update(id: string, change: (tool: { execute: Execute }) => void): void }) => void,
    ): Promise<unknown>;
  };
  rpc: {
    register(
      definition: object,
      methods: Record<string, (input: never) => Promise<object>>,
    ): Promise<{ events: { emit(name: string, data: object): Promise<void> } }>;
  };
}
