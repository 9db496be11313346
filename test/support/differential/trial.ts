import assert from "node:assert/strict";
import type { ForerunEvent, Host, HostTool, ToolCall } from "../../../src/index.ts";
import { Agent } from "./agent.ts";
import type { Edit } from "./cases.ts";
import type { Case } from "./kinds.ts";
import { Labels } from "./labels.ts";
import { conversation, type Message, type Script } from "./model.ts";
import {
  addSideBranch,
  attributesOf,
  build,
  holdOpen,
  makeEdit,
  passClockTick,
  rebuild,
  stampsOf,
  timesOf,
  treeOf,
  visibleStateOf,
  wrongTimes,
} from "./project.ts";
import { checkRefusals, checkServing, mentions } from "./serving.ts";
import { Timeline } from "./timeline.ts";
import { PREDICTED } from "./tools.ts";
import { checkUndo } from "./undo.ts";
import { User } from "./user.ts";
import { runAhead } from "./ways.ts";
import type { Workbench } from "./workbench.ts";

/** Longer than forerun waits before it trusts a file's stamp. */
const AGE_MS = 5000;
/** A command takes about this many times longer to get going in the sandbox. */
const SANDBOX_PACE = 4;

/** Runs one case, throws if a promise was broken, and returns labels for what happened in it. */
export async function trial(bench: Workbench, given: Case): Promise<string[]> {
  const { now } = Date;
  // With the clock put forward, a file that the host has just written would look older than the speculation.
  if (given.atRest && !given.predicts) Date.now = () => now() + AGE_MS;
  try {
    return await new Trial(bench, given).run();
  } catch (error) {
    bench.clear();
    throw error;
  } finally {
    Date.now = now;
    bench.clearProject();
  }
}

interface Accepted {
  turn: Message[];
  identities: unknown;
  trees: unknown;
  attributes: unknown;
  times: ReturnType<typeof timesOf>;
}

const onlyReads = ({ name }: ToolCall) => /^(read|ls|list|stat|glob|grep|peek|note)/.test(name);

class Trial {
  readonly #bench: Workbench;
  readonly #case: Case;
  readonly #timeline: Timeline;
  readonly #labels = new Labels();
  readonly #made: Edit[] = [];
  /** One for each run of a tool that has not been undone. */
  readonly #toolState = new Set<{ name: string }>();
  readonly #predictions = new Set<string>();
  readonly #stamps: { expected: unknown; found: unknown }[] = [];
  readonly #steps = { done: 0, running: undefined as string | undefined };
  /** The file clock before each edit and each call. */
  #ticks: bigint[] = [];
  #lastStamps: unknown;
  #hostCalls = 0;

  constructor(bench: Workbench, given: Case) {
    this.#bench = bench;
    this.#case = given;
    this.#timeline = new Timeline(given.sandbox ? SANDBOX_PACE : 1);
  }

  async run() {
    const { model, place } = this.#bench;
    const { git, sandbox, rounds, callIds, way, ending, edits = [] } = this.#case;
    this.#build();
    this.#lastStamps = this.#stampsNow();
    model.asked.clear();
    model.heard.clear();
    const base = conversation({ rounds, callIds, root: place.root });
    const agent = new Agent(model, place, base, () => this.#timeline.pass());
    agent.beforeLiveCall = (call) => {
      this.#labels.ranLive(call);
      this.#beforeLiveCall(call);
    };
    agent.onServed = (call) => this.#labels.served(call, this.#case);
    const user = this.#user(true);
    const ahead = runAhead(agent, base, {
      ...this.#case,
      user,
      // Where the host runs one sibling itself and is served the next, they race as they would live.
      oneByOne: this.#case.expires || this.#case.typed !== undefined || mentions(this.#case, /"peek"/),
      host: this.#watched(agent.host, user),
      beforeAnswer: (round) => this.#editLate(round),
      onEvent: (event) => this.#hear(event),
    });

    const waiting = new Set(edits);
    for (const timed of edits) {
      this.#timeline.at(timed.at, () => {
        waiting.delete(timed);
        if (this.#steps.running) this.#labels.add("edited in mid-step");
        this.#edit(timed.edit);
      });
    }
    const { halt, endsAt } = this.#case;
    if (halt && ahead.halt) {
      this.#timeline.at(halt.at, () => {
        this.#labels.add("halted");
        ahead.halt?.(halt.by);
      });
    }
    await Promise.race([ahead.stopped, new Promise<void>((end) => endsAt && this.#timeline.at(endsAt, end))]);
    this.#timeline.stop();
    for (const { edit } of waiting) this.#edit(edit);
    if (this.#steps.running) this.#labels.add(`${ending} in a ${this.#steps.running} step`);

    if (ending === "abort") await ahead.abort();
    else this.#checkStamps();
    this.#tick();
    const beforeTab = this.#case.undo && visibleStateOf(place);
    const release = holdOpen(place);
    const turn = ending === "accept" ? await ahead.accept() : undefined;
    const identities = release();
    const left = await this.#bench.leftovers(() => (this.#hostCalls > 0 ? ["a running call"] : []));
    assert.deepEqual(left, [], "Traceless: something was left behind");
    if (!turn) this.#checkStamps();
    if (!turn)
      assert.deepEqual(this.#bench.undoCopies(), [], "Traceless: copies were kept without an accept");
    if (user) checkRefusals(user.commands, model.heard, this.#labels);
    for (const { found, expected } of this.#stamps) {
      assert.deepEqual(found, expected, "Traceless: the project changed without an accept");
    }
    const names = (calls: Iterable<{ name: string }>) => new Set([...calls].map(({ name }) => name));
    assert.deepEqual(
      names(this.#toolState),
      names(agent.served.calls),
      "Traceless: tool state was not undone",
    );
    if (turn) {
      const late = ["edited during the replay", "edited at a question", "waited live"].some((each) =>
        this.#labels.has(each),
      );
      const serving = {
        prompt: turn[0]?.text,
        served: agent.served,
        predicted: agent.ranLive.filter(({ name }) => PREDICTED.test(name)).length,
        done: this.#steps.done,
        asked: [...model.asked.values()],
        edited: late || this.#made.length > 0,
      };
      checkServing(this.#case, serving, this.#labels);
      const twin = new Agent(model, place, base);
      const accepted = this.#snapshot();
      if (this.#case.undo && beforeTab) {
        const isCovered = !late && agent.ranLive.every((call) => onlyReads(call) || this.#wasForeseen(call));
        await checkUndo(this.#case.undo, { place, host: agent.host, beforeTab, isCovered }, this.#labels);
      }
      await this.#checkSame({ turn, identities, ...accepted }, twin);
      assert.deepEqual(agent.notes, twin.notes, "Same: a listed tool's state differs");
    }
    return [...this.#labels, ending, way, sandbox ? "sandbox on" : "sandbox off", ...(git ? ["git"] : [])];
  }

  #user(withForerun: boolean) {
    const ahead = {
      busy: () => this.#steps.running !== undefined,
      label: (text: string) => this.#labels.add(text),
      watchProject: () => {
        // git's index may still be being refreshed for a step that has retired.
        const stamps = () =>
          this.#stampsNow().map((each) => Object.entries(each).filter(([path]) => !/\.git(\/|$)/.test(path)));
        const expected = stamps();
        return () => void this.#stamps.push({ expected, found: stamps() });
      },
    };
    const { questions } = this.#case;
    const makeEdit = (edit: Edit) => this.#make(edit);
    return questions && new User(questions, { makeEdit, ahead: withForerun ? ahead : undefined });
  }

  /** Whether the host's own run of a call was that of a prediction which still held. */
  #wasForeseen(call: ToolCall): boolean {
    const { predicts, endsAt, halt, expires } = this.#case;
    const isQuiet =
      this.#made.length === 0 && !endsAt && !halt && !expires && !this.#case.questions && !this.#case.typed;
    return predicts === "rightly" && isQuiet && this.#predictions.has(JSON.stringify(call));
  }

  #snapshot() {
    const { place } = this.#bench;
    return {
      trees: [treeOf(place), treeOf(place, place.spare)],
      attributes: this.#case.project.tagged && attributesOf(place),
      times: timesOf(place),
    };
  }

  /** The twin is built at the same path, so that nothing has to be normalised. */
  async #checkSame({ turn, identities, ...accepted }: Accepted, twin: Agent) {
    const { place } = this.#bench;
    const now = passClockTick(place);
    this.#bench.clearProject();
    this.#build();
    this.#ticks = [];
    for (const edit of this.#made) this.#make(edit);
    const release = holdOpen(place);
    twin.beforeLiveCall = (call) => this.#beforeLiveCall(call);
    const live = await twin.play(
      {
        siblings: this.#case.siblings,
        user: this.#user(false),
        beforeAnswer: (round) => this.#editLate(round),
      },
      turn.slice(0, 1),
    );
    const liveIdentities = release();
    const { trees, attributes, times } = this.#snapshot();
    assert.deepEqual(turn, live, "Same: the transcripts differ");
    assert.deepEqual(accepted.trees, trees, "Same: the trees differ");
    // Whether git writes a file anew depends on the second in which it last looked at it.
    if (mentions(this.#case, /git checkout/)) return;
    assert.deepEqual(identities, liveIdentities, "Same: open files lead elsewhere");
    assert.deepEqual(accepted.attributes, attributes, "Same: the attributes differ");
    assert.deepEqual(wrongTimes(accepted.times, times, this.#ticks, now), [], "Same: the times differ");
  }

  #build() {
    build(this.#bench.place, this.#case.project, this.#case.git, this.#case.theme);
    if (mentions(this.#case, /git merge/)) addSideBranch(this.#bench.place);
    // Within the second of its last look, git misses a chmod, and a checkout does not undo it.
    if (this.#case.git && mentions(this.#case, /git checkout/) && /chmod/.test(JSON.stringify(this.#case)))
      passClockTick(this.#bench.place, 1_000_000_000n);
  }

  /** The world goes on while a command waits live, and not while it waits out of sight. */
  #beforeLiveCall({ args }: ToolCall) {
    this.#tick();
    if (!/sleep|until/.test(String(args.command))) return;
    this.#labels.add("waited live");
    rebuild(this.#bench.place);
    this.#tick();
  }

  #tick() {
    this.#ticks.push(passClockTick(this.#bench.place));
  }

  #stampsNow() {
    return [stampsOf(this.#bench.place.root), stampsOf(this.#bench.place.spare)];
  }

  #edit(edit: Edit) {
    this.#checkStamps();
    this.#make(edit);
    this.#made.push(edit);
    this.#lastStamps = this.#stampsNow();
  }

  #editLate(round: number) {
    const { lateEdit, way } = this.#case;
    if (way !== "replay" || lateEdit?.round !== round) return;
    this.#labels.add("edited during the replay");
    this.#make(lateEdit.edit);
  }

  #make(edit: Edit) {
    // Nobody edits a file twice within a tick, and forerun could not tell if the second undid the first.
    this.#tick();
    makeEdit(this.#bench.place, edit);
    this.#tick();
  }

  /** Judged later: this runs inside the host's callbacks, where forerun would catch a throw. */
  #checkStamps() {
    this.#stamps.push({ expected: this.#lastStamps, found: this.#stampsNow() });
  }

  #hear(event: ForerunEvent) {
    if (process.env.SHOW_EVENTS) console.log(JSON.stringify(event).slice(0, 300));
    if (event.type === "stopped" && event.state.status === "boundary") this.#labels.add("boundary");
    if (event.type === "step" && event.trial) this.#labels.add("trial");
    if (event.type === "started" && event.atQuestion) this.#labels.add("started at a question");
    if (event.type === "reused")
      this.#labels.add(this.#case.typed ? "served a command after other words" : "served a spare command");
    if (event.type !== "step") return;
    this.#steps.running = event.state === "running" ? (event.call ? "tool" : "model") : undefined;
    if (event.state === "done") this.#steps.done++;
  }

  /** The host, with a point before and after each model call and tool. */
  #watched(host: Host<Message, Script>, user: User | undefined): Host<Message, Script> {
    const between = async <Value>(work: () => Promise<Value>) => {
      this.#hostCalls++;
      try {
        await this.#timeline.pass();
        const value = await work();
        await this.#timeline.pass();
        return value;
      } finally {
        this.#hostCalls--;
      }
    };
    const watch = (tool: HostTool): HostTool => ({
      ...tool,
      execute: (call, context) =>
        between(async () => {
          this.#tick();
          const state = { name: call.name };
          this.#toolState.add(state);
          context.onDiscard(() => this.#toolState.delete(state));
          // A command that is about to be aborted would outlive the case unless it is killed.
          const doomed = this.#case.ending === "abort" && this.#timeline.reached(this.#case.endsAt);
          const args =
            doomed && context.sandboxed && call.args.command
              ? { command: `${call.args.command}; sh pause.sh 60` }
              : call.args;
          const result = await tool.execute({ ...call, args }, context);
          const { predicts } = this.#case;
          if (!predicts || !PREDICTED.test(call.name)) return result;
          this.#toolState.delete(state);
          this.#predictions.add(JSON.stringify(call));
          return {
            ...result,
            text: predicts === "rightly" ? result.text : `${result.text}.`,
            provisional: true,
          };
        }),
    });
    return {
      ...host,
      mayAsk: (call) => user?.isAskedAbout(call) ?? false,
      veto: (call) =>
        this.#case.questions?.foreseen && user?.isAskedAbout(call)
          ? { reason: "it will ask", asks: true }
          : undefined,
      tools: Object.fromEntries(
        Object.entries(host.tools).map(([name, tool]) => [name, tool && watch(tool)]),
      ),
      callModel: (request, options) =>
        options.purpose === "speculation"
          ? between(() => host.callModel(request, options))
          : host.callModel(request, options),
    };
  }
}
