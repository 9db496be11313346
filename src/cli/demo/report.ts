import type { Play } from "./play.ts";

const seconds = (ms: number): string => `${(ms / 1000).toFixed(2)} s`;
const totalWait = ({ turns }: Play): number => turns.reduce((sum, turn) => sum + turn.waitMs, 0);

export function timeline(title: string, play: Play): string {
  const row = (at: string, prompt: string, wait: string, calls: string, status: string): string =>
    `${at.padStart(9)}  ${prompt.padEnd(32)}${wait.padStart(8)}${calls.padStart(17)}  ${status}`.trimEnd();
  return [
    title,
    row("Tab at", "prompt", "wait", "calls after Tab", "status line at Tab"),
    ...play.turns.map((turn) =>
      row(
        seconds(turn.atMs),
        turn.prompt,
        seconds(turn.waitMs),
        String(turn.callsAfterTab),
        turn.status ?? "-",
      ),
    ),
    "",
  ].join("\n");
}

export function verdict(off: Play, on: Play): { text: string; passed: boolean } {
  const names = new Set([...Object.keys(off.outcome), ...Object.keys(on.outcome)]);
  const faults = [
    ...[...names]
      .filter((name) => off.outcome[name] !== on.outcome[name])
      .map((name) => `The trees differ: ${name}`),
    ...on.turns
      .filter((turn) => !turn.traceless)
      .map((turn) => `"${turn.prompt}" changed something before Tab.`),
  ];
  const waits = `Waited ${seconds(totalWait(off))} with speculation off and ${seconds(totalWait(on))} with it on (scripted model).`;
  const lines = faults.length > 0 ? faults : ["The two trees are equal, and nothing changed before Tab."];
  return { text: [waits, ...lines].join("\n"), passed: faults.length === 0 };
}
