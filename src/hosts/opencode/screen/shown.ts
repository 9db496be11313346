import type { Editor, Node, TerminalApi } from "./api.ts";

/** The id of the request for permission, or else of the form, that OpenCode shows. It may be a sub-agent's. */
export function openQuestion({ data: { session } }: TerminalApi, sessionID: string): string | undefined {
  const sessions = [sessionID, ...(session.family?.(sessionID) ?? [])];
  const open = [session.permission, session.form].flatMap((kind) =>
    sessions.flatMap((id) => kind?.list(id) ?? []),
  );
  return open[0]?.id;
}

/** The plugin API does not say which agent is chosen, but the prompt box names it below the text. */
export function showsPlanAgent(editor: Editor): boolean {
  const names = (node: Node): boolean =>
    node !== editor && (node.plainText === "Plan" || node.getChildren().some(names));
  return editor.parent !== null && names(editor.parent);
}
