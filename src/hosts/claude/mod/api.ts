// The parts of Claude Code's mod API that forerun uses.
import type { Block, Checked, Counts, Facts, Forked } from "./protocol.ts";

export interface HttpInit {
  method?: string;
  headers?: Record<string, string>;
  body?: unknown;
  socketPath?: string;
  timeoutMs?: number;
}

export interface Viewport {
  columns: number;
  rows: number;
  isFullscreen?: boolean;
}

interface State {
  mode: string;
  rules: { rules: Facts["rules"] };
  plugins: { name: string; scope: string; state: string }[];
}

type Draw = (props: Block) => unknown;

export interface Api {
  plugin: { name: string; root: string };
  http: { fetch(url: string, init: HttpInit): Promise<{ ok: boolean; text: string }> };
  process: {
    open(request: { argv: string[] }): Promise<{ token: unknown }>;
    read(child: { token: unknown }): Promise<{ stream?: string; text?: string; exit?: unknown }>;
    signal(child: { token: unknown; signal: "SIGKILL" }): Promise<void>;
    close(child: { token: unknown }): Promise<void>;
  };
  model: { complete(request: Block, options: { signal: AbortSignal }): Promise<Forked> };
  tool: { check(call: { tool: string; input: unknown }): Promise<Pick<Checked, "decision">> };
  state: {
    get<Key extends keyof State>(ref: { plugin: "engine"; key: Key }): Promise<{ value?: State[Key] }>;
  };
  settings: { read(what: { source: "policy" } | { key: string }): Promise<unknown> };
  session: {
    cwd(): Promise<string>;
    id(): Promise<string>;
    root(): Promise<string>;
    version(): Promise<{ version: string }>;
    info(): Promise<{ isHosted?: boolean; isWorkspaceRemote?: boolean; dataRules?: string[] }>;
    messages(which: Block): Promise<{ role: string; content: Block[] }[] | { deny: string }>;
  };
  prompt: {
    read(): Promise<{ text: string }>;
    suggest(input: { text: string }): Promise<unknown>;
    fill(input: { text: string }): Promise<unknown>;
    submit(input: { text: string; asUser: true }): Promise<unknown>;
  };
  command: { register(command: Block): Promise<unknown> };
  ui: {
    log(text: string, options?: { to: "debug" }): void;
    status(text: string | undefined): void;
    invalidate(event: "ui.render"): void;
    ask(question: string, options: string[]): Promise<string>;
    resolve(e: unknown): { Box: Draw; Text: Draw };
  };
}

type InLoop = { agentId?: string };
type ToolEvent = InLoop & Block & { tool: string; tool_use_id: string };
type ToolOutput = { deny?: string; text?: string; isError?: boolean; result?: unknown };
type Row = { tool_use_id?: string };

/** Each event's input and result. */
interface Events {
  "session.start": [{ isInteractive: boolean }, unknown];
  "session.load": [unknown, { skip?: string }];
  "session.compact": [InLoop & { trigger?: string }, unknown];
  "state.set": [unknown, unknown];
  "http.fetch": [{ url: string; init?: HttpInit }, unknown];
  "turn.start": [InLoop & { text: string }, unknown];
  "turn.complete": [InLoop & { reason: string }, unknown];
  "tool.call": [ToolEvent, ToolOutput];
  "tool.run": [ToolEvent, ToolOutput];
  "prompt.submit": [{ text: string; turnId?: string; origin: { kind: string } }, unknown];
  "prompt.suggest": [{ text: string; origin: { kind: string } }, unknown];
  "prompt.edit": [unknown, { text: string }];
  "prompt.change": [{ text: string; origin: { kind: string } }, unknown];
  "ui.key": [{ shift?: boolean }, unknown];
  "command.run": [{ command: string; args: string }, unknown];
  "ui.render": [
    {
      component: string;
      viewport?: Viewport;
      props: Row & { input?: unknown; calls?: Row[] };
    },
    unknown,
  ];
}

export interface Next<Input, Result> {
  (e: Input): Result;
  signal: AbortSignal;
  origin: { plugin: string };
}

type Hook<Name extends keyof Events> = (
  $: Api,
  e: Events[Name][0],
  next: Next<Events[Name][0], Promise<Events[Name][1]>>,
) => Events[Name][1] | Promise<Events[Name][1]>;

type Chunk = { kind: string; usage?: Counts | null };
type Stepped = { stopReason: string | null; usage: Counts | null };

export interface On {
  <Name extends keyof Events>(name: Name, hook: Hook<Name>): void;
  <Name extends keyof Events>(name: Name, matcher: Block, hook: Hook<Name>): void;
  (
    name: "turn.step",
    hook: (
      $: Api,
      e: InLoop,
      next: Next<InLoop, AsyncIterable<Chunk> & { result: Promise<Stepped> }>,
    ) => AsyncGenerator<Chunk, Stepped>,
  ): void;
}
