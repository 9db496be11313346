// The mod. It runs inside Claude Code with no Node, and only passes events and orders to and from the engine.
// Claude Code follows `$` through the source, so all that uses it is in this one file.
import type { Api, On } from "./api.ts";
import { arranged, isGist, STYLES } from "./effects.ts";
import { forkBody } from "./fork-body.ts";
import { whyGuarded } from "./guard.ts";
import { Link, type Post } from "./link.ts";
import type { Call, Counts, Effect, Event, Facts, Order, View } from "./protocol.ts";

const MARKER = "forerun-fork-";
const MAX_STARTS = 3;
/** No longer text is a suggestion. */
const MAX_TYPED = 1000;
/** A mod's request may be 4 MiB, and escaping makes a body longer. */
const MAX_BODY_BYTES = 3_500_000;
/** The engine never has these, and so neither has a command that it runs. */
const CREDENTIALS = [
  "ANTHROPIC_API_KEY",
  "ANTHROPIC_AUTH_TOKEN",
  "ANTHROPIC_CUSTOM_HEADERS",
  "ANTHROPIC_FOUNDRY_API_KEY",
  "AWS_BEARER_TOKEN_BEDROCK",
  "CLAUDE_CODE_OAUTH_TOKEN",
  "CLAUDE_CODE_OAUTH_REFRESH_TOKEN",
  "CLAUDE_CODE_MESSAGING_TOKEN",
];

interface Session {
  link?: Link;
  turnEnded?(): void;
  /** Why nothing may run ahead. */
  guarded?: string;
  view: View;
  /** The start of the prompt box's text. */
  typed: string;
  /** Whether there is a status line, or was one until the typed text covered its suggestion. */
  hadStatus?: boolean;
  /** The loops that may have an answer to be served. No other's request waits for the engine. */
  armed: Set<string>;
  /** The loops whose step has yet to send its request. Titles, suggestions and summaries are no steps. */
  stepping: Set<string>;
  /** By loop, the true usage of the answer being served. */
  served: Map<string, Counts>;
  forks: Map<number, { call: Call & { type: "fork" }; stop: AbortController }>;
  asked?: string;
  columns?: number;
}

function postOf($: Api): Post {
  return (socketPath, body, timeoutMs) =>
    $.http.fetch("http://forerun/", { method: "POST", socketPath, body, timeoutMs });
}

/** Undefined once an organisation's rules are seen, which also stops the engine. */
async function factsOf($: Api, session: Session): Promise<Facts | undefined> {
  const unknown = (): undefined => undefined;
  const [policy, plugins, info] = await Promise.all([
    $.settings.read({ source: "policy" }).catch(unknown),
    $.state.get({ plugin: "engine", key: "plugins" }).then(({ value }) => value, unknown),
    $.session.info().catch(unknown),
  ]);
  const guarded = whyGuarded({ policy, plugins, info });
  if (guarded && !session.guarded) $.ui.log(guarded);
  session.guarded ??= guarded;
  if (session.guarded) return void session.link?.close();
  const [{ version }, sessionId, root, cwd, mode, rules, hooks, sandbox] = await Promise.all([
    $.session.version(),
    $.session.id(),
    $.session.root(),
    $.session.cwd(),
    $.state.get({ plugin: "engine", key: "mode" }),
    $.state.get({ plugin: "engine", key: "rules" }),
    $.settings.read({ key: "hooks" }),
    $.settings.read({ key: "sandbox" }),
  ]);
  const matchers = (groups: unknown): string[] => [groups].flat().map((group) => Object(group).matcher ?? "");
  return {
    version,
    sessionId,
    root,
    cwd,
    mode: mode.value ?? "",
    rules: rules.value?.rules,
    plugins: (plugins ?? [])
      .filter(({ name, scope, state }) => scope !== "builtin" && state !== "disabled" && name !== "forerun")
      .map(({ name }) => name),
    hooks: Object.fromEntries(Object.entries(hooks ?? {}).map(([name, groups]) => [name, matchers(groups)])),
    sandboxed: Boolean(Object(sandbox).enabled),
  };
}

/** Adds what only Claude Code knows. */
async function completed($: Api, session: Session, event: Event): Promise<Event> {
  if (event.type === "facts") return { ...event, facts: await factsOf($, session) };
  return event.type === "ended" ? { ...event, cwd: await $.session.cwd() } : event;
}

/** An engine that has stopped is started again at the end of a turn. */
async function keepEngine($: Api, session: Session): Promise<void> {
  for (let starts = 0; starts < MAX_STARTS && !session.guarded; starts++) {
    await runEngine($, session).catch(() => {});
    await new Promise<void>((resolve) => {
      session.turnEnded = resolve;
    });
  }
}

/** The engine ends when its input closes, as it does however Claude Code ends. */
async function runEngine($: Api, session: Session): Promise<void> {
  const link = new Link();
  session.link = link;
  void link.pump(postOf($), (event) => completed($, session, event));
  link.tell({ type: "facts" });
  try {
    if (!(await factsOf($, session))) return;
    const unset = CREDENTIALS.flatMap((name) => ["-u", name]);
    const program = `${$.plugin.root}/../../../../bin/claude-engine.js`;
    const { token } = await $.process.open({ argv: ["env", ...unset, "node", program] });
    link.kill = () =>
      $.process.signal({ token, signal: "SIGKILL" }).finally(() => $.process.close({ token }));
    if (link.state === "closed") return void (await link.kill());
    let rest = "";
    for (;;) {
      const { stream, text = "", exit } = await $.process.read({ token });
      if (exit) break;
      if (stream !== "stdout") $.ui.log(text, { to: "debug" });
      const lines = stream === "stdout" ? (rest + text).split("\n") : [rest];
      rest = lines.pop() ?? "";
      for (const line of lines) obey($, session, link, JSON.parse(line)).catch(() => link.close());
    }
  } finally {
    link.close();
    for (const { stop } of session.forks.values()) stop.abort();
    session.armed.clear();
    show($, session, { effects: {} });
    if (!session.guarded) $.ui.log("forerun's engine has stopped, and Claude Code goes on without it");
  }
}

async function obey($: Api, session: Session, link: Link, order: Order): Promise<void> {
  if (link.state === "closed") return;
  if (order.type === "listening") return link.open(order.socket);
  if (order.type === "log") return $.ui.log(order.text);
  if (order.type === "view") return show($, session, order.view);
  if (order.type === "prompt") {
    const { text } = order;
    return void (await (order.send ? $.prompt.submit({ text, asUser: true }) : $.prompt.fill({ text })));
  }
  if (order.type === "cancel") return session.forks.get(order.order)?.stop.abort();
  const reply = (value: unknown): void => link.tell({ type: "reply", order: order.order, value });
  if (order.type === "applying") return reply(++link.applies);
  if (order.type === "check") {
    const verdict = $.tool
      .check({ tool: order.name, input: order.input })
      .catch(() => ({ decision: "deny" }));
    const [{ decision }, facts] = await Promise.all([verdict, factsOf($, session)]);
    return reply({ decision, facts });
  }
  const stop = new AbortController();
  session.armed.add(order.loop);
  session.forks.set(order.order, { call: order, stop });
  const request = {
    from: { agentId: order.loop || undefined },
    model: order.model,
    prompt: MARKER + order.order,
  };
  reply(
    await $.model.complete(request, { signal: stop.signal }).catch((error) => ({ reason: String(error) })),
  );
  session.forks.delete(order.order);
}

async function takeGuess($: Api, { link, view }: Session): Promise<void> {
  const { text: draft } = await $.prompt.read();
  const { text } = (await link?.ask(postOf($), { type: "tab", text: draft, shown: view.status })) ?? {};
  if (!text) return;
  await $.prompt.fill({ text: "" });
  await $.prompt.submit({ text, asUser: true });
}

async function runCommand($: Api, { link, guarded }: Session, args: string): Promise<string | undefined> {
  if (link?.state !== "open")
    return guarded ?? `forerun's engine ${link?.state === "starting" ? "is starting" : "has stopped"}`;
  const { text, question } = await link.ask(postOf($), { type: "command", text: args });
  if (!question) return text;
  const choice = await $.ui.ask(`${text}\n\n${question}`, ["No", "Yes"]).catch(() => "No");
  return choice === "Yes" ? (await link.ask(postOf($), { type: "confirm" })).text : "Nothing was undone";
}

async function runUnrecorded($: Api, session: Session, args: string): Promise<void> {
  await $.prompt.fill({ text: "" });
  typed(session, "");
  const text = await runCommand($, session, args);
  for (const line of text?.split("\n") ?? []) $.ui.log(line);
}

function typed(session: Session, text: string): void {
  session.typed = text.slice(0, MAX_TYPED);
  session.link?.tell({ type: "typed", text: session.typed });
}

function show($: Api, session: Session, view: View): void {
  const before = session.view;
  session.view = view;
  if (view.status || !session.typed) session.hadStatus = Boolean(view.status);
  if (view.status !== before.status) $.ui.status(view.status);
  if (view.ghost && view.ghost !== before.ghost) $.prompt.suggest({ text: view.ghost }).catch(() => {});
  if (JSON.stringify(view.effects) === JSON.stringify(before.effects)) return;
  $.ui.invalidate("ui.render");
  // What is drawn in a dialog gets only the rows that the transcript leaves blank. A line of the log always shows.
  const gist = (effect?: Effect): string[] =>
    effect?.inDialog ? effect.lines.filter(isGist).map(({ text }) => text) : [];
  for (const [id, effect] of Object.entries(view.effects))
    if (gist(effect).join() !== gist(before.effects[id]).join())
      for (const text of gist(effect)) $.ui.log(text);
}

export function register(on: On): void {
  const session: Session = {
    view: { effects: {} },
    typed: "",
    armed: new Set(),
    stepping: new Set(),
    served: new Map(),
    forks: new Map(),
  };
  const tell = (event: Event): void => session.link?.tell(event);

  on("session.start", async ($, e, next) => {
    if (!e.isInteractive) return next(e);
    void keepEngine($, session);
    const argumentHint = "[preview|undo|guess|log|fast|allow|on|off]";
    await $.command.register({ name: "forerun", description: "What forerun did and saved", argumentHint });
    return next(e);
  });

  on("turn.start", (_$, e, next) => {
    if (!e.agentId) tell({ type: "facts" });
    tell({ type: "turn", loop: e.agentId ?? "", text: e.text });
    return next(e);
  });

  on("turn.step", async function* ($, e, next) {
    const loop = e.agentId ?? "";
    session.stepping.add(loop);
    session.served.delete(loop);
    const stream = next(e);
    // A served answer states no usage, since /cost has counted its fork. The context's size needs the true figures.
    for await (const chunk of stream) {
      const usage = chunk.kind === "stop" && session.served.get(loop);
      yield usage ? { ...chunk, usage: { ...chunk.usage, ...usage } } : chunk;
    }
    const stepped = await stream.result;
    session.stepping.delete(loop);
    if (!session.link || session.link.state === "closed") return stepped;
    const rows = stepped.stopReason
      ? await $.session.messages({ as: "api", agentId: e.agentId, last: 1 })
      : [];
    const content = Array.isArray(rows)
      ? rows.findLast(({ role }) => role === "assistant")?.content
      : undefined;
    tell({ type: "answered", loop, content, usage: session.served.get(loop) ?? stepped.usage ?? undefined });
    return stepped;
  });

  on("http.fetch", { url: /\/v1\/messages(\?|$)/ }, async ($, e, next) => {
    const { link } = session;
    const { body, headers = {} } = e.init ?? {};
    if (!link || typeof body !== "string") return next(e);
    for (const [order, { call }] of session.forks) {
      if (!body.includes(`"${MARKER}${order}"`)) continue;
      const betas = call.betas ? { "anthropic-beta": call.betas } : undefined;
      return next({
        ...e,
        init: { ...e.init, headers: { ...headers, ...betas }, body: forkBody(JSON.parse(body), call) },
      });
    }
    const loop = headers["x-claude-code-agent-id"] ?? "";
    // The call for a conversation's title goes out beside the first step, with no tools.
    const isStep = next.origin.plugin === "engine" && body.includes('"input_schema"');
    if (!isStep) return next(e);
    if (!session.stepping.delete(loop)) {
      if (!body.includes("[SUGGESTION MODE")) return next(e);
      link.tell({ type: "suggesting", isOver: false });
      return next(e).finally(() => link.tell({ type: "suggesting", isOver: true }));
    }
    const fits =
      body.length < MAX_BODY_BYTES / 4 ||
      new TextEncoder().encode(JSON.stringify(body)).length < MAX_BODY_BYTES;
    const betas = headers["anthropic-beta"] ?? "";
    const event: Event = { type: "request", loop, url: e.url, betas, body: fits ? body : undefined };
    if (!session.armed.delete(loop)) {
      link.tell(event);
      return next(e);
    }
    const { answer } = await link.ask(postOf($), event, next.signal);
    if (!answer) return next(e);
    session.armed.add(loop);
    session.served.set(loop, answer.usage);
    return {
      value: { status: 200, ok: true, headers: { "content-type": "text/event-stream" }, text: answer.stream },
    };
  });

  // A hook on a web tool would keep Claude Code from moving it to the background.
  on("tool.call", { tool: /^(?!Web(Fetch|Search)$)/ }, async (_$, e, next) => {
    const call = { loop: e.agentId ?? "", id: e.tool_use_id };
    tell({ type: "called", ...call });
    // No render hook hears a plan's dialog.
    if (e.tool === "ExitPlanMode") tell({ type: "asked", id: call.id, input: e });
    const output = await next(e);
    if (session.asked === call.id) session.asked = undefined;
    const text = output.deny ?? output.text ?? "";
    const isError = output.deny !== undefined || output.isError === true;
    const { stdout, persistedOutputPath } = e.tool === "Bash" ? Object(output.result) : Object();
    const isSaved = Boolean(persistedOutputPath) || text.startsWith("<persisted-output>");
    const outcome = { text: text.slice(0, MAX_BODY_BYTES / 8), isError, stdout, isSaved };
    tell({ type: "ended", ...call, outcome });
    return output;
  });

  on("tool.run", { tool: /^(?!Web(Fetch|Search)$)/ }, async ($, e, next) => {
    const { tool: name, tool_use_id: id, agentId: loop = "", ...input } = e;
    const served = await session.link?.serve(postOf($), { type: "run", loop, id, name, input }, next.signal);
    return served ?? next(e);
  });

  on("turn.complete", (_$, e, next) => {
    if (!e.agentId) tell({ type: "facts" });
    tell({ type: "complete", loop: e.agentId ?? "", answered: e.reason === "answer" });
    session.turnEnded?.();
    return next(e);
  });

  on("ui.render", { component: ["Ask", "AskUserQuestion", "ToolUse", "ToolGroup"] }, async ($, e, next) => {
    const { component, props, viewport } = e;
    const inDialog = component.startsWith("Ask");
    if (inDialog && props.tool_use_id && props.tool_use_id !== session.asked) {
      session.asked = props.tool_use_id;
      tell({ type: "asked", id: props.tool_use_id, input: props.input });
    }
    if (viewport && viewport.columns !== session.columns) {
      session.columns = viewport.columns;
      tell({ type: "resized", columns: viewport.columns });
    }
    const lines = (props.calls ?? [props]).flatMap(({ tool_use_id = "" }) => {
      const effect = session.view.effects[tool_use_id];
      return effect?.inDialog === inDialog ? arranged(effect, viewport) : [];
    });
    if (lines.length === 0) return next(e);
    const { Box, Text } = $.ui.resolve(e);
    const rows = lines.map(({ text, tone }) => Text({ ...STYLES[tone], children: text }));
    const own = await next(e);
    const effect = Box({ flexDirection: "column", paddingLeft: 2, children: rows });
    return Box({ flexDirection: "column", children: inDialog ? [effect, own] : [own, effect] });
  });

  on("state.set", { plugin: "engine", key: "mode" }, (_$, e, next) => {
    tell({ type: "facts" });
    return next(e);
  });

  on("prompt.suggest", (_$, e, next) => {
    if (e.origin.kind === "suggestion") tell({ type: "suggested", text: e.text });
    return next(e);
  });

  on("prompt.edit", async (_$, e, next) => {
    const box = await next(e);
    typed(session, box.text);
    return box;
  });

  on("prompt.change", (_$, e, next) => {
    typed(session, e.text);
    return next(e);
  });

  on("prompt.submit", async ($, e, next) => {
    const { link, view } = session;
    if (!link || !view.status || e.turnId || e.origin.kind !== "composer" || e.text.length > MAX_TYPED)
      return next(e);
    const { hold, text } = await link.ask(
      postOf($),
      { type: "submit", text: e.text, shown: view.status },
      next.signal,
    );
    // Claude Code puts a dropped prompt back in the box.
    return hold ? { drop: hold } : next(text ? { ...e, text } : e);
  });

  on("ui.key", { component: "Prompt", key: "tab" }, ($, e, next) => {
    if (e.shift || !session.view.takesTab) return next(e);
    // A key's hook has 50 ms.
    takeGuess($, session).catch(() => {});
    return {};
  });

  on("command.run", async ($, e, next) => {
    if (/^(model|effort|fast)$/.test(e.command)) tell({ type: "changed", change: "model" });
    else tell({ type: "changed", change: "command" });
    const output = await next(e);
    // No event says that sending the command has emptied the box.
    typed(session, (await $.prompt.read()).text);
    return output;
  });

  on("command.run", { command: "forerun" }, async ($, e) => ({
    text: await runCommand($, session, e.args),
    isTextDisplayOnly: true,
  }));

  // A command leaves a line in the conversation, which would spoil the very work that it was to show.
  on("ui.key", { component: "Prompt", key: "return" }, ($, e, next) => {
    const [, args] = /^\/forerun( +(preview|guess|log).*| *)$/.exec(session.typed) ?? [];
    if (args === undefined || e.shift || !(session.hadStatus || args.includes("guess"))) return next(e);
    runUnrecorded($, session, args).catch(() => {});
    return {};
  });

  on("session.compact", (_$, e, next) => {
    if (!e.agentId && e.trigger !== "precompute") tell({ type: "changed", change: "compaction" });
    return next(e);
  });

  on("session.load", async (_$, e, next) => {
    const loaded = await next(e);
    if (loaded.skip) return loaded;
    tell({ type: "changed", change: "rewind" });
    tell({ type: "facts" });
    return loaded;
  });
}
