import { systemClock } from "../base/clock.ts";
import { ForerunError } from "../base/error.ts";
import type { Host, ModelRequest, Usage } from "../base/host.ts";
import { Attempt } from "../engine/attempt.ts";
import { type SpeculationEvent, stepEvent } from "../engine/events.ts";
import type { Accepted } from "../engine/inject.ts";
import { DEFAULT_EXPIRY_MS, DEFAULT_MAX_TOKENS, MIN_PATIENCE_MS } from "../engine/limits.ts";
import type { SpeculationState } from "../engine/run.ts";
import { APPROVAL_MODES } from "../policy/verdict.ts";
import { recover } from "../workspace/apply/recover.ts";
import { createGuard, type GuardOptions } from "../workspace/guard.ts";
import { generateSuggestions } from "./guess/generate.ts";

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

export interface Speculation<Message, Config = unknown> {
  readonly prompt: string;
  readonly state: SpeculationState;
  readonly pipelinedSuggestion: string | undefined;
  /** What each finished model call cost, the pipelined suggestion's too. */
  readonly usage: readonly Usage[];
  /** Resolves when nothing is running any more. Never rejects. */
  readonly settled: Promise<void>;
  readonly [INSIDE]: { attempt: Attempt<Message, Config>; accepted: boolean; aborted: boolean };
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
  const emit = (event: SpeculationEvent): void => {
    try {
      options.onEvent?.(event);
    } catch (error) {
      process.emitWarning(`forerun: onEvent threw: ${error}`);
    }
  };
  const abort = (): void => void abortSpeculation(speculation);
  const attempt = new Attempt(host, params, prompt, {
    guard: createGuard(host.cwd, options, (path) => host.denies?.(path)),
    clock: systemClock,
    expiryMs: DEFAULT_EXPIRY_MS,
    model,
    maxTokens,
    onStep: (step) => emit(stepEvent(prompt, step)),
    onStop: (state) => emit({ type: "stopped", prompt, state }),
    onPipelined: ({ candidates }) => emit({ type: "pipelined", prompt, candidates }),
    onClose: () => signal?.removeEventListener("abort", abort),
    suggest: (request, signal) =>
      options.pipeline === false
        ? undefined
        : generateSuggestions(host, request, { model, signal }).catch(() => ({ candidates: [] })),
  });
  emit({ type: "started", prompt, model });
  const recovering = recover().then((lines) => {
    for (const text of lines) emit({ type: "notice", text });
  });
  const speculation: Speculation<Message, Config> = {
    prompt,
    get state(): SpeculationState {
      return this[INSIDE].aborted ? { status: "aborted" } : attempt.run.state;
    },
    get pipelinedSuggestion() {
      return attempt.next?.arrived?.candidates[0]?.text;
    },
    get usage() {
      const answers = attempt.run.modelSteps.map(({ progress }) =>
        progress.state === "done" ? progress.value : undefined,
      );
      return [...answers, attempt.next?.arrived].flatMap((answer) => answer?.usage ?? []);
    },
    settled: Promise.all([attempt.play(), recovering]).then(() => {}),
    [INSIDE]: { attempt, accepted: false, aborted: false },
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
  const { attempt } = inside;
  const accepted = await attempt.inject(attempt.replay(MIN_PATIENCE_MS), options.current, options.signal);
  await attempt.close("accepted");
  return accepted;
}

/** Stops all work and removes the overlay. Safe to call at any time, and more than once. */
export async function abortSpeculation<Message, Config>(
  speculation: Speculation<Message, Config>,
): Promise<void> {
  const inside = speculation[INSIDE];
  inside.aborted ||= !inside.accepted;
  await inside.attempt.close("it was aborted");
}
