import { type PiOptions, scriptTurns, startPi } from "./pi.ts";

export const call = (name, args) => ({ calls: [{ name, args }] });
export const READ = call("read", { path: "a.txt" });
export const EDIT = call("edit", { path: "a.txt", edits: [{ oldText: "bug", newText: "fix" }] });
/** An answer that shows what the model was given last. */
export const ECHO = (request) => `Saw: ${request.toolResults.at(-1)?.trim().split("\n").join("|")}. The end.`;

/** pi after a first turn, with `guess` on show and `steps` as the model's answers to it. */
export async function suggesting(
  steps,
  { guess = "fix it", turns = {}, ...options }: Partial<PiOptions> & { guess?: string; turns?: object } = {},
) {
  const script = scriptTurns({ hi: { steps: ["Hello."], next: guess }, "fix it": { steps }, ...turns });
  const pi = await startPi({ files: { "a.txt": "one bug\n" }, script, ...options });
  pi.submit("hi");
  await pi.waitForSuggestion(guess.split("\n")[0] ?? "");
  return pi;
}

/** The step that each request for a prompt was for: a step that is there twice was paid for twice. */
export const stepsAsked = (pi, prompt = "fix it") => pi.requestsFor(prompt).map(({ step }) => step);
