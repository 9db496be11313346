import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished, vi } from "vitest";

/** A real folder holding these files, removed after the test. A listed name holds itself. */
export function folderWith(files: string[] | Record<string, string | Uint8Array> = []) {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "forerun-cache-")));
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  const at = (name: string) => join(root, name);
  const entries = Array.isArray(files) ? files.map((name) => [name, name] as const) : Object.entries(files);
  for (const [name, content] of entries) {
    fs.mkdirSync(dirname(at(name)), { recursive: true });
    fs.writeFileSync(at(name), content);
  }
  return { root, at };
}

/** Moves both clocks forward, so that the files written so far are no longer young. */
export function skipAhead(ms: number) {
  if (!vi.isFakeTimers()) {
    const now = Date.now();
    vi.useFakeTimers({ toFake: ["Date", "performance"], now });
    onTestFinished(() => void vi.useRealTimers());
  }
  vi.advanceTimersByTime(ms);
}

/** Runs `during` after each disk read has its bytes and before it returns. Gives the paths opened. */
export function watchOpens(during: (path: string) => unknown = () => {}): string[] {
  const opened: string[] = [];
  const open = fs.promises.open;
  const spy = vi.spyOn(fs.promises, "open").mockImplementation(async (path, flags) => {
    opened.push(String(path));
    const file = await open(path, flags);
    const close = file.close.bind(file);
    file.close = async () => {
      await during(String(path));
      return close();
    };
    return file;
  });
  onTestFinished(() => spy.mockRestore());
  return opened;
}
