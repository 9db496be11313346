import type { ToolCall, Usage } from "../../index.ts";
import type { Json } from "./json.ts";

export type Role = "system" | "user" | "assistant" | "tool";

/** What a message says, in the same terms for every format. */
export type Part =
  | { type: "text"; text: string }
  | { type: "reasoning" }
  | { type: "call"; call: ToolCall }
  | Result
  /** An image, a file, or whatever else a provider adds. It is compared whole. */
  | { type: "other"; value: unknown };

export interface Result {
  type: "result";
  id?: string;
  text: string;
  /** These two are known only of a result that forerun made. */
  name?: string;
  isError?: boolean;
}

export interface Reading {
  role: Role;
  parts: Part[];
  /** Stands for `parts` in matching, where a client may send a reference in place of the content. */
  identity?: Part[];
}

/** One provider's way to write a conversation and to stream an answer. An entry is an element of the conversation. */
export interface Format {
  name: string;
  /** Matches the path of a request. Its group `model`, if any, names the model in place of the body. */
  path: RegExp;
  /** The body's key that holds the conversation. */
  conversation: string;
  /** False for a request that cannot be forked, such as one whose history the provider keeps. */
  accepts(body: Json, url: URL): boolean;
  /** Whether one answer can take several entries. */
  splitsAnswers?: boolean;
  read(entry: Json, body: Json): Reading;
  user(text: string): Json;
  /** `answer` is the entries that made the calls. */
  results(results: readonly Result[], answer: readonly Json[]): Json[];
  /** Names a tool in the request that the provider runs itself. */
  remoteTool(body: Json): string | undefined;
  /** The request with no remote tool, no forced call and no forced JSON. The rest stays, for the cache. */
  forGuess(body: Json): Json;
  /** The request without its options for thinking. */
  unthinking(body: Json): Json;
  /** Whether the request asks for thinking that has no budget of its own. */
  thinks(body: Json): boolean;
  /** The request's limit on output, less any budget for thinking. */
  limit(body: Json): number | undefined;
  /** Only for a request that has a limit. */
  limited(body: Json, tokens: number): Json;
  assemble(body: Json): Assembly;
}

/** An answer being put together. A body that was not streamed is one event. */
export interface Assembly {
  /** Throws if the event says that the answer failed. */
  add(event: Json): void;
  /** Whether a client would have something to show by now. */
  begun: boolean;
  /** Set once the provider has said that the answer is over. */
  end?: "stop" | "length";
  usage?: Usage;
  /** The answer as a client sends it back. */
  entries(): Json[];
}
