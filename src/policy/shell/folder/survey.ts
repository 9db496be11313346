import { realpathSync, type Stats, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, resolve } from "node:path";
import type { DeniedCheck } from "../../../base/boundary.ts";
import { withDeadline } from "../../../base/deadline.ts";
import { isInside, shortPath } from "../../../base/files/inside.ts";
import { realPath } from "../../../base/files/real-path.ts";
import { timeSlicer } from "../../../base/files/slices.ts";
import type { Arg } from "../arg.ts";
import { refuse, shown } from "../refuse.ts";

export interface Place {
  /** The project folder. */
  root: string;
  /** Where the command starts. */
  cwd: string;
  denied: DeniedCheck;
  /** The command's environment. Defaults to this process's. */
  env?: NodeJS.ProcessEnv;
  signal?: AbortSignal;
}

/** A command that reaches more names than this, or takes longer to check, is refused. */
export const MAX_ENTRIES = 200_000;
const MAX_MS = 10_000;

/** The state and the limits for checking one command against the project's files. */
export class Survey {
  readonly root: string;
  readonly cwd: string;
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  readonly #denied: DeniedCheck;
  readonly #pause = timeSlicer();
  #entries = 0;

  static of(place: Place, look: (survey: Survey) => Promise<void>): Promise<void> {
    return withDeadline(MAX_MS, place.signal, (signal) => look(new Survey(place, signal)));
  }

  private constructor({ root, cwd, denied, env = process.env }: Place, signal: AbortSignal) {
    this.root = realpathSync.native(root);
    this.cwd = resolve(root, cwd);
    this.env = env;
    this.signal = signal;
    this.#denied = denied;
  }

  /** Called for each name that is looked at. */
  count(): Promise<void> | undefined {
    this.refuseLength(++this.#entries);
    return this.pause();
  }

  pause(): Promise<void> | undefined {
    this.signal.throwIfAborted();
    return this.#pause();
  }

  /** Not normalised: `link/..` is the parent of the link's target. */
  pathOf(arg: Arg, cwd: string): string {
    if ("home" in arg && arg.home) return (this.env.HOME ?? homedir()) + arg.text.slice(1);
    return isAbsolute(arg.text) ? arg.text : `${cwd}/${arg.text}`;
  }

  /** The trusted folders on PATH, or the untrusted: those that are relative or lie in the project. */
  searchPath(trusted: boolean): string[] {
    const folders = this.env.PATH?.split(delimiter) ?? [];
    return folders.filter(
      (folder) => trusted === (isAbsolute(folder) && !isInside(this.root, realPath(folder))),
    );
  }

  refuseLength(names: number): void {
    if (names > MAX_ENTRIES) refuse(`the command reaches more than ${MAX_ENTRIES} names, too many to check`);
  }

  refuseOutside(path: string): void {
    if (!isInside(this.root, path)) this.refuseAt(path, "is outside the project");
  }

  isDenied(path: string): boolean {
    return this.#denied(path) !== undefined;
  }

  refuseDenied(path: string): void {
    const reason = this.#denied(path);
    if (reason) refuse(shown(reason, 200));
  }

  refuseAt(path: string, what: string): never {
    return refuse(`${shown(shortPath(this.root, path))} ${what}`);
  }
}

/** Follows symlinks. Undefined for what the command could not open either. */
export function statOf(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}
