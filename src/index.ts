export type { Clock } from "./clock.ts";
export {
  ACCEPT_DEBOUNCE_MS,
  type FollowupChange,
  FollowupController,
  type Ghost,
  SUGGESTION_DELAY_MS,
} from "./followup/controller.ts";
export type { ForerunEvent } from "./followup/events.ts";
export { Forerun, type ForerunOptions, type TurnEnd } from "./followup/forerun.ts";
export type { PreviewLine } from "./followup/preview.ts";
export type { Report } from "./followup/report.ts";
export type { Settings } from "./followup/settings.ts";
export type { CacheSafeParams } from "./fork/cache-safe-params.ts";
export { MAX_HISTORY_FOR_CACHE, runForkedQuery } from "./fork/forked-query.ts";
export { resolveReadPaths, rewritePathArgs } from "./gate/rewrite.ts";
export { isShellCommandReadOnlyAST } from "./gate/shell/read-only.ts";
export type { ApprovalMode } from "./gate/verdict.ts";
export type * from "./host.ts";
export { OutsideProjectError } from "./overlay/access.ts";
export type { ApplyResult } from "./overlay/apply.ts";
export { Boundary } from "./overlay/boundary.ts";
export { OverlayFs } from "./overlay/overlay-fs.ts";
export type { DisplayItem, ToolDisplay } from "./speculation/display.ts";
export { ForerunError } from "./speculation/error.ts";
export type { SpeculationEvent } from "./speculation/events.ts";
export type { Accepted } from "./speculation/inject.ts";
export { MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "./speculation/limits.ts";
export { ensureToolResultPairing } from "./speculation/pairing.ts";
export type { SpeculationState } from "./speculation/run.ts";
export {
  abortSpeculation,
  acceptSpeculation,
  type Speculation,
  type SpeculationOptions,
  startSpeculation,
} from "./speculation/speculation.ts";
export { type Candidate, generateSuggestions, type Suggestions } from "./suggestion/generate.ts";
export { SUGGESTION_PROMPT } from "./suggestion/prompt.ts";
