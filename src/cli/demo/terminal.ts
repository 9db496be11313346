import { EventEmitter } from "node:events";
import type { IPty } from "@lydell/node-pty";
import type xterm from "@xterm/headless";
import { splitAtOpenFrame } from "./frames.ts";
import { terminalPackage } from "./terminal-packages.ts";

const KEYS = {
  tab: "\t",
  "shift+tab": "\x1b[Z",
  enter: "\r",
  escape: "\x1b",
  backspace: "\x7f",
  up: "\x1b[A",
  down: "\x1b[B",
  right: "\x1b[C",
  left: "\x1b[D",
  "ctrl+c": "\x03",
  "ctrl+d": "\x04",
  "ctrl+l": "\x0c",
  "ctrl+p": "\x10",
  "ctrl+u": "\x15",
};

export interface TerminalOptions {
  argv: readonly [string, ...string[]];
  cwd: string;
  env: Record<string, string | undefined>;
  columns?: number;
  rows?: number;
}

const WAIT_MS = 30_000;
const POLL_MS = 25;
const GRACE_MS = 5_000;

/** A program in a real pseudo-terminal, and the screen that its user would see. */
export class Terminal extends EventEmitter<{ draw: [] }> {
  readonly emulator: xterm.Terminal;
  /** Resolves once the program has ended and its last output is on the screen. */
  readonly exited: Promise<{ exitCode: number; signal?: number }>;
  title = "";
  readonly #pty: IPty;
  #running = true;
  #openFrame = "";

  constructor({ argv: [file, ...args], cwd, env, columns = 100, rows = 50 }: TerminalOptions) {
    super();
    const { Terminal: Emulator } = terminalPackage("@xterm/headless");
    const { spawn } = terminalPackage("@lydell/node-pty");
    this.emulator = new Emulator({ cols: columns, rows, scrollback: 10_000, allowProposedApi: true });
    this.#pty = spawn(file, args, { name: "xterm-256color", cols: columns, rows, cwd, env });
    this.#pty.onData((data) => {
      const { whole, open } = splitAtOpenFrame(this.#openFrame + data);
      this.#openFrame = open;
      if (whole) this.emulator.write(whole, () => this.emit("draw"));
    });
    // Programs ask the terminal what it supports, and wait for its answer.
    this.emulator.onData((answer) => this.type(answer));
    this.emulator.onTitleChange((title) => {
      this.title = title;
    });
    this.exited = new Promise((resolve) =>
      this.#pty.onExit((exit) =>
        this.emulator.write(this.#openFrame, () => {
          this.#running = false;
          resolve(exit);
        }),
      ),
    );
  }

  get pid(): number {
    return this.#pty.pid;
  }

  type(text: string): void {
    if (this.#running) this.#pty.write(text);
  }

  press(key: keyof typeof KEYS): void {
    this.type(KEYS[key]);
  }

  /** Waits for a dialog's own words, and presses one key. forerun's lines about a dialog may be drawn before it. */
  async answer(dialog: string | RegExp, key: keyof typeof KEYS): Promise<void> {
    await this.waitFor(dialog);
    this.press(key);
  }

  paste(text: string): void {
    this.type(`\x1b[200~${text}\x1b[201~`);
  }

  resize(columns: number, rows: number): void {
    this.emulator.resize(columns, rows);
    this.#pty.resize(columns, rows);
  }

  /** The screen's text, with whatever has scrolled off its top. */
  screen(): string {
    return this.#lines()
      .map((line) => line.translateToString(true).trimEnd())
      .join("\n")
      .trimEnd();
  }

  /**
   * Whether the lowest place that shows `text` is faint or grey. The first character is not judged, as the
   * cursor may be drawn on it. Only lines that begin with `lineStart` count.
   */
  isDim(text: string, lineStart = ""): boolean {
    const holdsIt = (words: string): boolean => words.startsWith(lineStart) && words.includes(text);
    const line = this.#lines().findLast((line) => holdsIt(line.translateToString()));
    if (!line) return false;
    const cells = Array.from({ length: line.length }, (_, x) => line.getCell(x)).filter((cell) => !!cell);
    const perCharacter = cells
      .filter((cell) => cell.getWidth() > 0)
      .flatMap((cell) => Array.from({ length: cell.getChars().length || 1 }, () => cell));
    const start = line.translateToString().indexOf(text);
    return perCharacter.slice(start + 1, start + text.length).every((cell) => cell.isDim() || isGrey(cell));
  }

  waitFor(text: string | RegExp, timeoutMs?: number): Promise<void> {
    return this.waitUntil(() => this.shows(text), `${text} on the screen`, timeoutMs);
  }

  waitForGone(text: string | RegExp, timeoutMs?: number): Promise<void> {
    return this.waitUntil(() => !this.shows(text), `${text} to leave the screen`, timeoutMs);
  }

  shows(text: string | RegExp): boolean {
    return typeof text === "string" ? this.screen().includes(text) : text.test(this.screen());
  }

  /** Checks after every draw, for exact timing, and also polls, for conditions that are not on the screen. */
  waitUntil(condition: () => unknown, what = String(condition), timeoutMs = WAIT_MS): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    const failure = new Error();
    return new Promise((resolve, reject) => {
      const check = (): void => {
        try {
          if (condition()) resolve();
          else if (this.#running && performance.now() < deadline) return;
          else {
            const why = this.#running ? "Timed out" : "The program ended while";
            failure.message = `${why} waiting for ${what}. The screen:\n${this.screen()}`;
            reject(failure);
          }
        } catch (error) {
          reject(error);
        }
        clearInterval(poll);
        this.off("draw", check);
      };
      const poll = setInterval(check, POLL_MS);
      this.on("draw", check);
      check();
    });
  }

  /** Signals the program, kills it if it lingers, and waits for its end. */
  async close(signal: NodeJS.Signals = "SIGTERM"): Promise<void> {
    if (this.#running) this.#pty.kill(signal);
    const kill = setTimeout(() => this.#pty.kill("SIGKILL"), GRACE_MS);
    await this.exited;
    clearTimeout(kill);
  }

  #lines(): xterm.IBufferLine[] {
    const buffer = this.emulator.buffer.active;
    return Array.from({ length: buffer.length }, (_, y) => buffer.getLine(y)).filter((line) => !!line);
  }
}

function isGrey(cell: xterm.IBufferCell): boolean {
  const colour = cell.getFgColor();
  if (cell.isFgPalette()) return colour === 8 || (colour >= 236 && colour <= 248);
  const channels = [colour >> 16, (colour >> 8) & 255, colour & 255];
  return cell.isFgRGB() && Math.max(...channels) < 170 && Math.max(...channels) - Math.min(...channels) < 30;
}
