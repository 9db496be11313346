import * as v from "valibot";
import { predictedTool } from "../../kit/tools.ts";
import { argumentsOf } from "./tool.ts";

const OPEN_STATES = ["in_progress", "pending", "cancelled"] as const;
const TODOS = {
  todos: v.array(v.object({ content: v.string(), status: v.picklist(["completed", ...OPEN_STATES]) })),
};

/** OpenCode's `todowrite` replaces the whole list, so its answer follows from the call alone. */
export const todoTool = predictedTool((call) => {
  const { todos } = argumentsOf(call, TODOS);
  if (todos.length === 0) return { text: "Todos cleared" };
  const byState = Map.groupBy(todos, ({ status }) => status);
  const counts = [`${byState.get("completed")?.length ?? 0}/${todos.length} completed`];
  for (const state of OPEN_STATES)
    if (byState.has(state)) counts.push(`${byState.get(state)?.length} ${state.replace("_", " ")}`);
  const begun = byState.get("in_progress")?.map(({ content }) => JSON.stringify(content));
  return { text: `Todos updated: ${counts.join(", ")}${begun ? `. In progress: ${begun.join(", ")}` : ""}` };
});
