import { mkdir, rmdir, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { scratchParent } from "../../base/files/folders.ts";
import { isInside } from "../../base/files/inside.ts";
import { realPath } from "../../base/files/real-path.ts";
import { markTime } from "../../base/files/times.ts";
import type { Command, CommandResult } from "../../base/host.ts";
import { committedFixtures } from "../../policy/shell/git/committed.ts";
import { refusal } from "../causes.ts";
import type { Collected, Collecting, Isolation, Isolator, Place } from "../isolation.ts";
import type { Sight } from "../sight.ts";
import type { Traced } from "../strace/traced.ts";
import { PACKAGE_FOLDERS } from "../visible/toolchain.ts";
import { OWNERS, Visible } from "../visible/visible.ts";
import type { Clone } from "./clone.ts";
import { Clones } from "./clones.ts";
import type { Confiner, Job, Rules } from "./confinement.ts";
import { Differences } from "./differences.ts";
import { hiddenFailure } from "./hidden-failure.ts";
import { jobIn } from "./job.ts";
import { LeftOut } from "./left-out.ts";
import type { Mirror } from "./mirror.ts";
import { Reads } from "./reads.ts";
import { argvIn, asksPlace } from "./script.ts";
import { Servable } from "./servable.ts";

/** The clone's paths are longer than the real ones, and a socket's path has about 100 bytes at most. A test may skip on that. */
const PATH_TOO_LONG = /ENAMETOOLONG|listen EINVAL|(path|name) (is )?too long/i;

/** Isolates in a copy of the project at another path, which is kept from one command to the next. */
export function cloneIsolator(confiner: Confiner): Isolator {
  const clones = new Clones();
  return (command, place, use) => {
    const { project } = place;
    if (!project.isOwn) throw refusal("other-user", project.workTree, project.root);
    if (confiner.reports === "nothing") place.doubt(refusal("untraced"));
    const temporary = realPath((command.env ?? process.env).TMPDIR || tmpdir());
    return clones.lend(project, temporary, async (clone) =>
      use(await isolate(clone, clones.needed, confiner, command, place)),
    );
  };
}

async function isolate(
  clone: Clone,
  needed: Set<string>,
  confiner: Confiner,
  command: Command,
  place: Place,
): Promise<Isolation> {
  const { project, recorder, denied, folder, signal, doubt } = place;
  const { overlay } = recorder;
  const { mirror, relocation } = clone;
  const limits = { ...place.limits, layerBytes: place.limits.layerBytes - overlay.scratch.keptBytes };
  const traces = confiner.reports === "paths";
  const { argv, showsFailure } = argvIn(clone, command, place, confiner.reports);
  const asked = { root: project.root, denied, signal, env: command.env };
  const fixtures = traces ? await committedFixtures(asked, place.startNs) : undefined;
  const isDenied = (path: string): boolean => denied(path, OWNERS) !== undefined && !fixtures?.has(path);
  const cwd = realPath(resolve(project.root, command.cwd ?? "."));
  const leftOut = traces ? await LeftOut.for(argv.join(" "), cwd, needed, place) : undefined;
  const start = await clone.bringInStep({ overlay, isDenied, leftOut, limits, signal });
  if (!traces) await mirror.setTripwires();
  const tripwires = mirror.temporaryFiles();
  const visible = new Visible(project, argv[0] ?? "", denied);
  const emptyFolders = (traces ? visible.emptyFolders : [])
    .map((path) => join(mirror.temporary, basename(path)))
    .filter((path) => mirror.real(path));
  for (const path of emptyFolders) await mkdir(path);
  const reads = new Reads(place, mirror, start.copies);
  const busy = traces ? [] : await reads.everything(argv.join(" "), cwd);
  const job = jobIn(clone, command, { project, visible, closed: start.closed, busy, traces });
  await maskNpmSettings(job, visible, place);
  const startNs = await markTime(join(folder, "cloned"));

  async function collect({ result: printed, traced, admit }: Collecting): Promise<Collected> {
    const fault = confiner.faultIn?.(String(printed.output));
    if (fault) throw fault;
    if (printed.exitCode !== 0) {
      const failed = refusal("part-failed", `exit ${printed.exitCode}`);
      if (!showsFailure) throw failed;
      doubt(failed);
    }
    if (traced && traces) doubtScripts(traced, job.rules.writable, place);
    const result = withRealPaths(printed, clone, place);
    for (const path of emptyFolders)
      await rmdir(path).catch(() => doubt(refusal("writes-outside", mirror.real(path), project.root)));
    const left = mirror.temporaryFiles();
    const tripped = [...tripwires].find((path) => !left.has(path));
    if (tripped) throw refusal("writes-outside", tripped, project.root);
    const temporary = [...left].find((path) => !tripwires.has(path));
    if (temporary) doubt(refusal("writes-outside", temporary, project.root));
    const servable = new Servable(clone, place, argv.join(" "));
    const comparing = { ...place, clone, start, startNs, reads, servable, limits };
    const { changes, folderTimes } = await new Differences(comparing).collect();
    reads.settle();
    for (const { path, entry } of changes) {
      admit({ path, before: overlay.lookup(path), after: entry.kind });
      // Nothing says whether an untraced command read a denied file that it made, as from an archive.
      if (!traces && entry.kind === "file") reads.held ??= denied(path);
    }
    return { result, changes, folderTimes, held: reads.held };
  }

  const refuse = (...[reason, about = ""]: Parameters<typeof refusal>) =>
    refusal(reason, about.startsWith("/") ? mirror.real(about) : about, project.root);
  return {
    cwd: job.cwd,
    sight: sightOf(mirror, visible, job.rules, leftOut),
    start: (starting) => confiner.start({ ...job, argv, folder, limits: place.limits, refuse }, starting),
    shown: (output) => String(relocation.outward(Buffer.from(output)) ?? ""),
    collect,
  };
}

/** A clone cannot put another file at a path, but npm can be told to look elsewhere. */
async function maskNpmSettings(
  job: Pick<Job, "env" | "rules">,
  visible: Visible,
  place: Place,
): Promise<void> {
  const path = place.project.places.pathOf(
    job.env.npm_config_userconfig ? "$npm_config_userconfig" : "$HOME/.npmrc",
  );
  const text = visible.masks.get(path);
  const node = text === undefined ? undefined : place.recorder.look(path);
  if (text === undefined || node?.kind !== "file") return;
  await place.recorder.lookInside(path, node);
  const copy = join(realPath(place.folder), "npmrc");
  await writeFile(copy, text);
  job.env = { ...job.env, npm_config_userconfig: copy };
  job.rules = { ...job.rules, open: [...job.rules.open, copy] };
}

function sightOf(
  mirror: Mirror,
  visible: Visible,
  { closed, quiet, caches }: Rules,
  leftOut: LeftOut | undefined,
): Sight {
  const closedPaths = closed.map((path) => mirror.real(path) ?? path);
  const aboveScratch = dirname(realPath(scratchParent()));
  const liesUnder = (folder: string): boolean => isInside(folder, aboveScratch);
  const isOnTheWay = (path: string): boolean => liesUnder(path) || isInside(path, mirror.realTemporary);
  return {
    real: (path) => mirror.real(path) ?? (liesUnder(path) ? path : undefined),
    hides: (path) =>
      !mirror.holds(path) && !isOnTheWay(path) && (!visible.reveals(path) || visible.masks.has(path)),
    hidesPartOf: (folder) => !mirror.holds(folder) && !visible.shows(folder),
    rebuilds: (folder) => !mirror.holds(folder) && !visible.shows(folder),
    copy: {
      holds: (path) => mirror.holds(path),
      closes: (path) => closedPaths.some((inner) => isInside(inner, path)),
      liesUnder,
      leftOut,
      isToolsOwn: (path) => caches.some((inner) => isInside(inner, path)),
      isQuiet: (path) => quiet.some((inner) => isInside(inner, path)),
    },
  };
}

function doubtScripts({ processes, checker }: Traced, own: readonly string[], place: Place): void {
  const failed = hiddenFailure(processes.failures, own);
  if (failed !== undefined) place.doubt(refusal("part-failed", failed));
  // The command's own text does not name the scripts that npm or make starts.
  for (const path of checker.readByShells) {
    if (!PACKAGE_FOLDERS.test(path) && asksPlace(path, place.recorder.overlay))
      place.doubt(refusal("shows-path", path, place.project.root));
  }
}

function withRealPaths(printed: CommandResult, { relocation }: Clone, { doubt }: Place): CommandResult {
  const stdout = relocation.outward(printed.stdout);
  const stderr = relocation.outward(printed.stderr);
  const output = relocation.outward(printed.output);
  const showsPath = refusal("shows-path", "its output");
  if (PATH_TOO_LONG.test(String(printed.output))) throw showsPath;
  // A tool that does without its cache may say so.
  if (/permission denied|EACCES/i.test(String(printed.output))) doubt(refusal("writes-outside"));
  if (stdout && stderr && output) return { ...printed, stdout, stderr, output };
  doubt(showsPath);
  return printed;
}
