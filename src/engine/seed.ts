import type { CallResult, ModelRequest } from "../base/host.ts";
import type { RequestShape } from "./match.ts";

export type { CallResult };

/** What a speculation starts from: a conversation, and the prompt that may come next. */
export interface Seed<Message, Config> {
  conversation: ModelRequest<Message, Config>;
  prompt: string;
  /**
   * Set where the conversation ends in an answer whose calls wait for approval, but for those that have a result
   * here. `prompt` is then that of the turn under way.
   */
  results?: readonly CallResult[];
  /** One of those calls that asks the user to choose, with the answer that the work takes for granted. */
  assumed?: CallResult;
  /** The conversation's shape, if the caller has it already: copying a long history takes a while. */
  shape?: RequestShape<Message>;
}
