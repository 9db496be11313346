import { isDeepStrictEqual } from "node:util";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import * as v from "valibot";
import { Boundary } from "../../../base/boundary.ts";
import type { HostTool, ToolCall } from "../../../base/host.ts";
import { predictedTool } from "../../kit/tools.ts";
import type { Definition } from "./registry.ts";

const ACTIONS = ["list", "add", "toggle", "clear"];
/** The extension keeps its whole state in the details of each result. */
const State = v.object({
  todos: v.array(v.object({ id: v.number(), text: v.string(), done: v.boolean() })),
  nextId: v.number(),
});
type State = v.InferOutput<typeof State>;
const EMPTY: State = { todos: [], nextId: 1 };

/** pi has no to-do tool of its own. Other extensions use the example's name for tools with other actions. */
export function isExampleTodo({ name, parameters }: Definition): boolean {
  return name === "todo" && isDeepStrictEqual(Object(parameters).properties?.action?.enum, ACTIONS);
}

/** Predicts the `todo` tool of pi's example extension. */
export function todoTool(session: ExtensionContext["sessionManager"]): HostTool {
  return predictedTool((call, earlier) => {
    const saved = session
      .getBranch()
      .flatMap((entry) => (entry.type === "message" ? entry.message : []))
      .findLast((message) => message.role === "toolResult" && message.toolName === call.name);
    const last = earlier.findLast((each) => each.call.name === call.name)?.result.data ?? saved;
    const state = v.safeParse(State, last ? Object(last).details : EMPTY);
    if (!state.success) throw new Boundary("the to-do list is not known");
    const { text, ...details } = after(call, state.output);
    return { text, data: { content: [{ type: "text", text }], details } };
  });
}

function after({ args }: ToolCall, { todos, nextId }: State): State & { text: string } {
  const toggled = todos.find(({ id }) => id === args.id);
  if (args.action === "clear") return { ...EMPTY, text: `Cleared ${todos.length} todos` };
  if (args.action === "list") {
    const rows = todos.map(({ id, text, done }) => `[${done ? "x" : " "}] #${id}: ${text}`);
    return { todos, nextId, text: rows.join("\n") || "No todos" };
  }
  if (args.action === "add" && typeof args.text === "string" && args.text !== "")
    return {
      todos: [...todos, { id: nextId, text: args.text, done: false }],
      nextId: nextId + 1,
      text: `Added todo #${nextId}: ${args.text}`,
    };
  if (args.action === "toggle" && toggled)
    return {
      todos: todos.map((todo) => (todo === toggled ? { ...todo, done: !todo.done } : todo)),
      nextId,
      text: `Todo #${toggled.id} ${toggled.done ? "uncompleted" : "completed"}`,
    };
  throw new Boundary("a todo call that fails runs live");
}
