// A readline prompt with ghost text. forerun draws nothing itself: `forerun.input` says what to show.
import { createInterface } from "node:readline";
import { stripVTControlCharacters, styleText } from "node:util";
import type { Forerun, ForerunEvent } from "forerun";

const { stdin, stdout } = process;

/** Prints text from a model or a tool, which must not drive the terminal. */
export function print(text: string): void {
  stdout.write(stripVTControlCharacters(text).replace(/[^\P{Cc}\n\t]/gu, ""));
}

/** Asks a question, to which only "y" is a yes. */
export async function confirm(question: string): Promise<boolean> {
  const readline = createInterface({ input: stdin, output: stdout });
  readline.setPrompt(`${question} [y/N] `);
  readline.prompt();
  const { value = "" } = await readline[Symbol.asyncIterator]().next();
  readline.close();
  return /^y/i.test(value);
}

export class GhostPrompt {
  #draw = (): void => {};
  #accept = (): void => {};

  redraw(event?: ForerunEvent): void {
    // A Tab that had to wait while its work was checked may go ahead now.
    if (event?.type === "cleared") this.#accept();
    this.#draw();
  }

  /** Yields each prompt, typed or accepted with Tab. */
  async *prompts(forerun: Pick<Forerun<unknown>, "input" | "status">): AsyncGenerator<string> {
    print('Type "check the greeting", then press Tab to accept the grey suggestion. Ctrl+D quits.\n\n');
    // With a completer, readline does not insert the tab.
    const readline = createInterface({
      input: stdin,
      output: stdout,
      completer: (line: string) => [[], line],
    });
    let isOpen = true;
    let isAsking = false;
    readline.on("close", () => (isOpen = false)).on("line", () => (isAsking = false));

    this.#draw = () => {
      const { line, cursor } = readline;
      if (!stdout.isTTY || !isAsking || cursor < line.length) return;
      const room = Math.max(0, stdout.columns - readline.getCursorPos().cols - 1);
      const hint = [forerun.input.ghost?.rest, forerun.status()].filter(Boolean).join("   ");
      // Save the cursor, clear the old hint, draw the new one, and go back.
      stdout.write(`\x1b7\x1b[K${styleText("dim", hint.slice(0, room))}\x1b8`);
    };
    const fill = (text: string): void => {
      readline.write(null, { ctrl: true, name: "e" });
      readline.write(null, { ctrl: true, name: "u" });
      readline.write(text);
    };
    this.#accept = () => {
      const text = isAsking ? forerun.input.accept() : undefined;
      if (text !== undefined) fill(`${text}\n`);
    };
    stdin.prependListener("keypress", () => {
      if (isAsking && readline.cursor === readline.line.length) stdout.write("\x1b[K");
    });
    stdin.on("keypress", (_, key: { name?: string }) => {
      if (!isAsking) return;
      forerun.input.type(readline.line);
      if (key.name === "tab") {
        const completed = forerun.input.complete();
        if (completed === undefined) this.#accept();
        else fill(completed);
      }
      this.#draw();
    });

    const ask = (): void => {
      isAsking = isOpen;
      if (isOpen) readline.prompt(true);
      this.#draw();
    };
    ask();
    for await (const line of readline) {
      if (line.trim()) yield line;
      ask();
    }
    isAsking = false;
    stdout.write("\n");
  }
}
