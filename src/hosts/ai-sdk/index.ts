import { type LanguageModel, type LanguageModelMiddleware, type ToolSet, wrapLanguageModel } from "ai";
import {
  type ApprovalMode,
  type Forerun,
  ForerunError,
  type ForerunOptions,
  type Host,
  type PreviewLine,
  type Settings,
  type TurnEnd,
} from "../../index.ts";
import { type Config, type Message, type Model, modelName, resolveModel } from "./model.ts";
import { Session } from "./session.ts";
import { checkDeclarations, type ToolDeclaration } from "./tools.ts";

export type { Project } from "../../index.ts";
export { projectOf, type ToolDeclaration } from "./tools.ts";

export interface WithForerunOptions<Tools extends ToolSet>
  extends ForerunOptions,
    Omit<TurnEnd, "withhold">,
    Pick<Host<unknown>, "veto" | "denies" | "mayAsk"> {
  model: LanguageModel;
  tools?: Tools;
  /** The tools that may run ahead. Any other is a boundary. `true` takes the kind from the tool's name, or else `write`. */
  speculate?: { readonly [Name in keyof NoInfer<Tools>]?: ToolDeclaration | boolean };
  /** The project folder. Defaults to this process's. */
  cwd?: string;
  /** Makes the suggestions. It may be another provider's. */
  fastModel?: LanguageModel;
  settings?: Partial<Omit<Settings, "fastModel">>;
}

export interface WithForerun<Tools extends ToolSet> {
  /** Use this model only for the conversation itself: each call to it is taken for a step of a turn. */
  model: Model;
  tools: Tools;
  forerun: Forerun<Message, Config>;
  /** Wraps another model, for a conversation that switches. */
  middleware: LanguageModelMiddleware;
  /** Call after the SDK's call returns. Without it, a turn that `stopWhen` ended gets no suggestion. */
  endTurn(): Promise<void>;
  /**
   * Call with an approval request's `toolCallId` while the user decides. forerun runs the call out of sight and
   * carries the turn on. Resolves to what a yes will do. `approvalMode` stands in for the setting in this work.
   */
  asking(toolCallId: string, options?: { approvalMode?: ApprovalMode }): Promise<PreviewLine[] | undefined>;
}

/** Adds suggestions and speculation to one conversation. Give the SDK the model and the tools that it returns. */
export function withForerun<Tools extends ToolSet = Record<never, never>>(
  options: WithForerunOptions<Tools>,
): WithForerun<Tools> {
  const { model, tools = {}, speculate = {}, cwd = process.cwd(), settings, clock, onEvent } = options;
  if (!model) throw new ForerunError("invalid-argument", "withForerun needs a model");
  if (settings && "fastModel" in settings)
    throw new ForerunError("invalid-argument", "give fastModel beside model, not among the settings");
  const fast = options.fastModel ? resolveModel(options.fastModel) : undefined;
  const session = new Session({
    cwd,
    tools,
    declarations: checkDeclarations(tools, speculate),
    fast,
    rules: { veto: options.veto, denies: options.denies, mayAsk: options.mayAsk },
    limits: { cacheTtlMs: options.cacheTtlMs, contextLimit: options.contextLimit },
    settings: { ...settings, fastModel: fast && modelName(fast) },
    clock,
    onEvent,
  });
  const { forerun, middleware } = session;
  return {
    model: wrapLanguageModel({ model: resolveModel(model), middleware }),
    tools: session.tools as Tools,
    forerun,
    middleware,
    endTurn: () => session.endTurn(),
    asking: (toolCallId, { approvalMode } = {}) => session.asking(toolCallId, approvalMode),
  };
}
