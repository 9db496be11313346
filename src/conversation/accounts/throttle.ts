import type { Clock } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import type { Usage } from "../../base/host.ts";
import { because, type Reason } from "../../base/reasons.ts";
import { MIN_PATIENCE_MS } from "../../engine/limits.ts";

const DEFAULT_CACHE_TTL_MS = 5 * 60_000;
const RATE_LIMIT_REST_MS = 60_000;
/** 529 is Anthropic's "overloaded". */
const RATE_LIMIT_STATUSES: readonly unknown[] = [429, 529];
/** Hosts often keep only an error's words, and each provider has its own. */
const RATE_LIMIT_WORDS =
  /\b(429|529)\b|rate.?limit|too many requests|usage.?limit|throttl|overloaded|quota|resource.?exhausted/i;
const NEAR_COMPACTION = 0.9;
/** Providers cache no shorter prompt. */
const MIN_CACHEABLE_TOKENS = 1024;
/** With no sign that the provider caches at all, only a prompt this long makes a miss worth a pause. */
const DEAR_PROMPT_TOKENS = 30_000;
/** One bad turn may be chance. */
const STRIKES = 2;
/** One tool's odd wording spoils only some turns. */
const MISPREDICTIONS_TO_PAUSE = 3;
const PAUSE_TURNS = 10;

export interface TurnLimits {
  /** How long the provider keeps a prompt cached. Defaults to five minutes. */
  cacheTtlMs?: number;
  /** The size of conversation, in tokens, at which the host compacts it. */
  contextLimit?: number;
}

/** Holds background calls back while the provider or the host would make them useless or dear, and says why. */
export class Throttle {
  readonly #clock: Clock;
  #limits: TurnLimits = {};
  #restUntil = 0;
  #warmAt: number | undefined;
  #contextTokens = 0;
  #slowestCallMs = 0;
  #providerCaches = false;
  /** Since the last live call: whether anything ran in the background, and how its cache did. */
  #forks: "none" | "unknown" | "missed" | "hit" = "none";
  #misses = 0;
  #evictions = 0;
  #drifts = 0;
  /** Missed predictions of the host's own tools, less a half for each that has held since. */
  #mispredictions = 0;
  #pause: { cause: Reason; turnsLeft: number } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get pauseReason(): Reason | undefined {
    return this.#pause?.cause;
  }

  /** How long a joined model call may be silent: a model that is slow when live gets longer. */
  get patienceMs(): number {
    return Math.max(MIN_PATIENCE_MS, 2 * this.#slowestCallMs);
  }

  turnEnded(): void {
    if (this.#pause && this.#pause.turnsLeft-- === 0) this.#pause = undefined;
  }

  /** A prompt was submitted while a suggestion had been on show. */
  answered(hit: boolean): void {
    if (hit || this.#forks === "hit") this.#misses = 0;
    else if (this.#forks === "missed" && ++this.#misses >= STRIKES) {
      this.#pauseFor(because("cache-misses"));
    }
    if (hit) this.#forks = "none";
  }

  /** Whether a turn's first request was the last conversation plus the prompt, as speculation assumes. */
  turnBegan(asForeseen: boolean): void {
    this.#drifts = asForeseen ? 0 : this.#drifts + 1;
    if (!asForeseen) this.#forks = "none";
  }

  /** Whether the host's own tools gave the results that were predicted for them. */
  predicted(held: boolean): void {
    this.#mispredictions = held ? Math.max(0, this.#mispredictions - 0.5) : this.#mispredictions + 1;
    if (this.#mispredictions >= MISPREDICTIONS_TO_PAUSE && !held) this.#pauseFor(because("mispredicted"));
  }

  /** The host changed the conversation, so its next call says nothing about ours. */
  conversationChanged(): void {
    this.#forks = "none";
  }

  /** The host has rewritten the conversation or moved it to another model, so its size and its cache are unknown. */
  startedAfresh(): void {
    this.#contextTokens = 0;
    this.#warmAt = undefined;
  }

  limit(limits: TurnLimits): void {
    this.#limits = limits;
  }

  liveCall(usage: Usage, ms = 0): void {
    this.#slowestCallMs = Math.max(this.#slowestCallMs, ms);
    if (this.#forks !== "none" && this.#judgeable(usage) && this.#providerCaches && !this.#cold()) {
      this.#evictions = missed(usage) ? this.#evictions + 1 : 0;
      if (this.#evictions >= STRIKES)
        this.#pauseFor(because("cache-misses", "background calls evict your prompt cache"));
    }
    this.#forks = "none";
    this.usedCall(usage);
    this.#providerCaches ||= Boolean(usage.cached);
    this.warmed();
  }

  usedCall(usage: Usage): void {
    this.#contextTokens = usage.input + usage.output;
  }

  forkCall(usage: Usage | undefined, onMainModel: boolean): void {
    if (this.#forks === "none") this.#forks = "unknown";
    if (!onMainModel) return;
    this.warmed();
    if (!usage || !this.#judgeable(usage)) return;
    if (!missed(usage)) {
      this.#forks = "hit";
      this.#providerCaches = true;
    } else if (this.#forks !== "hit" && (this.#providerCaches || usage.input >= DEAR_PROMPT_TOKENS)) {
      this.#forks = "missed";
    }
  }

  warmed(): void {
    this.#warmAt = this.#clock.now();
  }

  failed(error: unknown): void {
    const { status, statusCode } = Object(error) as { status?: unknown; statusCode?: unknown };
    const limited =
      RATE_LIMIT_STATUSES.includes(status ?? statusCode) || RATE_LIMIT_WORDS.test(messageOf(error));
    if (limited) this.#restUntil = this.#clock.now() + RATE_LIMIT_REST_MS;
  }

  /** The user has asked for it again. */
  forgive(): void {
    this.#pause = undefined;
    this.#misses = this.#evictions = this.#drifts = this.#restUntil = 0;
    this.#mispredictions = 0;
  }

  whyNotSpeculate(onMainModel: boolean): Reason | undefined {
    if (this.#drifts >= STRIKES) return because("request-changed");
    return this.whyNoFork(onMainModel);
  }

  whyNoFork(onMainModel: boolean): Reason | undefined {
    const { contextLimit = Number.POSITIVE_INFINITY } = this.#limits;
    if (this.#pause) return this.#pause.cause;
    if (this.#clock.now() < this.#restUntil) return because("rate-limit");
    if (this.#contextTokens > NEAR_COMPACTION * contextLimit) return because("compaction");
    return onMainModel && this.#cold() ? because("cold-cache") : undefined;
  }

  #cold(): boolean {
    const { cacheTtlMs = DEFAULT_CACHE_TTL_MS } = this.#limits;
    return this.#warmAt !== undefined && this.#clock.now() - this.#warmAt > cacheTtlMs;
  }

  #judgeable(usage: Usage): boolean {
    return usage.cached !== undefined && usage.input >= MIN_CACHEABLE_TOKENS;
  }

  #pauseFor(cause: Reason): void {
    this.#pause = { cause, turnsLeft: PAUSE_TURNS };
    this.#misses = this.#evictions = 0;
  }
}

function missed(usage: Usage): boolean {
  return (usage.cached ?? 0) < usage.input / 10;
}
