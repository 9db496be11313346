import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Boundary, boundary } from "../../base/boundary.ts";
import { nextTurn } from "../../base/clock.ts";
import { Locks } from "../../base/files/locks.ts";
import { realPath } from "../../base/files/real-path.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { markTime } from "../../base/files/times.ts";
import type { Command, CommandResult } from "../../base/host.ts";
import { DENIED_RULES } from "../../policy/denied.ts";
import type { Limits } from "../limits.ts";
import { Output } from "../output.ts";
import { Project } from "../project.ts";
import { boundaryAbout } from "../reason.ts";
import { checkDisk } from "../room.ts";
import type { Report, RunOptions } from "../run.ts";
import { reportsTimeout, SHORTEST_TIMEOUT_MS } from "../timeouts.ts";
import { Pace } from "../trace/join.ts";
import type { Clone } from "./clone.ts";
import type { Clones } from "./clones.ts";
import type { Confined, Confiner, Job, News, Touch } from "./confinement.ts";
import { Differences } from "./differences.ts";
import { argvIn, complaintIn, jobIn } from "./job.ts";
import { Reads } from "./reads.ts";
import { StandIns } from "./stand-ins.ts";

export interface Cloning {
  confiner: Confiner;
  clones: Clones;
  limits: Limits;
}

const POLL_MS = 10;
const MEMORY_CHECK_MS = 100;
/** A file that only its own tool may read, like `.npmrc`, has to be there for that tool. */
const OWNERS = DENIED_RULES.flatMap(({ owners = [] }) => owners);
/** The clone's paths are longer than the real ones, and a socket's path has about 100 bytes at most. */
const PATH_TOO_LONG = /ENAMETOOLONG|listen EINVAL|(path|name) (is )?too long/i;

/** One command's run in a clone, from bringing the clone in step to recording its differences. */
export class CloneRun {
  readonly #cloning: Cloning;
  readonly #options: RunOptions;
  readonly #output = new Output();
  readonly #pace = new Pace();
  readonly #stopper = new AbortController();
  readonly #signal: AbortSignal;
  readonly #touches: Touch[] = [];
  #running: readonly string[] = [];
  #judgingMs = 0;
  #startedAt: number | undefined;
  #exit: { code: number; at: number } | undefined;

  constructor(cloning: Cloning, options: RunOptions) {
    this.#cloning = cloning;
    this.#options = options;
    this.#signal = AbortSignal.any([options.signal, this.#stopper.signal]);
  }

  get #elapsedMs(): number {
    const now = this.#exit?.at ?? performance.now();
    return now - (this.#startedAt ?? now);
  }

  async perform(command: Command): Promise<Report> {
    this.#signal.throwIfAborted();
    const { overlay } = this.#options.recorder;
    const env = command.env ?? process.env;
    let folder: string | undefined;
    try {
      const own = overlay.scratch.newPath();
      mkdirSync(own);
      folder = own;
      const project = new Project(overlay, env);
      if (!project.isOwn) throw boundaryAbout("other-user", project.workTree, project.root);
      const temporary = realPath(env.TMPDIR || tmpdir());
      return await this.#cloning.clones.lend(project, temporary, (clone) =>
        this.#performIn(clone, project, own, command),
      );
    } catch (error) {
      this.#signal.throwIfAborted();
      if (error instanceof Boundary) throw error;
      const { code, message } = error as NodeJS.ErrnoException;
      if (code === "ENOSPC" || code === "EDQUOT") throw boundary("disk-full");
      throw boundaryAbout("sandbox-failed", code ?? message.split(": ").at(-1) ?? "", "/", {
        cause: message,
      });
    } finally {
      if (folder) await removeTree(folder).catch(() => {});
    }
  }

  async #performIn(clone: Clone, project: Project, folder: string, command: Command): Promise<Report> {
    const { recorder, denied } = this.#options;
    const [{ confiner, limits }, { overlay }, signal] = [this.#cloning, recorder, this.#signal];
    const argv = argvIn(clone, command, overlay);
    const isDenied = (path: string): boolean => denied(path, OWNERS) !== undefined;
    const sinceNs = await markTime(join(folder, "cloned"));
    const start = await clone.bringInStep({ overlay, isDenied, limits, signal });
    const standIns = new StandIns(clone.mirror, project, argv, command.env ?? process.env);
    standIns.fill();
    const job = {
      ...jobIn(clone, command, { project, overlay, closed: start.closed, standIns, isDenied }),
      argv,
      folder,
    };
    const locks = await Locks.read();
    const reads = new Reads({
      mirror: clone.mirror,
      sources: start.sources,
      sinceNs,
      project,
      recorder,
      locks,
      denied,
    });
    if (!confiner.traces)
      await reads.everything(argv.join(" "), resolve(project.root, command.cwd ?? "."), signal);

    await nextTurn();
    const startNs = await markTime(join(folder, "started"));
    await this.#runConfined(job, clone, reads, Math.min(command.timeoutMs ?? Infinity, limits.timeMs));
    const result = this.#result(clone, standIns);
    standIns.requireDroppable();
    const refused = complaintIn(result.output, job.rules);
    if (refused) throw boundaryAbout("writes-outside", refused, project.root);
    await checkDisk(folder, limits);
    const comparing = { clone, start, startNs, project, recorder, reads, limits, signal };
    const changes = await new Differences(comparing).collect();
    reads.settle();
    signal.throwIfAborted();
    const pause = timeSlicer();
    for (const { path, entry } of changes) {
      // Nothing says whether an untraced command read a denied file that it made, as from an archive.
      if (!confiner.traces && entry.kind === "file") reads.held ??= denied(path);
      recorder.change(path, entry);
      await pause();
    }
    return { ...result, held: reads.held };
  }

  async #runConfined(job: Job, clone: Clone, reads: Reads, timeMs: number): Promise<void> {
    const { confiner, limits } = this.#cloning;
    this.#signal.throwIfAborted();
    const confined = confiner.start(job, {
      onNews: (news) => this.#hear(news, clone),
      onOutput: (stream, bytes) => {
        this.#output.add(stream, bytes);
        if (this.#output.bytes > limits.outputBytes) this.#stopper.abort(boundary("too-much-output"));
      },
    });
    try {
      this.#options.onStart?.({
        worthJoining: () => this.#exit !== undefined || this.#pace.worthJoining(this.#elapsedMs),
        output: () => String(clone.relocation.outward(Buffer.from(this.#output.tail())) ?? ""),
        liveMs: () => Math.max(0, this.#elapsedMs - this.#pace.overheadMs - this.#judgingMs),
      });
      await this.#follow(confined, job, reads, timeMs);
    } finally {
      await confined.stop();
    }
  }

  /** Observes what the command uses and keeps it within its limits, until all of its processes have ended. */
  async #follow(confined: Confined, { folder }: Job, reads: Reads, timeMs: number): Promise<void> {
    const { limits } = this.#cloning;
    const ending = confined.ended.then(() => true);
    ending.catch(() => {});
    const [pause, since] = [timeSlicer(), performance.now()];
    for (let [isOver, checkedAt] = [false, since]; !isOver; ) {
      isOver = await Promise.race([ending, setTimeout(POLL_MS, false)]);
      const now = performance.now();
      for (const touch of this.#touches.splice(0)) {
        this.#signal.throwIfAborted();
        await reads.touched(touch);
        await pause();
      }
      this.#signal.throwIfAborted();
      if (isOver) return;
      if (now - since > timeMs) throw boundary("takes-too-long");
      const [program] = this.#running;
      if (this.#exit && program !== undefined && now - this.#exit.at > limits.lingerMs)
        throw boundaryAbout("left-process", program, "/");
      if (this.#running.length > limits.processes) throw boundary("too-many-processes");
      await checkDisk(folder, limits);
      if (now - checkedAt < MEMORY_CHECK_MS) continue;
      checkedAt = now;
      if (confined.memoryBytes() > limits.memoryBytes) throw boundary("too-much-memory");
    }
  }

  #hear(news: News, { mirror }: Clone): void {
    if (news.kind === "started") this.#startedAt = performance.now();
    else if (news.kind === "touch") this.#touches.push(news);
    else if (news.kind === "calls") {
      this.#pace.note(this.#elapsedMs, news.count);
      this.#judgingMs += news.judgingMs;
    } else if (news.kind === "processes") this.#running = news.programs;
    else if (news.kind === "exit") this.#exit = { code: news.code, at: performance.now() };
    else {
      const about = news.about.startsWith("/") ? (mirror.real(news.about) ?? "") : news.about;
      this.#stopper.abort(boundaryAbout(news.code, about, this.#options.recorder.overlay.root));
    }
  }

  /** What the command printed, with the real paths in it. */
  #result({ relocation }: Clone, standIns: StandIns): CommandResult {
    if (this.#startedAt === undefined || !this.#exit)
      throw new Error(String(this.#output.of("stderr")).trim() || "it ended without a word");
    const { exitCode, ...streams } = this.#output.result(this.#exit.code);
    const [stdout, stderr, output] = [streams.stdout, streams.stderr, streams.output].map((bytes) => {
      const named = standIns.outward(bytes);
      return named && relocation.outward(named);
    });
    const isTooLong = relocation.shows(streams.output) && PATH_TOO_LONG.test(String(streams.output));
    if (!stdout || !stderr || !output || isTooLong || relocation.showsBoth(streams.output))
      throw boundaryAbout("shows-clone", "its output", "/");
    if (this.#elapsedMs > SHORTEST_TIMEOUT_MS && reportsTimeout(output))
      throw boundaryAbout("own-timeout", "", "/");
    return { exitCode, stdout, stderr, output };
  }
}
