import { expect, onTestFinished, test } from "vitest";
import { splitAtOpenFrame } from "./frames.ts";
import { Terminal } from "./terminal.ts";

const BEGIN = "\x1b[?2026h";
const END = "\x1b[?2026l";

test("wherever the output is cut, only whole frames may be shown", () => {
  const first = `${BEGIN}one\x1b[2K${END}`;
  const output = `${first}${BEGIN}two${END}`;
  for (let length = 0; length < output.length; length++) {
    const whole = length < first.length ? "" : first;
    expect(splitAtOpenFrame(output.slice(0, length))).toEqual({
      whole,
      open: output.slice(whole.length, length),
    });
  }
  expect(splitAtOpenFrame(`${output}plain\x1b[2K`)).toEqual({ whole: `${output}plain\x1b[2K`, open: "" });
});

test("a terminal shows half a frame only once the program has ended", async () => {
  const script = String.raw`stty -echo; printf 'before\033[?2026h half'; read -r _`;
  const terminal = new Terminal({ argv: ["sh", "-c", script], cwd: ".", env: { PATH: process.env.PATH } });
  onTestFinished(() => terminal.close());
  await terminal.waitFor("before");
  expect(terminal.screen()).toBe("before");
  terminal.press("enter");
  await terminal.exited;
  expect(terminal.screen()).toBe("before half");
});
