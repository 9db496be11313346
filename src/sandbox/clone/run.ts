import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Boundary } from "../../base/boundary.ts";
import { nextTurn } from "../../base/clock.ts";
import { Locks } from "../../base/files/locks.ts";
import { realPath } from "../../base/files/real-path.ts";
import { removeTree } from "../../base/files/remove-tree.ts";
import { timeSlicer } from "../../base/files/slices.ts";
import { markTime } from "../../base/files/times.ts";
import type { Command, CommandResult } from "../../base/host.ts";
import type { ProgramEnd } from "../../base/process.ts";
import { DENIED_RULES } from "../../policy/denied.ts";
import { refusal } from "../causes.ts";
import type { Limits } from "../limits.ts";
import { Output } from "../output.ts";
import { Project } from "../project.ts";
import { checkDisk } from "../resources.ts";
import type { Report, RunOptions } from "../run.ts";
import { Pace } from "../strace/join.ts";
import type { Clone } from "./clone.ts";
import type { Clones } from "./clones.ts";
import type { Confined, Confiner, Job, News, Touch } from "./confinement.ts";
import { Differences } from "./differences.ts";
import { jobIn } from "./job.ts";
import { Reads } from "./reads.ts";
import { argvIn } from "./script.ts";
import { Servable } from "./servable.ts";

export interface Cloning {
  confiner: Confiner;
  clones: Clones;
  limits: Limits;
}

const POLL_MS = 10;
const MEMORY_CHECK_MS = 100;
/** A file that only its own tool may read, like `.npmrc`, has to be there for that tool. */
const OWNERS = DENIED_RULES.flatMap(({ owners = [] }) => owners);
/** The clone's paths are longer than the real ones, and a socket's path has about 100 bytes at most. A test may skip on that. */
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
  /** Sparse while the command runs: programs may end in any order. */
  readonly #programs: ProgramEnd[] = [];
  #running: readonly string[] = [];
  #judgingMs = 0;
  #startedAt: number | undefined;
  #exit: { code: number; at: number } | undefined;

  constructor(cloning: Cloning, options: RunOptions) {
    const layerBytes = cloning.limits.layerBytes - options.recorder.overlay.scratch.keptBytes;
    this.#cloning = { ...cloning, limits: { ...cloning.limits, layerBytes } };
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
      if (!project.isOwn) throw refusal("other-user", project.workTree, project.root);
      const temporary = realPath(env.TMPDIR || tmpdir());
      return await this.#cloning.clones.lend(project, temporary, (clone) =>
        this.#performIn(clone, project, own, command),
      );
    } catch (error) {
      this.#signal.throwIfAborted();
      if (error instanceof Boundary) throw error;
      const { code, message } = error as NodeJS.ErrnoException;
      if (code === "ENOSPC" || code === "EDQUOT") throw refusal("disk-full");
      throw refusal("sandbox-failed", code ?? message.split(": ").at(-1) ?? "", "/", {
        cause: message,
      });
    } finally {
      if (folder) await removeTree(folder).catch(() => {});
    }
  }

  async #performIn(clone: Clone, project: Project, folder: string, command: Command): Promise<Report> {
    const { recorder, denied } = this.#options;
    const { confiner, limits } = this.#cloning;
    const { traces } = confiner;
    const { overlay } = recorder;
    const signal = this.#signal;
    const argv = argvIn(clone, command, overlay, traces);
    const isDenied = (path: string): boolean => denied(path, OWNERS) !== undefined;
    const sinceNs = await markTime(join(folder, "cloned"));
    const start = await clone.bringInStep({ overlay, isDenied, limits, signal });
    if (!traces) await clone.mirror.setTripwires();
    const tripwires = clone.mirror.temporaryFiles();
    const job = {
      ...jobIn(clone, command, { project, closed: start.closed, traces, isDenied }),
      argv,
      folder,
    };
    const locks = await Locks.read();
    const reads = new Reads({
      mirror: clone.mirror,
      sources: start.copies,
      sinceNs,
      project,
      recorder,
      locks,
      denied,
    });
    if (!traces) await reads.everything(argv.join(" "), resolve(project.root, command.cwd ?? "."), signal);

    await nextTurn();
    const startNs = await markTime(join(folder, "started"));
    await this.#runConfined(job, clone, reads, Math.min(command.timeoutMs ?? Infinity, limits.timeMs));
    const result = this.#result(clone);
    const left = clone.mirror.temporaryFiles();
    const temporary = [...left, ...tripwires].find((path) => left.has(path) !== tripwires.has(path));
    if (temporary) throw refusal("writes-outside", temporary, project.root);
    await checkDisk(folder, limits);
    const servable = new Servable(clone, project, overlay, argv.join(" "));
    const comparing = { clone, start, startNs, project, recorder, reads, servable, limits, signal };
    const { changes, folderTimes } = await new Differences(comparing).collect();
    reads.settle();
    signal.throwIfAborted();
    const pause = timeSlicer();
    for (const { path, entry } of changes) {
      // Nothing says whether an untraced command read a denied file that it made, as from an archive.
      if (!traces && entry.kind === "file") reads.held ??= denied(path);
      recorder.change(path, entry);
      await pause();
    }
    for (const time of folderTimes) recorder.dateFolder(time);
    return { ...result, held: reads.held, programs: traces ? this.#programs.filter(Boolean) : undefined };
  }

  async #runConfined(job: Job, clone: Clone, reads: Reads, timeMs: number): Promise<void> {
    const { confiner, limits } = this.#cloning;
    const freeBytes = await checkDisk(job.folder, limits);
    this.#signal.throwIfAborted();
    const confined = confiner.start(job, {
      onNews: (news) => this.#hear(news, clone),
      onOutput: (stream, bytes) => {
        this.#output.add(stream, bytes);
        if (this.#output.bytes > limits.outputBytes) this.#stopper.abort(refusal("too-much-output"));
      },
    });
    try {
      this.#options.onStart?.({
        worthJoining: () => this.#exit !== undefined || this.#pace.worthJoining(this.#elapsedMs),
        output: () => String(clone.relocation.outward(Buffer.from(this.#output.tail())) ?? ""),
        liveMs: () => Math.max(0, this.#elapsedMs - this.#pace.overheadMs - this.#judgingMs),
      });
      await this.#follow(confined, job, reads, { timeMs, freeBytes });
    } finally {
      await confined.stop();
    }
  }

  /** Observes what the command uses and keeps it within its limits, until all of its processes have ended. */
  async #follow(
    confined: Confined,
    { folder }: Job,
    reads: Reads,
    { timeMs, freeBytes }: { timeMs: number; freeBytes: number },
  ): Promise<void> {
    const { limits } = this.#cloning;
    const ending = confined.ended.then(() => true);
    ending.catch(() => {});
    const pause = timeSlicer();
    const since = performance.now();
    for (let checkedAt = since; ; ) {
      const isOver = await Promise.race([ending, setTimeout(POLL_MS, false)]);
      const now = performance.now();
      for (const touch of this.#touches.splice(0)) {
        this.#signal.throwIfAborted();
        await reads.touched(touch);
        await pause();
      }
      this.#signal.throwIfAborted();
      if (isOver) return;
      if (now - since > timeMs) throw refusal("takes-too-long");
      const [program] = this.#running;
      if (this.#exit && program !== undefined && now - this.#exit.at > limits.lingerMs)
        throw refusal("left-process", program, "/");
      if (this.#running.length > limits.processes) throw refusal("too-many-processes");
      // Walking the clone would take too long, so what other programs write to the same disk counts too.
      if (freeBytes - (await checkDisk(folder, limits)) > limits.layerBytes) throw refusal("writes-too-much");
      if (now - checkedAt < MEMORY_CHECK_MS) continue;
      checkedAt = now;
      if (confined.memoryBytes() > limits.memoryBytes) throw refusal("too-much-memory");
    }
  }

  #hear(news: News, { mirror }: Clone): void {
    if (news.kind === "started") this.#startedAt = performance.now();
    else if (news.kind === "touch") this.#touches.push(news);
    else if (news.kind === "calls") {
      this.#pace.note(this.#elapsedMs, news.count);
      this.#judgingMs += news.judgingMs;
    } else if (news.kind === "processes") this.#running = news.programs;
    else if (news.kind === "program") this.#programs[news.order] = news.end;
    else if (news.kind === "exit") this.#exit = { code: news.code, at: performance.now() };
    else {
      const about = news.about.startsWith("/") ? (mirror.real(news.about) ?? "") : news.about;
      this.#stopper.abort(refusal(news.reason, about, this.#options.recorder.overlay.root));
    }
  }

  /** What the command printed, with the real paths in it. */
  #result({ relocation }: Clone): CommandResult {
    if (this.#startedAt === undefined || !this.#exit)
      throw new Error(String(this.#output.of("stderr")).trim() || "it ended without a word");
    const { exitCode, ...streams } = this.#output.result(this.#exit.code);
    if (exitCode !== 0) throw refusal("part-failed", `exit ${exitCode}`);
    const stdout = relocation.outward(streams.stdout);
    const stderr = relocation.outward(streams.stderr);
    const output = relocation.outward(streams.output);
    if (!stdout || !stderr || !output || PATH_TOO_LONG.test(String(output)))
      throw refusal("shows-path", "its output");
    return { exitCode, stdout, stderr, output };
  }
}
