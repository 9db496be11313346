import { clipped, printable } from "../../base/printable.ts";
import type { Forerun } from "../../conversation/forerun.ts";
import { listOf } from "../../conversation/listing-offers.ts";
import type { PreviewLine } from "../../conversation/screen/preview.ts";
import type { Settings } from "../../conversation/settings.ts";
import { type SettingsFiles, writeSetting } from "../settings-file.ts";
import { SUBCOMMANDS } from "./subcommands.ts";

const UNDO_WAITS = "Nothing can be undone while the agent is working. Stop it, or wait for the turn to end";

/** What the host draws in answer to a command. Every text is printable. */
export type CommandReply =
  | { type: "notice"; text: string; warning?: boolean }
  | { type: "lines"; title: string; lines: PreviewLine[] }
  /** Open the preview, and keep it up to date. */
  | { type: "preview" }
  /** Show the lines and ask `title`. After a yes, draw what `confirm` gives. */
  | { type: "question"; title: string; lines: PreviewLine[]; confirm(): Promise<CommandReply> };

export interface CommandHost {
  files: SettingsFiles;
  settings(): Settings;
  /** Reads the settings again and puts them in force, with `unsaved` over them. */
  reload(unsaved?: Partial<Settings>): Promise<void>;
  /** False during a turn. */
  isIdle(): boolean;
  /** The name to save for a model that the user has named, or what is wrong with it. By default, as typed. */
  findModel?(name: string): { name: string } | { problem: string };
}

/** `/forerun` and its subcommands. */
export class Commands<Message, Config> {
  readonly #forerun: Forerun<Message, Config>;
  readonly #host: CommandHost;

  constructor(forerun: Forerun<Message, Config>, host: CommandHost) {
    this.#forerun = forerun;
    this.#host = host;
  }

  /** `argument` is what follows `/forerun`. Undefined where the status line gives the answer. */
  async run(argument: string): Promise<CommandReply | undefined> {
    const [, name = "", rest = ""] = /^(\S*)\s*(.*)$/s.exec(argument.trim()) ?? [];
    if (name === "fast") return this.#fastModel(rest);
    if (name === "allow") return this.#allow(rest);
    if (name === "log" && /^([1-9]\d*)?$/.test(rest)) return this.#log(rest ? Number(rest) : undefined);
    switch (argument.trim()) {
      case "":
        return this.#report();
      case "preview":
        return this.#preview();
      case "undo":
        return this.#undo();
      case "guess":
        return this.#guess();
      case "on":
      case "off":
        return (await this.#change("suggestions", name === "on")) ?? notice(this.#state());
      default: {
        const forms = SUBCOMMANDS.map(({ name, takes }) => (takes ? `${name} ${takes}` : name)).join(", ");
        return warning(`/forerun takes ${forms} or nothing, not "${clipped(argument.trim(), 30)}"`);
      }
    }
  }

  #report(): CommandReply {
    const lines = this.#forerun.report().lines.map((text): PreviewLine => ({ text, tone: "plain" }));
    lines.push({ text: "/forerun log has each turn, and what you can do", tone: "faint" });
    return { type: "lines", title: this.#state(), lines };
  }

  #log(turns: number | undefined): CommandReply {
    const lines = this.#forerun.log(turns);
    if (lines.length === 0) return notice("Nothing has been logged in this conversation");
    return { type: "lines", title: "What forerun did", lines };
  }

  #preview(): CommandReply {
    if (this.#forerun.canPreview) return { type: "preview" };
    return notice(
      `Nothing to preview${this.#forerun.report().lastReason ? ": see /forerun log for why" : ""}`,
    );
  }

  async #undo(): Promise<CommandReply> {
    if (!this.#host.isIdle()) return warning(UNDO_WAITS);
    const { lines, confirm } = await this.#forerun.undo();
    if (!confirm) return headed(lines);
    return {
      type: "question",
      title: "Undo these changes?",
      lines,
      confirm: async () => (this.#host.isIdle() ? headed(await confirm()) : warning(UNDO_WAITS)),
    };
  }

  #guess(): CommandReply | undefined {
    if (!this.#host.isIdle()) return notice("A guess is made when this turn ends");
    this.#forerun.ask();
    return undefined;
  }

  async #fastModel(name: string): Promise<CommandReply> {
    if (name !== "") {
      const clears = name === "off" || name === "none";
      const found = clears ? undefined : (this.#host.findModel?.(name) ?? { name });
      if (found && "problem" in found) return warning(`The fast model was not changed: ${found.problem}`);
      const failure = await this.#change("fastModel", found?.name);
      if (failure) return failure;
    }
    const { fastModel, speculateOn } = this.#host.settings();
    if (!fastModel) return notice("No fast model. Set one with /forerun fast NAME");
    const work = speculateOn === "fast" ? "suggests and runs ahead" : "makes the suggestions";
    return notice(`Fast model: ${fastModel} ${work}`);
  }

  async #allow(argument: string): Promise<CommandReply> {
    const entries = argument.split(/,\s+/).map((entry) => entry.trim().replace(/\s+/g, " "));
    if (!entries.every(listOf))
      return warning(
        "/forerun allow takes a read, such as gh pr view, curl https://example.com/* or webfetch",
      );
    for (const [list, added] of Map.groupBy(entries, listOf)) {
      const failure =
        list && (await this.#change(list, [...new Set([...this.#host.settings()[list], ...added])]));
      if (failure) return failure;
    }
    return notice(`From now on forerun may run ahead: ${entries.join(", ")}`);
  }

  #state(): string {
    const { suggestions, speculation, approvalMode } = this.#host.settings();
    if (!suggestions) return "forerun is off";
    if (approvalMode === "plan") return "forerun is on, but makes no guess in plan mode";
    if (!speculation) return "forerun is on, with speculation off in the settings";
    const runs = { default: "only reads", "auto-edit": "reads and edits", yolo: "reads, edits and commands" };
    return `forerun is on, and tries ${runs[approvalMode]} ahead on a private copy`;
  }

  /** Gives a reply only if the setting could not be saved. */
  async #change<Key extends keyof Settings>(
    key: Key,
    value: Settings[Key] | undefined,
  ): Promise<CommandReply | undefined> {
    try {
      await writeSetting(this.#host.files, key, value);
    } catch (error) {
      // Turning forerun off takes effect even though it could not be saved.
      if (value === false) await this.#host.reload({ suggestions: false, approvals: false });
      return warning(`forerun.${key} was not saved: ${(error as Error).message}`);
    }
    await this.#host.reload();
    return undefined;
  }
}

function headed([first, ...lines]: PreviewLine[]): CommandReply {
  return { type: "lines", title: first?.text ?? "", lines };
}

function notice(text: string): CommandReply {
  return { type: "notice", text: printable(text) };
}

function warning(text: string): CommandReply {
  return { type: "notice", text: printable(text), warning: true };
}
