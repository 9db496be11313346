import { setTimeout } from "node:timers/promises";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { ToolCall, Veto } from "../../../index.ts";
import { namedPaths } from "../paths.ts";
import { PermissionRules } from "./permission-system.ts";

/** Tab waits for a step that is being judged, so a listener that never answers is given up on. */
const ANSWER_MS = 1000;

type Answer = Veto | undefined;

/** What other extensions say of a call or a file when asked. docs/extensions.md describes both events. */
export class Permissions {
  readonly #pi: ExtensionAPI;
  readonly #ctx: ExtensionContext;
  /** Read anew for each call, since the user can change the rules at any time. */
  #rules: PermissionRules | undefined;

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.#pi = pi;
    this.#ctx = ctx;
  }

  async veto(call: ToolCall): Promise<Answer> {
    return strictest(await this.#objections(call));
  }

  /** Whether one of these extensions, which have a `tool_call` hook, may ask about the call. */
  mayAsk(call: ToolCall, hooking: readonly string[]): boolean {
    try {
      const rules = PermissionRules.of(this.#pi, this.#ctx);
      if (!rules) return hooking.length > 0;
      return (
        hooking.some((name) => !name.endsWith("pi-permission-system")) || rules.ofCall(call) !== undefined
      );
    } catch {
      return true;
    }
  }

  /** pi has no web tool of its own, and another extension's is not known to only read. So only commands count. */
  allowsByName({ name, args }: ToolCall): boolean {
    return name === "bash" && this.#rules?.namesCommand(String(args.command)) === true;
  }

  /** Whether a hook's block or dialog for this call is one that can be known beforehand. */
  async foresees(call: ToolCall): Promise<boolean> {
    if ((await this.#objections(call)).some(Boolean)) return true;
    return namedPaths(call, this.#ctx.cwd).some((path) => this.denies(path));
  }

  denies(path: string): string | undefined {
    let reason: string | undefined;
    const deny = (given: unknown): void => {
      reason ??= reasonIn(given);
    };
    try {
      this.#pi.events.emit("forerun:path", { path, deny });
      this.#rules ??= PermissionRules.of(this.#pi, this.#ctx);
      return reason ?? this.#rules?.ofFile(path);
    } catch (error) {
      return failed(error).reason;
    }
  }

  /** The permission system's answer, and then each listener's. */
  #objections(call: ToolCall): Promise<Answer[]> {
    const ruled = async (): Promise<Answer> => {
      this.#rules = PermissionRules.of(this.#pi, this.#ctx);
      return this.#rules?.ofCall(call);
    };
    const answers = [ruled().catch(failed)];
    const veto = (given: Answer | Promise<Answer>): void => {
      const late = setTimeout(ANSWER_MS, { reason: "another extension did not answer" }, { ref: false });
      const answer = Promise.race<Answer>([given, late]);
      answers.push(
        answer.then(
          (it) =>
            it ? { reason: reasonIn(it.reason), hold: it.hold === true, asks: it.asks === true } : undefined,
          failed,
        ),
      );
    };
    this.#pi.events.emit("forerun:call", { toolName: call.name, input: structuredClone(call.args), veto });
    return Promise.all(answers);
  }
}

/** A refusal, or else a hold, or else a question. */
export function strictest(answers: readonly Answer[]): Answer {
  const vetoes = answers.filter((veto) => veto !== undefined);
  return vetoes.find(({ hold, asks }) => !hold && !asks) ?? vetoes.find(({ hold }) => hold) ?? vetoes[0];
}

function reasonIn(given: unknown): string {
  return typeof given === "string" && given ? given : "another extension forbids it";
}

function failed(error: unknown): Veto {
  return { reason: `another extension's check failed: ${error instanceof Error ? error.message : error}` };
}
