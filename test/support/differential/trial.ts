import assert from "node:assert/strict";
import { join } from "node:path";
import type { ForerunEvent, Host, HostTool } from "../../../src/index.ts";
import { Agent } from "./agent.ts";
import type { Case, Edit } from "./cases.ts";
import { conversation, type Message, type Script } from "./model.ts";
import { build, makeEdit, passClockTick, stampsOf, treeOf } from "./project.ts";
import { Timeline } from "./timeline.ts";
import { runAhead } from "./ways.ts";
import type { Workbench } from "./workbench.ts";

/** Longer than forerun waits before it trusts a file's stamp. */
const AGE_MS = 5000;
/** A command takes about this many times longer to get going in the sandbox. */
const SANDBOX_PACE = 4;

/** Runs one case, throws if a promise was broken, and returns labels for what happened in it. */
export async function trial(bench: Workbench, given: Case): Promise<string[]> {
  const { now } = Date;
  if (given.atRest) Date.now = () => now() + AGE_MS;
  try {
    return await new Trial(bench, given).run();
  } finally {
    Date.now = now;
    bench.clear();
  }
}

class Trial {
  readonly #bench: Workbench;
  readonly #case: Case;
  readonly #timeline: Timeline;
  readonly #labels = new Set<string>();
  readonly #made: Edit[] = [];
  /** One for each run of a tool that has not been undone. */
  readonly #toolState = new Set<{ name: string }>();
  readonly #stamps: { expected: unknown; found: unknown }[] = [];
  readonly #steps = { done: 0, running: undefined as string | undefined };
  #lastStamps: unknown;
  #hostCalls = 0;

  constructor(bench: Workbench, given: Case) {
    this.#bench = bench;
    this.#case = given;
    this.#timeline = new Timeline(given.sandbox ? SANDBOX_PACE : 1);
  }

  async run() {
    const { model, place } = this.#bench;
    const { project, git, sandbox, rounds, callIds, way, ending, edits = [] } = this.#case;
    build(place, project, git);
    this.#lastStamps = stampsOf(place.root);
    model.asked.clear();
    const base = conversation({ rounds, callIds, root: place.root });
    const agent = new Agent(model, place, base, () => this.#timeline.pass());
    const ahead = runAhead(agent, base, {
      ...this.#case,
      host: this.#watched(agent.host),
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
    const turn = ending === "accept" ? await ahead.accept() : undefined;
    const left = await this.#bench.leftovers(() => (this.#hostCalls > 0 ? ["a running call"] : []));
    assert.deepEqual(left, [], "Traceless: something was left behind");
    if (!turn) this.#checkStamps();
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
      this.#checkOnce(agent);
      await this.#checkSame(turn, new Agent(model, place, base));
    }
    return [...this.#labels, ending, way, sandbox ? "sandbox on" : "sandbox off", ...(git ? ["git"] : [])];
  }

  #checkOnce({ served }: Agent) {
    const dropped = this.#steps.done - served.answers - served.calls.length;
    const edited = this.#made.length > 0 || this.#labels.has("edited during the replay");
    if (served.calls.length > 0) this.#labels.add("served a tool step");
    if (served.calls.some(({ name }) => this.#case.sandbox && name === "bash"))
      this.#labels.add("served a sandboxed command");
    if (served.calls.some(({ name }) => name.includes("_"))) this.#labels.add("served an unmodified tool");
    if (edited) return void this.#labels.add(dropped > 0 ? "conflict" : "edited with no conflict");
    assert.equal(dropped, 0, `Once: finished steps were dropped with no outside edit`);
    // Typing aborts the call in flight.
    if (this.#labels.has("halted")) return;
    const repeated = [...this.#bench.model.asked.values()].filter((count) => count > 1);
    assert.deepEqual(repeated, [], "Once: a model call was repeated");
    this.#labels.add("checked for repeats");
  }

  /** The twin is built at the same path, so that nothing has to be normalised. */
  async #checkSame(turn: Message[], twin: Agent) {
    const { place } = this.#bench;
    const tree = treeOf(place);
    this.#bench.clear();
    build(place, this.#case.project, this.#case.git);
    for (const edit of this.#made) makeEdit(place, edit);
    const live = await twin.play({ beforeAnswer: (round) => this.#editLate(round) });
    assert.deepEqual(turn, live, "Same: the transcripts differ");
    assert.deepEqual(tree, treeOf(place), "Same: the trees differ");
  }

  #edit(edit: Edit) {
    this.#checkStamps();
    this.#make(edit);
    this.#made.push(edit);
    this.#lastStamps = stampsOf(this.#bench.place.root);
  }

  #editLate(round: number) {
    const { lateEdit, way } = this.#case;
    if (way !== "replay" || lateEdit?.round !== round) return;
    this.#labels.add("edited during the replay");
    this.#make(lateEdit.edit);
  }

  #make(edit: Edit) {
    // Nobody edits a file twice within a tick, and forerun could not tell if the second undid the first.
    passClockTick(join(this.#bench.base, "clock"));
    makeEdit(this.#bench.place, edit);
  }

  /** Judged later: this runs inside the host's callbacks, where forerun would catch a throw. */
  #checkStamps() {
    this.#stamps.push({ expected: this.#lastStamps, found: stampsOf(this.#bench.place.root) });
  }

  #hear(event: ForerunEvent) {
    if (event.type === "stopped" && event.state.status === "boundary") this.#labels.add("boundary");
    if (event.type !== "step") return;
    this.#steps.running = event.state === "running" ? (event.call ? "tool" : "model") : undefined;
    if (event.state === "done") this.#steps.done++;
  }

  /** The host, with a point before and after each model call and tool. */
  #watched(host: Host<Message, Script>): Host<Message, Script> {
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
        between(() => {
          const state = { name: call.name };
          this.#toolState.add(state);
          context.onDiscard(() => this.#toolState.delete(state));
          // A command that is about to be aborted would outlive the case unless it is killed.
          const doomed = this.#case.ending === "abort" && this.#timeline.reached(this.#case.endsAt);
          const args =
            doomed && context.sandboxed && call.args.command
              ? { command: `${call.args.command}; sleep 60` }
              : call.args;
          return tool.execute({ ...call, args }, context);
        }),
    });
    return {
      ...host,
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
