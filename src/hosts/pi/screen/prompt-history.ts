import { contentText } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { EditorComponent, TUI } from "@earendil-works/pi-tui";

/** As many as pi's editor keeps. */
const MAX_PROMPTS = 100;
const KEY = Symbol.for("forerun.prompts");

/**
 * pi's own editor lasts as long as the terminal, but an extension's is made anew for each conversation, which
 * would empty the Up key's history. So the prompts are kept on the terminal, which outlives the extension.
 */
export function carryPromptHistory(editor: EditorComponent, tui: TUI, ctx: ExtensionContext): void {
  const add = editor.addToHistory?.bind(editor);
  if (!add) return;
  const carried: string[] | undefined = Reflect.get(tui, KEY);
  const prompts: string[] = [];
  Reflect.set(tui, KEY, prompts);
  editor.addToHistory = (text) => {
    if (prompts.push(text) > MAX_PROMPTS) prompts.shift();
    add(text);
  };
  // At the first start, pi adds a resumed conversation's prompts itself.
  if (!carried) return;
  const resumed = ctx.sessionManager
    .getBranch()
    .flatMap((entry) =>
      entry.type === "message" && entry.message.role === "user" ? contentText(entry.message.content) : [],
    );
  for (const text of [...carried, ...resumed.filter((text) => !carried.includes(text))])
    editor.addToHistory(text);
}
