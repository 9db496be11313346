import { mkdirSync } from "node:fs";
import { statfs } from "node:fs/promises";
import { dirname, join } from "node:path";
import { nextTurn } from "../../base/clock.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { type Dated, setExactMtimes } from "../../base/files/times.ts";
import type { Observation } from "../../overlay/observation.ts";
import type { Effects } from "../../overlay/recorder.ts";
import type { Scratch } from "../../overlay/scratch.ts";
import { LIMITS } from "../../sandbox/limits.ts";
import { type ApplyResult, applyEffects, type Keeper } from "./apply.ts";
import { Builder } from "./build.ts";
import { type ChangeGroup, groupChanges } from "./change-groups.ts";
import { buildingMs, checkingMs, megabytesOf, placingMs } from "./cost.ts";
import { Destinations } from "./destinations.ts";
import { Digests } from "./digests.ts";
import { plannedFingerprint } from "./fingerprint.ts";
import type { Built, Dating } from "./plan.ts";

/** Less than this is built when the step retires: it is about what asking `ls` about the folders takes. */
const LEAST_BUILDING_MS = 5;
/** The second copy must not bring the scratch disk near to where the sandbox stops. */
const SPARE_MEGABYTES = 1024;
/**
 * A smaller loss is within the estimates' error and is not felt, while a step that runs live may print
 * something else, and so cost the model calls after it.
 */
const TOLERATED_LOSS_MS = 50;

/**
 * A finished step, made ready to retire while the user reads. Its new files and folders are built in the
 * scratch folder, so that applying has only to rename and date them. Nothing touches the project before then.
 */
export class Prepared {
  /** Resolves when nothing more is being built. Never rejects. */
  readonly settled: Promise<void>;
  readonly #effects: Effects;
  readonly #root: string;
  readonly #liveMs: number;
  readonly #stop = new AbortController();
  readonly #digests = new Digests();
  readonly #surveyed: Promise<ChangeGroup[]>;
  #observations: Observation[];
  #workshop: string | undefined;
  #ahead: { built: Map<string, Built>; rest: Effects["changes"]; destinations: Destinations } | undefined;
  #applying: Promise<ApplyResult> | undefined;
  #discarded: Promise<void> | undefined;
  #costMs = 0;
  /** The part of `#costMs` that building has taken off so far. */
  #builtMs = 0;
  /** How many times longer than estimated the building took, as on a slow disk or a busy machine. */
  #slowness = 1;

  constructor(effects: Effects, liveMs: number, { root, scratch }: { root: string; scratch: Scratch }) {
    this.#effects = effects;
    this.#root = root;
    this.#observations = effects.observations;
    this.#liveMs = liveMs;
    this.#surveyed = this.#survey().catch(() => []);
    this.settled = this.#surveyed.then((groups) => this.#build(groups, scratch)).catch(() => this.#unbuild());
    // What is not hashed by the time of the apply is hashed then.
    void this.settled.then(() => this.#digests.fill(effects.changes, this.#stop.signal)).catch(() => {});
  }

  /** An estimate of how long `apply` would take if it were called now. */
  async costMs(): Promise<number> {
    await this.#surveyed;
    const ms = this.#costMs - this.#builtMs;
    // A small step is never in doubt, whatever a few stalls made of its building.
    return ms > TOLERATED_LOSS_MS ? ms * this.#slowness : ms;
  }

  /**
   * Whether the host had better run the call itself. That may lose the steps after it, which took `laterMs`
   * live and of which `later` have yet to be applied.
   */
  async isQuickerLive(laterMs: number, later: readonly Prepared[] = []): Promise<boolean> {
    const lossMs = (await this.costMs()) - this.#liveMs - TOLERATED_LOSS_MS;
    if (lossMs <= 0) return false;
    let atStakeMs = laterMs;
    for (const step of later) atStakeMs -= Math.min(await step.costMs(), step.#liveMs);
    return lossMs > atStakeMs;
  }

  /** As `applyEffects`. */
  apply(keeper?: Keeper): Promise<ApplyResult> {
    // Also an apply that fails may have used up part of what was built.
    this.#applying = this.#apply(keeper).finally(() => void this.discard());
    return this.#applying;
  }

  /** Stops building and removes what was built. The step can still be applied. Never rejects. */
  discard(): Promise<void> {
    this.#stop.abort();
    this.#ahead = undefined;
    // A folder that is being applied must not be emptied on its way into the project.
    this.#discarded ??= Promise.all([this.settled, this.#applying])
      .then(nextTurn)
      .then(() => this.#unbuild());
    return this.#discarded;
  }

  async #apply(keeper?: Keeper): Promise<ApplyResult> {
    await this.settled;
    const ready = this.#ahead;
    const ahead = (await ready?.destinations.stillAdmit()) ? ready : undefined;
    const effects = {
      ...this.#effects,
      observations: this.#observations,
      changes: ahead?.rest ?? this.#effects.changes,
    };
    return applyEffects(effects, { root: this.#root, built: ahead?.built, digests: this.#digests, keeper });
  }

  async #survey(): Promise<ChangeGroup[]> {
    const isLarge = this.#effects.observations.length > 1000;
    if (isLarge) await nextTurn();
    this.#observations = withoutImplied(this.#effects.observations);
    if (isLarge) await nextTurn();
    const groups = await groupChanges(this.#effects, this.#stop.signal);
    this.#costMs = checkingMs(this.#observations) + sum(groups, buildingMs) + sum(groups, placingMs);
    return groups;
  }

  async #build(all: readonly ChangeGroup[], scratch: Scratch): Promise<void> {
    const { signal } = this.#stop;
    if (sum(all.filter(isNew), buildingMs) < LEAST_BUILDING_MS) return;
    // The second copy counts toward the speculation's limit.
    if (2 * scratch.keptBytes > LIMITS.layerBytes) return;
    signal.throwIfAborted();
    const workshop = scratch.newPath();
    mkdirSync(workshop);
    this.#workshop = workshop;
    const destinations = new Destinations(workshop);
    const groups = all.filter((group) => isNew(group) && destinations.admits(dirname(group.path)));
    if (groups.length === 0 || sharesBlob(groups, all)) return;
    const { bavail, bsize } = await statfs(workshop);
    if ((bavail * bsize) / (1 << 20) < sum(groups, megabytesOf) + SPARE_MEGABYTES) return;
    if (!(await destinations.arePlain(signal))) return;

    const builder = new Builder(signal);
    const pause = timeSlicer();
    const built = new Map<string, Built>();
    const keptTimes: Dated[] = [];
    const inside = new Set<string>();
    let tookMs = 0;
    for (const [index, group] of groups.entries()) {
      const top = join(workshop, String(index));
      const content = group.entry.kind === "dir" ? group.content : [];
      const made = content.filter(({ entry }) => entry.kind !== "absent");
      const shareMs = buildingMs(group) / (1 + made.length);
      const times: Dating[] = [];
      for (const { path, entry } of [group, ...made]) {
        await pause();
        signal.throwIfAborted();
        const at = top + path.slice(group.path.length);
        const since = performance.now();
        await builder.make(at, entry);
        tookMs += performance.now() - since;
        // A folder that its owner cannot write cannot be renamed into another, so the top's mode comes later.
        if (at !== top) builder.wantMode(at, entry);
        const mtimeNs = group.blobs.get(path)?.mtimeNs ?? 0n;
        if (entry.kind === "file" && entry.keepMtime) keptTimes.push({ path: at, mtimeNs });
        else times.push({ path, mtimeNs, isNow: true });
        this.#builtMs += shareMs;
      }
      for (const { path } of content) inside.add(path);
      times.sort((a, b) => Number(a.mtimeNs - b.mtimeNs));
      // A step of one rename needs no fingerprint.
      const fingerprint =
        all.length > 1 ? await plannedFingerprint({ ...group, content: made }, this.#digests) : undefined;
      built.set(group.path, { at: top, content: made, times, fingerprint });
    }
    // One stall in a short build says little about the rest.
    this.#slowness = Math.max(1, (tookMs + TOLERATED_LOSS_MS) / (this.#builtMs + TOLERATED_LOSS_MS));
    await setExactMtimes(keptTimes);
    await builder.setModes();
    signal.throwIfAborted();
    this.#ahead = {
      built,
      destinations,
      rest: this.#effects.changes.filter(({ path }) => !inside.has(path)),
    };
  }

  async #unbuild(): Promise<void> {
    const workshop = this.#workshop;
    this.#workshop = undefined;
    this.#builtMs = 0;
    // Whatever cannot be removed now goes with the scratch folder.
    if (workshop) await removeTree(workshop).catch(() => {});
  }
}

/** Whether all of a group can be made from blobs alone, with no help from the real tree. */
function isNew(group: ChangeGroup): boolean {
  return (
    group.entry.kind !== "absent" &&
    [group, ...group.content].every(({ entry }) => entry.kind !== "file" || !(entry.origin ?? entry.timeOf))
  );
}

/** Hard links to one blob must all be built together. */
function sharesBlob(some: readonly ChangeGroup[], all: readonly ChangeGroup[]): boolean {
  const inodesOf = ({ blobs }: ChangeGroup): bigint[] => [...blobs.values()].map(({ ino }) => ino);
  const chosen = new Set(some);
  const others = new Set(all.filter((group) => !chosen.has(group)).flatMap(inodesOf));
  return others.size > 0 && some.some((group) => inodesOf(group).some((inode) => others.has(inode)));
}

/** What lies below an absent path is absent too. */
function withoutImplied(observations: readonly Observation[]): Observation[] {
  const absent = new Set(observations.flatMap(({ kind, path }) => (kind === "absent" ? path : [])));
  return observations.filter(({ kind, path }) => kind !== "absent" || !absent.has(dirname(path)));
}

function sum(groups: readonly ChangeGroup[], measure: (group: ChangeGroup) => number): number {
  return groups.reduce((total, group) => total + measure(group), 0);
}
