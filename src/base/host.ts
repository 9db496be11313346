/** What a host supplies: a model call, tools, and access to its messages, which forerun treats as opaque. */
export interface Host<Message, Config = unknown> {
  /** The project folder. */
  cwd: string;
  /** One request, with no retry. Rejects on any failure, a cut stream included. */
  callModel(request: ModelRequest<Message, Config>, options: ModelCallOptions): Promise<ModelAnswer<Message>>;
  /** A call to a tool that is not here is a boundary. */
  tools: Readonly<Record<string, HostTool | undefined>>;
  messages: MessageAccess<Message>;
  /** Asked before each call runs ahead, since the host's own checks see the call only on accept. */
  veto?(call: ToolCall): Veto | undefined | Promise<Veto | undefined>;
  /**
   * Whether the host might ask the user about this call, where `veto` cannot be sure. If it might, a command's output
   * waits until the user has approved such a command. Where it does not say, forerun goes by what it has seen.
   */
  mayAsk?(call: ToolCall): boolean | undefined;
  /**
   * Whether one of the user's rules names this call and allows it unasked. A rule for everything does not count.
   * It is asked of a web tool's calls, and of each `gh` or `curl` read in a command, which may then run ahead.
   */
  allowsByName?(call: ToolCall): boolean | Promise<boolean>;
  /** Why the model must not be called ahead just now, if it must not. A call that waits for approval is still tried. */
  cannotFork?(model: string, purpose: ModelCallOptions["purpose"]): string | undefined;
  /** True promises a call of `Forerun.ran` at the end of each call that `retire` left to the host. */
  reportsRuns?: boolean;
  /** Awaited before a step changes real files. Should forerun's process then die, the call may have taken effect. */
  willApply?(): Promise<unknown>;
  /**
   * Why the host's own rules keep this file from the model, if they do. `path` is absolute. `isFixture` says that a
   * command read a file that is committed or a test's own: a host's default may excuse that, and a user's rule not.
   */
  denies?(path: string, known?: { isFixture: boolean }): string | undefined;
}

export interface Veto {
  /** For the user. */
  reason: string;
  /** Lets the call run ahead, but keeps its result from the model and the screen until the host executes it. */
  hold?: boolean;
  /**
   * The host will ask the user about the call. An edit is run past, and so is a confined command of a kind that
   * was approved before. Any other call is held, and none is applied by inject.
   */
  asks?: boolean;
}

export interface ModelRequest<Message, Config = unknown> {
  model: string;
  /** Everything else that affects the answer: system prompt, tool declarations, options. Compared as JSON. */
  generationConfig: Config;
  history: readonly Message[];
}

export interface ModelCallOptions {
  signal: AbortSignal;
  purpose: "suggestion" | "speculation";
  /** True on a model other than the conversation's, which has no cache to keep: turn thinking off if it allows. */
  light: boolean;
  /** For hosts that replay: each piece of the stream, to be forwarded on accept. */
  onChunk(chunk: unknown): void;
  /** Set for a guess. Send it where a limit neither voids the prompt cache nor is refused beside thinking. */
  maxOutputTokens?: number;
  /** Call it with the usage so far whenever the stream reports any, so that an aborted call is booked rightly. */
  onUsage?(usage: Usage): void;
}

export interface ModelAnswer<Message> {
  message: Message;
  usage?: Usage;
  /** Why the host may not be served this answer. Its calls are still run ahead, so that its commands can be. */
  withheld?: string;
}

export interface Usage {
  /** Prompt tokens, cached ones included. */
  input: number;
  output: number;
  /** The part of `input` read from the provider's cache. Leave it out if the provider does not say. */
  cached?: number;
  /** The part of `input` written to the provider's cache, which costs more than plain input. */
  cacheWritten?: number;
  /** Money, where the model has prices. */
  cost?: number;
  /** True where forerun had to estimate the figures, because the provider reported none or only some. */
  estimated?: boolean;
}

export interface ToolCall {
  /** Some providers (Gemini) give none; such calls are told apart by position. */
  id?: string;
  name: string;
  args: Record<string, unknown>;
}

export interface ToolResult {
  /** What the model and the user read. */
  text: string;
  isError?: boolean;
  /** The host's own form of the result, handed back untouched. */
  data?: unknown;
  /**
   * The speculation goes on with this result, but it is never served: on accept the host runs the call itself.
   * The later steps are served if the result is the same then.
   */
  provisional?: boolean;
  /** A provisional result that may well differ then, as a web page may. That is no fault of the prediction. */
  mayDiffer?: boolean;
  /** Set by forerun on a result that it serves: how long the call ran, without the sandbox's overhead. */
  ranMs?: number;
}

export interface CallResult {
  call: ToolCall;
  result: ToolResult;
}

export interface MessageAccess<Message> {
  user(text: string): Message;
  /** The message or messages that answer one assistant message's calls. */
  toolResults(results: readonly { call: ToolCall; result: ToolResult }[]): Message[];
  read(message: Message): MessageSummary;
  /** The parts that the model sees, for matching. Defaults to the whole message. */
  essence?(message: Message): unknown;
  /**
   * A copy that has only the calls, or the results, at these positions; undefined if nothing is left.
   * Only `ensureToolResultPairing` needs it.
   */
  keep?(message: Message, positions: readonly number[]): Message | undefined;
}

export type MessageSummary =
  | { role: "user" | "system"; text: string }
  | { role: "assistant"; text: string; calls: ToolCall[] }
  | { role: "tool"; results: { id?: string }[] };

/**
 * How the gate treats a tool. `search` covers grep, glob and ls; `pure` is a tool with no effect that reads
 * nothing that can change; `boundary` never runs ahead.
 */
export type ToolKind = "read" | "search" | "lsp" | "write" | "shell" | "pure" | "boundary";

export const PATH_ARGS: readonly string[] = ["file_path", "absolute_path", "path", "dir_path"];

export interface HostTool {
  /** Defaults to the gate's table of well-known names, and to `boundary` for any other. */
  kind?: ToolKind;
  /** Why it is a boundary, for the user. */
  reason?: string;
  /**
   * `view`: the tool touches files only through `context.view` and `context.run`. `paths` (the default):
   * it is unmodified, and its path arguments are pointed at the overlay.
   */
  files?: "view" | "paths";
  /** The arguments that hold paths. Defaults to `file_path`, `absolute_path`, `path` and `dir_path`. */
  pathArgs?: readonly string[];
  /** A rejection is a boundary. Return `isError` for a failure that the model should see. */
  execute(call: ToolCall, context: ToolContext): Promise<ToolResult>;
}

export interface ToolContext {
  signal: AbortSignal;
  view: ProjectView;
  /** Runs a program on the overlay, or rejects at a boundary. Only for `shell` and `search` tools. */
  run(command: Command): Promise<CommandResult>;
  /** Whether `run` has a sandbox. Without one it takes only read-only shell commands. */
  sandboxed: boolean;
  /** The speculation's calls before this one, for a tool that predicts from the state that they leave. */
  earlier?: readonly CallResult[];
  /** Registers how to undo something that the tool left outside the view, should its result never be used. */
  onDiscard(undo: () => void): void;
}

export type Command = {
  /** Defaults to the project folder. */
  cwd?: string;
  /** Defaults to this process's. */
  env?: Readonly<Record<string, string | undefined>>;
  /** The caller's own limit. Reaching it is a boundary. */
  timeoutMs?: number;
} & (
  | {
      /** Bash source. */
      script: string;
      /** Defaults to `bash` on PATH. */
      shell?: string;
      /** The user's own set-up lines, which the host runs before every command. Only `script` is judged. */
      prefix?: string;
      /** Makes what follows `prefix` on its line, for a host that does not simply put the script on the next. */
      wrap?(script: string): string;
    }
  | { argv: readonly string[] }
);

export interface CommandResult {
  stdout: Buffer;
  stderr: Buffer;
  /** Both streams in the order they arrived. */
  output: Buffer;
  exitCode: number;
  /** The absolute paths that the call has changed on the overlay so far. Undefined for a live run. */
  changed?: readonly string[];
}

/**
 * The project as the speculation has left it. Paths are real ones, absolute or relative to the project.
 * Failures look like those of `node:fs`. Everything asked is recorded and checked again on accept.
 */
export interface ProjectView {
  read(path: string): Promise<Buffer>;
  /** Follows symlinks; undefined if nothing is there. */
  stat(path: string): Promise<{ kind: "file" | "dir" | "special"; mode: number } | undefined>;
  list(path: string): Promise<{ name: string; kind: "file" | "dir" | "symlink" | "special" }[]>;
  /** Absolute paths of the files under `path` that match, less those that ignore files exclude. */
  glob(pattern: string, options?: GlobOptions): Promise<string[]>;
  grep(pattern: string, options?: GrepOptions): Promise<GrepLine[]>;
  /** The folder must exist. */
  write(path: string, data: string | Uint8Array): Promise<void>;
  /** Makes missing parents too. */
  mkdir(path: string): Promise<void>;
}

export interface GlobOptions {
  path?: string;
  /**
   * List what `fd --hidden` does, by its ignore files: also symlinks, `.git`, and folders, which end in a
   * separator. `requireGit: false` is its `--no-require-git`.
   */
  asFd?: { requireGit: boolean };
  /** List what `rg --files --hidden --glob` does when started in `path`, less `.git`: the glob outranks ignore files. */
  asRipgrep?: boolean;
}

export interface GrepOptions {
  path?: string;
  glob?: string;
  ignoreCase?: boolean;
  literal?: boolean;
  /** Lines around each match. */
  context?: number;
  /** Search as `rg --hidden` does when started in `path`: in `.git` too, and with `glob` relative to `path`. */
  asRipgrep?: boolean;
}

export interface GrepLine {
  /** Absolute. */
  path: string;
  line: number;
  /** Without its line ending. */
  text: string;
  /** False for a line of context. */
  isMatch: boolean;
}
