import { systemClock } from "../base/clock.ts";
import { callSafely, ForerunError } from "../base/error.ts";
import type { Host, MessageAccess, ModelRequest, Usage } from "../base/host.ts";
import { because } from "../base/reasons.ts";
import { type Accepted, inject } from "../engine/inject.ts";
import { DEFAULT_EXPIRY_MS, DEFAULT_MAX_TOKENS, MIN_PATIENCE_MS } from "../engine/limits.ts";
import type { Seed } from "../engine/seed.ts";
import { Speculation as Engine } from "../engine/speculation.ts";
import { type ReportedState, reported } from "../engine/state.ts";
import { APPROVAL_MODES } from "../policy/verdict.ts";
import { recover } from "../workspace/apply/recover.ts";
import { createGuard, type GuardOptions } from "../workspace/guard.ts";
import { UndoLog } from "../workspace/undo/log.ts";
import { Workspace } from "../workspace/workspace.ts";
import { type SpeculationEvent, stepEvent } from "./events.ts";
import { generateSuggestions, type Suggestions } from "./guess/generate.ts";
import { callLabel } from "./screen/command-label.ts";
import { type Undo, undo } from "./undo.ts";

export interface SpeculationOptions extends GuardOptions {
  /** Runs the speculation and its pipelined suggestion on this model instead of the conversation's. */
  model?: string;
  /** Aborting it is `abortSpeculation`. */
  signal?: AbortSignal;
  /** Not counting tokens read from the provider's cache. */
  maxTokens?: number;
  /** False skips the pipelined suggestion. */
  pipeline?: boolean;
  onEvent?(event: SpeculationEvent): void;
}

export interface AcceptOptions<Message, Config> {
  signal?: AbortSignal;
  /** The conversation as it stands now. If it is not the one that was speculated on, nothing is served. */
  current?: ModelRequest<Message, Config>;
}

const INSIDE = Symbol("inside");

/** The public face of one speculation, for a host that needs no coordinator. */
export interface Speculation<Message, Config = unknown> {
  readonly prompt: string;
  readonly state: ReportedState;
  readonly pipelinedSuggestion: string | undefined;
  /** What each finished model call cost, the pipelined suggestion's too. */
  readonly usage: readonly Usage[];
  /** Resolves when nothing is running any more. Never rejects. */
  readonly settled: Promise<void>;
  readonly [INSIDE]: {
    engine: Engine<Message, Config>;
    seed: Seed<Message, Config>;
    access: MessageAccess<Message>;
    undoLog: UndoLog;
    accepted: boolean;
  };
}

/** Starts running `prompt` out of sight, as the next turn of the conversation in `params`. */
export function startSpeculation<Message, Config>(
  host: Host<Message, Config>,
  params: ModelRequest<Message, Config>,
  prompt: string,
  options: SpeculationOptions = {},
): Speculation<Message, Config> {
  const { signal, maxTokens = DEFAULT_MAX_TOKENS, approvalMode = "default", deniedPaths = [] } = options;
  if (typeof prompt !== "string" || !prompt.trim())
    throw new ForerunError("invalid-argument", "the prompt is empty");
  if (!APPROVAL_MODES.includes(approvalMode)) {
    throw new ForerunError("invalid-argument", `approvalMode must be one of ${APPROVAL_MODES.join(", ")}`);
  }
  if (!Array.isArray(deniedPaths) || !deniedPaths.every((path) => typeof path === "string" && path)) {
    throw new ForerunError("invalid-argument", "deniedPaths must be a list of patterns");
  }
  if (!(maxTokens > 0)) throw new ForerunError("invalid-argument", "maxTokens must be over 0");
  const model = options.model || params.model;
  const emit = (event: SpeculationEvent): void => callSafely("onEvent", () => options.onEvent?.(event));
  const clock = systemClock;
  const guard = createGuard(host.cwd, options, (path, known) => host.denies?.(path, known));
  const seed = { conversation: { ...params, history: [...params.history] }, prompt };
  const undoLog = new UndoLog(guard.root);
  const engine = new Engine(host, seed, {
    workspace: new Workspace({ host, guard, clock, undo: undoLog }),
    clock,
    mode: approvalMode,
    expiryMs: DEFAULT_EXPIRY_MS,
    model,
    maxTokens,
    onStep: (step) => emit(stepEvent(prompt, step)),
  });
  const abort = (): void => void abortSpeculation(speculation);
  const guessing = new AbortController();
  void engine.trace.ended.then(() => {
    signal?.removeEventListener("abort", abort);
    guessing.abort();
  });

  let next: Suggestions | undefined;
  const play = async (): Promise<void> => {
    const state = await engine.run();
    if (engine.stage !== "discarded") emit({ type: "stopped", prompt, state: reported(state) });
    if (state.status !== "completed" || engine.stage !== "undecided" || options.pipeline === false) return;
    const asking = generateSuggestions(host, engine.request, { model, signal: guessing.signal });
    next = await asking.catch(() => ({ candidates: [] }));
    if (!guessing.signal.aborted) emit({ type: "pipelined", prompt, candidates: next.candidates });
  };
  emit({ type: "started", prompt, model });
  const recovering = recover().then((lines) => {
    for (const text of lines) emit({ type: "notice", text });
  });
  const speculation: Speculation<Message, Config> = {
    prompt,
    get state(): ReportedState {
      return engine.stage === "discarded" ? { status: "aborted" } : reported(engine.state);
    },
    get pipelinedSuggestion() {
      return next?.candidates[0]?.text;
    },
    get usage() {
      const answers = engine.trace.steps.map((step) =>
        step.kind === "model" ? step.value?.answer : undefined,
      );
      return [...answers, next].flatMap((answer) => answer?.usage ?? []);
    },
    settled: Promise.all([play(), recovering]).then(() => {}),
    [INSIDE]: { engine, seed, access: host.messages, undoLog, accepted: false },
  };
  if (signal?.aborted) abort();
  else signal?.addEventListener("abort", abort);
  return speculation;
}

/** Applies the steps that still hold, waiting for one that is running, and returns them for the host's history. */
export async function acceptSpeculation<Message, Config>(
  speculation: Speculation<Message, Config>,
  options: AcceptOptions<Message, Config> = {},
): Promise<Accepted<Message>> {
  const inside = speculation[INSIDE];
  if (inside.accepted) throw new ForerunError("already-accepted", "a speculation can be accepted once");
  inside.accepted = true;
  const { engine, seed, access, undoLog } = inside;
  const { current: conversation = seed.conversation, signal } = options;
  undoLog.begin(seed.prompt);
  engine.accept(MIN_PATIENCE_MS);
  const accepted = await inject(engine.retirement, engine, { ...seed, conversation, access, signal });
  // Removing a large overlay takes longer than applying it, so that goes on in the background.
  void engine.discard(because("went-on", "accepted"));
  await engine.trace.ended;
  for (const call of accepted.pendingCalls) undoLog.ranLive(callLabel(call));
  undoLog.close();
  return accepted.completed
    ? { ...accepted, pipelinedSuggestion: speculation.pipelinedSuggestion }
    : accepted;
}

/** What taking back an accepted speculation would restore. Nothing changes until its `confirm` is called. */
export function undoSpeculation<Message, Config>(speculation: Speculation<Message, Config>): Promise<Undo> {
  const { accepted, undoLog } = speculation[INSIDE];
  if (!accepted)
    return Promise.reject(new ForerunError("invalid-argument", "the speculation has not been accepted"));
  return undo(undoLog);
}

/** Stops all work and removes the overlay. Safe to call at any time, and more than once. */
export async function abortSpeculation<Message, Config>(
  speculation: Speculation<Message, Config>,
): Promise<void> {
  await speculation[INSIDE].engine.discard(because("went-on", "it was aborted"));
}
