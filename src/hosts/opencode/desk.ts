import { type Forerun, type PreviewLine, printable, type ResolvedSettings as Settings } from "../../index.ts";
import { type SettingsFiles, writeSetting } from "../settings-file.ts";
import type { WireConfig, WireMessage } from "../wire/index.ts";
import type { ModelRef } from "./api.ts";
import { type Action, HEARTBEAT_MS, type HostSettings, type Reply, type View } from "./link.ts";

const MISSED_HEARTBEATS = 4;
const USAGE = "/forerun takes preview, log [TURNS], guess, on, off, fast NAME, fast off or nothing";

export interface DeskOptions {
  publish(view: View): void;
  settings(): Settings;
  files: SettingsFiles;
  /** Reads the settings again. `unsaved` then overrides them. */
  reload(unsaved?: Partial<Settings>): Promise<void>;
  attendanceChanged(): void;
  chose(model: ModelRef): void;
  effect(): PreviewLine[] | undefined;
}

/** The server's side of one conversation's screen: takes the terminal's keys, and tells it what to draw. */
export class Desk {
  /** Until a terminal has told them, the values that let least run ahead. */
  host: HostSettings = { formats: true, maxLines: 1, maxBytes: 1 };
  everAttended = false;
  readonly #first = Promise.withResolvers<void>();
  readonly firstAttended = this.#first.promise;
  readonly #sessionID: string;
  readonly #forerun: Forerun<WireMessage, WireConfig>;
  readonly #options: DeskOptions;
  readonly #told = new Set<string>();
  #notices: string[] = [];
  #lease: NodeJS.Timeout | undefined;
  #panel: "preview" | "log" | "report" | undefined;
  #logTurns: number | undefined;
  #columns = 80;
  #redrawing: NodeJS.Immediate | undefined;
  #published = "";

  constructor(sessionID: string, forerun: Forerun<WireMessage, WireConfig>, options: DeskOptions) {
    [this.#sessionID, this.#forerun, this.#options] = [sessionID, forerun, options];
  }

  /** Whether a terminal that has shown this conversation is still running. */
  get attended(): boolean {
    return this.#lease !== undefined;
  }

  async take(action: Action): Promise<Reply> {
    const fill = await this.#act(action);
    return { fill, view: await this.#view() };
  }

  /** Each is told once. */
  notify(text: string): void {
    if (!this.#told.has(text)) this.#say(text);
    this.#told.add(text);
  }

  failed(error: unknown): void {
    this.notify(`forerun failed, and OpenCode goes on without it: ${error}`);
  }

  redraw(): void {
    if (!this.attended) return;
    this.#redrawing ??= setImmediate(() => {
      this.#redrawing = undefined;
      const before = this.#published;
      this.#view().then(
        (view) => this.#published !== before && this.#options.publish(view),
        () => {},
      );
    });
  }

  close(): void {
    clearTimeout(this.#lease);
    clearImmediate(this.#redrawing);
    this.#lease = undefined;
  }

  async #act(action: Action): Promise<Reply["fill"]> {
    const { input } = this.#forerun;
    switch (action.type) {
      case "attend":
        return this.#attend(action.host);
      case "leave":
        return this.#leave();
      case "typed":
        return void input.type(action.text);
      case "resized":
        this.#columns = action.columns;
        return undefined;
      case "chose":
        return void this.#options.chose(action.model);
      case "accept": {
        if (input.ghost?.text !== action.shown) return undefined;
        const completed = input.complete();
        return completed === undefined ? this.#sending(input.accept()) : { text: completed, send: false };
      }
      case "reword":
        return input.wording === action.shown ? this.#sending(input.reword()) : undefined;
      case "cycle":
        return void input.cycle();
      case "dismiss":
        return void input.dismiss();
      case "preview":
      case "close":
        this.#panel = action.type === "preview" ? "preview" : undefined;
        return undefined;
      case "command":
        return void (await this.#command(action.argument));
    }
  }

  #sending(text: string | undefined): Reply["fill"] {
    if (text === undefined) return undefined;
    this.#panel = undefined;
    return { text, send: true };
  }

  #attend(host: HostSettings): undefined {
    const was = this.attended;
    clearTimeout(this.#lease);
    this.#lease = setTimeout(() => this.#leave(), HEARTBEAT_MS * MISSED_HEARTBEATS).unref();
    if (was && JSON.stringify(host) !== JSON.stringify(this.host))
      this.#forerun.invalidate("OpenCode's settings changed");
    [this.host, this.everAttended] = [host, true];
    this.#first.resolve();
    if (!was) this.#options.attendanceChanged();
  }

  #leave(): undefined {
    this.close();
    this.#options.attendanceChanged();
  }

  async #command(argument: string): Promise<void> {
    const fast = /^fast\s+(\S.*)$/s.exec(argument)?.[1];
    const log = /^log(?:\s+([1-9]\d*))?$/.exec(argument);
    if (argument === "") this.#panel = "report";
    else if (log) [this.#panel, this.#logTurns] = ["log", log[1] ? Number(log[1]) : undefined];
    else if (argument === "preview") {
      if (this.#forerun.canPreview) this.#panel = argument;
      else this.#say("Nothing to preview: see /forerun for why");
    } else if (argument === "guess") this.#forerun.ask();
    else if (argument === "on" || argument === "off") await this.#change("suggestions", argument === "on");
    else if (fast) await this.#change("fastModel", fast === "off" ? undefined : fast);
    else this.#say(USAGE);
  }

  async #change<Key extends keyof Settings>(key: Key, value: Settings[Key] | undefined): Promise<void> {
    try {
      await writeSetting(this.#options.files, key, value);
    } catch (error) {
      // Turning forerun off takes effect even though it could not be saved.
      if (value === false) await this.#options.reload({ suggestions: false, approvals: false });
      return this.#say(`forerun.${key} was not saved: ${(error as Error).message}`);
    }
    await this.#options.reload();
    this.#say(
      key === "fastModel" ? `Fast model: ${this.#options.settings().fastModel || "none"}` : this.#state(),
    );
  }

  #state(): string {
    const { suggestions, speculation, approvalMode } = this.#options.settings();
    if (!suggestions) return "forerun is off";
    return `forerun is on, ${speculation ? `in ${approvalMode} mode` : "with speculation off in the settings"}`;
  }

  #say(text: string): void {
    this.#notices.push(printable(text));
    this.redraw();
  }

  async #view(): Promise<View> {
    const forerun = this.#forerun;
    const panel = await this.#panelNow();
    if (!panel) this.#panel = undefined;
    const { ghost, wording, confirming } = forerun.input;
    const shown = {
      ghost,
      wording,
      confirming,
      panel,
      acceptOnEnter: this.#options.settings().acceptOnEnter,
      canPreview: forerun.canPreview,
      status: forerun.status(this.#columns),
      effect: this.#options.effect(),
      notices: this.#notices.splice(0),
    };
    this.#published = JSON.stringify(shown);
    // As JSON, since OpenCode refuses a field that is undefined.
    return {
      ...JSON.parse(this.#published),
      sessionID: this.#sessionID,
      serial: performance.timeOrigin + performance.now(),
    };
  }

  async #panelNow(): Promise<View["panel"]> {
    const forerun = this.#forerun;
    if (this.#panel === "log") return { title: "What forerun did", lines: forerun.log(this.#logTurns) };
    if (this.#panel === "report")
      return { title: this.#state(), lines: forerun.report().lines.map((text) => ({ text, tone: "plain" })) };
    const lines = this.#panel && (await forerun.preview());
    return lines && { title: "Preview of what Tab will do", lines };
  }
}
