import { describe, expect, inject, it } from "vitest";
import { workshop } from "../../../test/support/sandbox.ts";

const SCRIPTS = `printf '#!/bin/sh\\ncat /dev/null; exit 3' > check; echo 'cat /dev/null; exit 4' > bare; chmod +x check bare`;

describe.skipIf(!inject("sandbox"))("the programs that a script's shell started", () => {
  it.for([
    ["./check é | tail -n 1", ["./check é: 3", "tail -n 1: 0"]],
    ["./check", ["./check: 3"]],
    ["(./check; ls -d .); echo $(./bare)", ["./check: 3", "ls -d .: 0", "./bare: 4"]],
    ["env ./check || true", ["env ./check: 3"]],
    ["yes | head -n 1", ["yes: 141", "head -n 1: 0"]],
    ["no-such-program | cat", [": 127", "cat: 0"]],
    ["echo builtin", []],
    [`./check ${"x".repeat(300)}`, [`./check ${"x".repeat(256)}…: 3`]],
  ] as const)("are reported for case %#", async ([script, expected]) => {
    const { run } = await workshop(SCRIPTS);
    const { programs } = await run(script);
    expect(programs.map(({ argv, exitCode }) => `${argv.join(" ")}: ${exitCode}`)).toEqual(expected);
  });
});
