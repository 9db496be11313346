import type { Observation } from "../../overlay/observation.ts";
import type { ChangeGroup } from "./change-groups.ts";

/** Milliseconds for each, from profiles of `npm run bench -- speed` on ext4. */
const MS = {
  observation: 0.01,
  /** A file whose content must be read to check it. */
  digest: 0.03,
  listing: 0.03,
  listedName: 0.001,
  move: 0.13,
  /** More for a move that displaces something. */
  displaced: 0.05,
  patch: 0.2,
  /** A patch that writes no bytes. */
  redated: 0.07,
  patchedMegabyte: 15,
  made: 0.12,
  madeMegabyte: 2,
  dated: 0.01,
} as const;

/** Tracing may have taken this much longer than estimated, and the live time that much less. */
const TRACING_DOUBT = 0.25;
/** About how much tracing slows `find`, which does little but make calls. It bounds the doubt for a long build. */
const MOST_SLOWDOWN = 20;

/** The least that a step can be expected to take live, given the estimates of that time and of tracing. */
export function leastLiveMs(liveMs: number, tracingMs: number): number {
  return Math.max(liveMs - TRACING_DOUBT * tracingMs, (liveMs + tracingMs) / MOST_SLOWDOWN);
}

export function checkingMs(observations: readonly Observation[]): number {
  let ms = observations.length * MS.observation;
  for (const seen of observations) {
    if (seen.kind === "listing") ms += MS.listing + seen.entries.size * MS.listedName;
    else if (seen.kind === "file" && seen.digest !== undefined && seen.stamp === undefined) ms += MS.digest;
  }
  return ms;
}

/** Making a group's files, which can be done ahead. */
export function buildingMs(group: ChangeGroup): number {
  if (group.entry.kind === "absent" || isPatch(group)) return 0;
  return (1 + group.content.length) * MS.made + megabytesOf(group) * MS.madeMegabyte;
}

/** What is left to do for a group when its step retires. */
export function placingMs(group: ChangeGroup): number {
  const megabytes = megabytesOf(group);
  if (isPatch(group)) return megabytes === 0 ? MS.redated : MS.patch + megabytes * MS.patchedMegabyte;
  const names = 1 + group.content.length;
  const displaced = group.before === "dir" ? names : Number(group.before !== "absent");
  return MS.move + displaced * MS.displaced + names * MS.dated;
}

export function megabytesOf({ blobs }: ChangeGroup): number {
  let bytes = 0;
  for (const { size } of blobs.values()) bytes += Number(size);
  return bytes / (1 << 20);
}

function isPatch({ path, entry }: ChangeGroup): boolean {
  return entry.kind === "file" && entry.origin?.path === path;
}
