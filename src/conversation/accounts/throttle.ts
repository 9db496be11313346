import type { Clock } from "../../base/clock.ts";
import { messageOf } from "../../base/error.ts";
import type { Usage } from "../../base/host.ts";
import { MIN_PATIENCE_MS } from "../../engine/limits.ts";

/** Ignored suggestions in a row before speculation stops, and before suggestions thin out. */
const IGNORED_TO_STOP_SPECULATING = 4;
const IGNORED_TO_THIN_OUT = 8;
const THINNED_TO_ONE_IN = 3;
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
const PAUSE_TURNS = 10;

export interface TurnLimits {
  /** How long the provider keeps a prompt cached. Defaults to five minutes. */
  cacheTtlMs?: number;
  /** The size of conversation, in tokens, at which the host compacts it. */
  contextLimit?: number;
}

/** Decides whether background work is worth its tokens just now, and says why not. */
export class Throttle {
  readonly #clock: Clock;
  #limits: TurnLimits = {};
  #ignored = 0;
  #thinnedTurns = 0;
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
  #pause: { reason: string; turnsLeft: number } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get pauseReason(): string | undefined {
    return this.#pause?.reason;
  }

  /** How long a joined model call may be silent: a model that is slow when live gets longer. */
  get patienceMs(): number {
    return Math.max(MIN_PATIENCE_MS, 2 * this.#slowestCallMs);
  }

  turnEnded(): void {
    this.#thinnedTurns = this.#ignored >= IGNORED_TO_THIN_OUT ? this.#thinnedTurns + 1 : 0;
    if (this.#pause && this.#pause.turnsLeft-- === 0) this.#pause = undefined;
  }

  /** A prompt was submitted while a suggestion had been on show. */
  answered(hit: boolean): void {
    this.#ignored = hit ? 0 : this.#ignored + 1;
    if (hit || this.#forks === "hit") this.#misses = 0;
    else if (this.#forks === "missed" && ++this.#misses >= STRIKES) {
      this.#pauseFor("background calls get no prompt cache hits");
    }
    if (hit) this.#forks = "none";
  }

  /** Whether a turn's first request was the last conversation plus the prompt, as speculation assumes. */
  turnBegan(asForeseen: boolean): void {
    this.#drifts = asForeseen ? 0 : this.#drifts + 1;
    if (!asForeseen) this.#forks = "none";
  }

  /** The host changed the conversation, so its next call says nothing about ours. */
  conversationChanged(): void {
    this.#forks = "none";
  }

  /** The host has rewritten the conversation or moved it to another model, so its size and its cache are unknown. */
  startedAfresh(): void {
    [this.#contextTokens, this.#warmAt] = [0, undefined];
  }

  limit(limits: TurnLimits): void {
    this.#limits = limits;
  }

  liveCall(usage: Usage, ms = 0): void {
    this.#slowestCallMs = Math.max(this.#slowestCallMs, ms);
    if (this.#forks !== "none" && this.#judgeable(usage) && this.#providerCaches && !this.#cold()) {
      this.#evictions = missed(usage) ? this.#evictions + 1 : 0;
      if (this.#evictions >= STRIKES) this.#pauseFor("background calls evict your prompt cache");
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
    this.#ignored = this.#thinnedTurns = this.#misses = this.#evictions = this.#drifts = this.#restUntil = 0;
  }

  whyNotSuggest(onMainModel: boolean): string | undefined {
    if (this.#thinnedTurns % THINNED_TO_ONE_IN !== 0)
      return `the last ${this.#ignored} suggestions were ignored`;
    return this.whyNoFork(onMainModel);
  }

  whyNotSpeculate(onMainModel: boolean): string | undefined {
    if (this.#drifts >= STRIKES) return "the system prompt or context changes every turn";
    if (this.#ignored >= IGNORED_TO_STOP_SPECULATING)
      return `the last ${this.#ignored} suggestions were ignored`;
    return this.whyNoFork(onMainModel);
  }

  whyNoFork(onMainModel: boolean): string | undefined {
    const { contextLimit = Number.POSITIVE_INFINITY } = this.#limits;
    if (this.#pause) return this.#pause.reason;
    if (this.#clock.now() < this.#restUntil) return "the provider's rate limit was reached";
    if (this.#contextTokens > NEAR_COMPACTION * contextLimit) return "compaction is near";
    return onMainModel && this.#cold() ? "the prompt cache has probably expired" : undefined;
  }

  #cold(): boolean {
    const { cacheTtlMs = DEFAULT_CACHE_TTL_MS } = this.#limits;
    return this.#warmAt !== undefined && this.#clock.now() - this.#warmAt > cacheTtlMs;
  }

  #judgeable(usage: Usage): boolean {
    return usage.cached !== undefined && usage.input >= MIN_CACHEABLE_TOKENS;
  }

  #pauseFor(reason: string): void {
    this.#pause = { reason, turnsLeft: PAUSE_TURNS };
    this.#misses = this.#evictions = 0;
  }
}

function missed(usage: Usage): boolean {
  return (usage.cached ?? 0) < usage.input / 10;
}
