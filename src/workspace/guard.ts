import { realpathSync } from "node:fs";
import type { DeniedCheck } from "../base/boundary.ts";
import type { Host } from "../base/host.ts";
import { deniedCheck } from "../policy/denied.ts";
import { NETWORK_ENTRY } from "../policy/shell/network.ts";
import type { ApprovalMode } from "../policy/verdict.ts";
import { openSandbox, type SandboxStatus } from "../sandbox/sandbox.ts";

export interface GuardOptions {
  /** Defaults to `default`, in which every edit is a boundary. */
  approvalMode?: ApprovalMode;
  /** Patterns as in `.gitignore`, on top of the built-in ones. */
  deniedPaths?: readonly string[];
  /** Read-only network commands that may run ahead, outside the sandbox. They run again on accept. */
  networkCommands?: readonly string[];
  /** False keeps commands out of the sandbox even where the machine has one. */
  sandbox?: boolean;
}

/** What speculations in one project may do. */
export interface Guard {
  /** The project folder, with symlinks resolved. */
  root: string;
  mode: ApprovalMode;
  denied: DeniedCheck;
  networkCommands?: readonly string[];
  /** Probes the machine on first use. */
  sandbox(): Promise<SandboxStatus>;
}

type HostDenies = Host<unknown>["denies"];

export function createGuard(cwd: string, options: GuardOptions, hostDenies?: HostDenies): Guard {
  return guardsFor(cwd, hostDenies)(options);
}

/** Makes the guard for each version of the settings. They share one sandbox, which may keep a clone of the project. */
export function guardsFor(cwd: string, hostDenies?: HostDenies): (options: GuardOptions) => Guard {
  const root = realpathSync.native(cwd);
  let sandbox: Promise<SandboxStatus> | undefined;
  return (options) => {
    const denies = deniedCheck(root, options.deniedPaths);
    return {
      root,
      mode: options.approvalMode ?? "default",
      denied: (path, readers, known) => denies(path, readers, known) ?? hostDenies?.(path, known),
      networkCommands: options.networkCommands?.filter((entry) => NETWORK_ENTRY.test(entry)),
      async sandbox() {
        if (options.sandbox === false) return { kind: "unavailable", reason: "the sandbox setting is off" };
        sandbox ??= openSandbox();
        return sandbox;
      },
    };
  };
}
