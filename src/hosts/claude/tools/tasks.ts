import { Boundary } from "../../../base/boundary.ts";
import type { ToolCall } from "../../../base/host.ts";
import { saidIn } from "../../../engine/said.ts";
import { string } from "../../wire/json.ts";
import { wireMessages } from "../../wire/messages.ts";
import { type Message, notesIn, type Request } from "../request.ts";
import type { PredictedTool } from "./tool.ts";

/** In the order in which Claude Code names the fields that have changed. */
const FIELDS = ["subject", "description", "activeForm", "owner", "status"];
const TODOS_SAVED =
  "Todos have been modified successfully. Ensure that you continue to use the todo list to track your progress. Please proceed with the current tasks if applicable";

/** Claude Code reminds the model of its task tools after this many texts and calls without one. */
const IDLE_BLOCKS = 10;
const REMINDER = /^The task tools haven't been used recently.*/m;

interface Task {
  fields: Record<string, unknown>;
  blockedBy: Set<string>;
}

/** Claude Code's task list, as the conversation's own calls have made it. Each method gives its tool's answer. */
class TaskList {
  readonly #tasks = new Map<string, Task>();
  #lastId = 0;

  /** `answered` is the real result, if the call has one. After a compaction only that tells where the ids go on. */
  create({ args }: ToolCall, answered = ""): string {
    this.#lastId = Number(/^Task #(\d+) created/.exec(answered)?.[1] ?? this.#lastId + 1);
    this.#tasks.set(String(this.#lastId), { fields: { ...args, status: "pending" }, blockedBy: new Set() });
    return `Task #${this.#lastId} created successfully: ${args.subject}`;
  }

  update({ args }: ToolCall): string {
    const id = string(args.taskId);
    // A task from before a compaction is taken to differ in all that the call sets.
    const task = this.#tasks.get(id) ?? { fields: {}, blockedBy: new Set() };
    if (args.status === "deleted") {
      this.#tasks.delete(id);
      return `Updated task #${id} deleted`;
    }
    const changed = FIELDS.filter((key) => args[key] !== undefined && args[key] !== task.fields[key]);
    Object.assign(task.fields, args);
    for (const other of idsIn(args.addBlocks)) this.#tasks.get(other)?.blockedBy.add(id);
    for (const other of idsIn(args.addBlockedBy)) task.blockedBy.add(other);
    if (idsIn(args.addBlocks).length > 0) changed.push("blocks");
    if (idsIn(args.addBlockedBy).length > 0) changed.push("blockedBy");
    return `Updated task #${id} ${changed.join(", ")}`;
  }

  list(): string {
    const isOpen = (id: string): boolean =>
      (this.#tasks.get(id)?.fields.status ?? "completed") !== "completed";
    if (this.#tasks.size > 0 && ![...this.#tasks.keys()].some(isOpen))
      throw new Boundary("Claude Code clears a finished task list by itself");
    const rows = [...this.#tasks].map(([id, { fields, blockedBy }]) => {
      const blockers = [...blockedBy].filter(isOpen);
      const owner = fields.owner ? ` (${fields.owner})` : "";
      const blocked = blockers.length > 0 ? ` [blocked by ${numbered(blockers)}]` : "";
      return `#${id} [${fields.status}] ${fields.subject}${owner}${blocked}`;
    });
    return rows.join("\n") || "No tasks found";
  }

  /** What follows a reminder's first line. */
  get appendix(): string {
    const rows = [...this.#tasks].map(([id, { fields }]) => `#${id}. [${fields.status}] ${fields.subject}`);
    return rows.length > 0 ? `\n\nHere are the existing tasks:\n\n${rows.join("\n")}` : "";
  }

  get({ args }: ToolCall): string {
    const id = string(args.taskId);
    const task = this.#tasks.get(id);
    if (!task) throw new Boundary("the task is not known");
    const { subject, status, description } = task.fields;
    const blocks = [...this.#tasks].flatMap(([other, { blockedBy }]) => (blockedBy.has(id) ? other : []));
    const rows = [`Task #${id}: ${subject}`, `Status: ${status}`, `Description: ${description}`];
    if (task.blockedBy.size > 0) rows.push(`Blocked by: ${numbered([...task.blockedBy])}`);
    if (blocks.length > 0) rows.push(`Blocks: ${numbered(blocks)}`);
    return rows.join("\n");
  }
}

const ANSWERS: Record<string, (list: TaskList, call: ToolCall) => string> = {
  TaskCreate: (list, call) => list.create(call),
  TaskUpdate: (list, call) => list.update(call),
  TaskList: (list) => list.list(),
  TaskGet: (list, call) => list.get(call),
  TodoWrite: () => TODOS_SAVED,
};

export const TASK_TOOLS = Object.entries(ANSWERS).map(([name, answer]): [string, PredictedTool] => [
  name,
  {
    kind: "pure",
    predict: async (call, { conversation }) => ({ text: answer(listIn(conversation.history, call), call) }),
  },
]);

/**
 * The reminder that follows the results of the last answer: empty if none is due, and undefined if one is due
 * whose words this conversation has not shown yet.
 */
export function taskReminderAfter({ history, generationConfig }: Request): string | undefined {
  const notes = history.map((message) => notesIn(message).join("\n"));
  // A tool that has not been loaded yet is only named in a note.
  if (![...generationConfig.toolNames, ...notes].some((text) => /^TaskUpdate$/m.test(text))) return "";
  const calls = history.map((message) => saidIn(message, wireMessages).calls);
  const since = history.findLastIndex(
    (_, at) =>
      REMINDER.test(notes[at] ?? "") || calls[at]?.some(({ name }) => /^Task(Create|Update)$/.test(name)),
  );
  const said = history.slice(since + 1).flatMap(({ role, parts }) => (role === "assistant" ? parts : []));
  if (said.filter(({ type }) => type !== "reasoning").length < IDLE_BLOCKS) return "";
  const words = REMINDER.exec(notes.join("\n"))?.[0];
  return words && `${words}\n${listIn(history).appendix}`;
}

function listIn(history: readonly Message[], before?: ToolCall): TaskList {
  const list = new TaskList();
  const parts = history.flatMap((message) => message.parts);
  const results = new Map(parts.flatMap((part) => (part.type === "result" ? [[part.id, part]] : [])));
  for (const earlier of history.flatMap((message) => saidIn(message, wireMessages).calls)) {
    if (before && earlier.id === before.id) break;
    const result = results.get(earlier.id);
    if (result?.isError) continue;
    if (earlier.name === "TaskCreate") list.create(earlier, result?.text);
    if (earlier.name === "TaskUpdate") list.update(earlier);
  }
  return list;
}

function idsIn(value: unknown): string[] {
  return Array.isArray(value) ? value.map(String) : [];
}

function numbered(ids: readonly string[]): string {
  return ids.map((id) => `#${id}`).join(", ");
}
