import { realpathSync } from "node:fs";
import { dirname, relative } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { isInside } from "../../../base/files/inside.ts";
import type { ToolCall, Veto } from "../../../index.ts";
import { namedPaths } from "../paths.ts";

/** Where `@gotgenes/pi-permission-system` publishes its query API for as long as it is loaded. */
const SERVICE = Symbol.for("@gotgenes/pi-permission-system:service");
/** The package lets any command name these devices. */
const DEVICES = /^\/dev\/(null|stdin|stdout|stderr)$/;
/** On macOS `/etc`, `/tmp` and `/var` are links into `/private`. Reads are seen there, but rules name the links. */
const MACOS_PRIVATE = /^\/private(?=\/(etc|tmp|var)\/)/;
const OUTSIDE_SURFACES = ["path", "read", "external_directory"];
const CHAIN = "true && true";

interface Service {
  checkPermission(surface: string, value?: string, agent?: string): Decision;
}

interface Decision {
  state: "allow" | "ask" | "deny";
  /** Absent where no rule matched and the default decided. */
  matchedPattern?: string;
  /** The part of a command that decided. */
  command?: string;
}

/** Which decisions count: all, those that a rule made, or those of a rule that is narrower than `*`. */
type Counts = "all" | "rule" | "narrow rule";
type Query = readonly [surface: string, value: string | undefined, counts: Counts];

/** The rules of `@gotgenes/pi-permission-system` as they stand now. Asking shows no dialog and logs nothing. */
export class PermissionRules {
  readonly #service: Service;
  readonly #root: string;
  readonly #agent: string | undefined;
  readonly #skills: { name: string; folder: string }[];
  /** Caches `ofFile`: a query costs several system calls, and a command opens the same files often. */
  readonly #files = new Map<string, string | undefined>();

  /** Undefined where the package is not loaded. */
  static of(pi: ExtensionAPI, ctx: ExtensionContext): PermissionRules | undefined {
    const service: Service | undefined = Reflect.get(globalThis, SERVICE);
    return service && new PermissionRules(service, pi, ctx);
  }

  private constructor(service: Service, pi: ExtensionAPI, ctx: ExtensionContext) {
    this.#service = service;
    this.#root = realpathSync.native(ctx.cwd);
    this.#agent = activeAgent(ctx);
    this.#skills = pi
      .getCommands()
      .filter(({ source }) => source === "skill")
      .map(({ name, sourceInfo }) => ({
        name: name.replace(/^skill:/, ""),
        folder: dirname(sourceInfo.path),
      }));
  }

  /** What the package's gates will make of a call. */
  ofCall(call: ToolCall): Veto | undefined {
    // Until its shell parser has loaded, the API judges `a && b` as one string, where the gate judges each part.
    if (call.name === "bash" && this.#service.checkPermission("bash", CHAIN).command === CHAIN)
      return { reason: "your permission rules cannot judge a command yet" };
    const paths = namedPaths(call, this.#root).filter((path) => !DEVICES.test(path));
    const ofTool: Query = [call.name, call.name === "bash" ? String(call.args.command) : paths[0], "all"];
    const ofPaths = [
      ...paths.map((path): Query => ["path", path, "rule"]),
      ...paths
        .filter((path) => !isInside(this.#root, path))
        .map((path): Query => ["external_directory", path, "all"]),
    ];
    const objection = this.#strictest([ofTool, ...ofPaths]);
    if (!objection) return undefined;
    // A question about a path that a command names is a question about reading it.
    const hold = objection.asks && call.name === "bash" && this.#strictest(ofPaths) !== undefined;
    return { reason: `${objection.says} this ${call.name} call`, asks: objection.asks, hold };
  }

  /** Whether a rule that is narrower than `*` allows the command. */
  namesCommand(command: string): boolean {
    const { state, matchedPattern = "*" } = this.#service.checkPermission("bash", command, this.#agent);
    return state === "allow" && matchedPattern !== "*";
  }

  /** Why a file's content may not reach the model unasked, whichever tool or program reads it. */
  ofFile(path: string): string | undefined {
    if (this.#files.has(path)) return this.#files.get(path);
    const inside = isInside(this.#root, path);
    // Every program loads files from outside the project, so a rule for all paths does not count there.
    const queries: Query[] = inside
      ? [
          ["path", path, "rule"],
          ["read", path, "all"],
        ]
      : narrowQueries(path, OUTSIDE_SURFACES);
    const usual = path.replace(MACOS_PRIVATE, "");
    if (usual !== path) queries.push(...narrowQueries(usual, inside ? ["path", "read"] : OUTSIDE_SURFACES));
    for (const { name, folder } of this.#skills)
      if (isInside(folder, path)) queries.push(["skill", name, "all"]);
    const objection = this.#strictest(queries);
    const reason = objection && `${objection.says} ${inside ? relative(this.#root, path) || "." : path}`;
    this.#files.set(path, reason);
    return reason;
  }

  #strictest(queries: readonly Query[]): { says: string; asks: boolean } | undefined {
    const states = queries.map(([surface, value, counts]) => {
      const { state, matchedPattern } = this.#service.checkPermission(surface, value, this.#agent);
      const isRule = matchedPattern !== undefined && (counts === "rule" || matchedPattern !== "*");
      return counts === "all" || isRule ? state : "allow";
    });
    if (states.includes("deny")) return { says: "your permission rules deny", asks: false };
    return states.includes("ask") ? { says: "your permission rules ask about", asks: true } : undefined;
  }
}

function narrowQueries(path: string, surfaces: readonly string[]): Query[] {
  return surfaces.map((surface) => [surface, path, "narrow rule"]);
}

/** An agent can have its own rules. The package's gates look for its name here, but the API must be told. */
function activeAgent(ctx: ExtensionContext): string | undefined {
  const entry = ctx.sessionManager
    .getEntries()
    .findLast((each) => each.type === "custom" && each.customType === "active_agent");
  const name: unknown = entry?.type === "custom" && Object(entry.data).name;
  if (typeof name === "string" && name.trim()) return name.trim();
  return /<active_agent\s+name=["']([^"']+)["']/i.exec(ctx.getSystemPrompt())?.[1]?.trim();
}
