import type { Settings as AllSettings } from "./conversation/settings.ts";

export { Boundary } from "./base/boundary.ts";
export type { Clock } from "./base/clock.ts";
export { ForerunError } from "./base/error.ts";
export type * from "./base/host.ts";
export { printable } from "./base/printable.ts";
export type { Report } from "./conversation/accounts/report.ts";
export type { ForerunEvent, SpeculationEvent } from "./conversation/events.ts";
export { Forerun, type ForerunOptions, type TurnEnd } from "./conversation/forerun.ts";
export { type Candidate, generateSuggestions, type Suggestions } from "./conversation/guess/generate.ts";
export { SUGGESTION_PROMPT } from "./conversation/guess/prompt.ts";
export type { PendingCall } from "./conversation/question.ts";
export { resolveSettings } from "./conversation/resolve-settings.ts";
export {
  ACCEPT_DEBOUNCE_MS,
  type Addition,
  type FollowupChange,
  FollowupController,
  type Ghost,
  SUGGESTION_DELAY_MS,
} from "./conversation/screen/controller.ts";
export type { PreviewLine } from "./conversation/screen/preview.ts";
export type { Settings as ResolvedSettings } from "./conversation/settings.ts";
export {
  abortSpeculation,
  acceptSpeculation,
  type Speculation,
  type SpeculationOptions,
  startSpeculation,
  undoSpeculation,
} from "./conversation/standalone.ts";
export type { Undo } from "./conversation/undo.ts";
export type { CacheSafeParams } from "./engine/cache-safe-params.ts";
export type { DisplayItem, ToolDisplay } from "./engine/display.ts";
export { MAX_HISTORY_FOR_CACHE, runForkedQuery } from "./engine/forked-query.ts";
export type { Accepted } from "./engine/inject.ts";
export { MAX_SPECULATION_MESSAGES, MAX_SPECULATION_TURNS } from "./engine/limits.ts";
export { ensureToolResultPairing } from "./engine/pairing.ts";
export type { ReportedState as SpeculationState } from "./engine/state.ts";
export { isShellCommandReadOnlyAST } from "./policy/shell/read-only.ts";
export { type ApprovalMode, kindOfTool } from "./policy/verdict.ts";
export type { ApplyResult } from "./workspace/apply/apply.ts";
export { liveProject, type Project } from "./workspace/live-project.ts";
export { OverlayFs } from "./workspace/overlay-fs.ts";
export { resolveReadPaths, rewritePathArgs } from "./workspace/unmodified/rewrite.ts";
export { OutsideProjectError } from "./workspace/view/access.ts";

export type Settings = Partial<AllSettings>;
