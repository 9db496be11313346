import { hash } from "node:crypto";
import { once } from "node:events";
import { Agent, createServer, type IncomingMessage, request as post } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { MessageAccess, ModelAnswer, ModelRequest, ToolCall } from "../../../src/index.ts";
import type { PlannedCall, Round } from "./cases.ts";

export type Message =
  | { role: "user"; text: string }
  | { role: "assistant"; text: string; calls: ToolCall[] }
  | { role: "tool"; id?: string; text: string; isError: boolean };

export interface Script {
  rounds: Round[];
  callIds: boolean;
  root: string;
}

export type Request = ModelRequest<Message, Script>;

export const PROMPT = "apply the change";
export const SAME_PROMPTS = ["Apply the change.", "please apply the change", "apply  the change, please"];
/** Each with what the model then makes of the calls that it had planned for one answer. */
export const OTHER_PROMPTS: Record<string, (calls: PlannedCall[]) => PlannedCall[]> = {
  "apply the change?": (calls) => calls,
  "apply the change, but skip a step": (calls) => calls.slice(calls.length > 1 ? 1 : 0),
  "apply the change backwards": (calls) => calls.toReversed(),
  "apply the change twice": (calls) => [...calls, ...calls],
};
export const REFUSAL = "The user said no.";
const GUESSES = `0.9 ${PROMPT}\n0.1 run the tests`;

export const messages: MessageAccess<Message> = {
  user: (text) => ({ role: "user", text }),
  toolResults: (results) =>
    results.map(({ call, result }) => ({
      role: "tool",
      id: call.id,
      text: result.text,
      isError: !!result.isError,
    })),
  read: (message) => (message.role === "tool" ? { role: "tool", results: [{ id: message.id }] } : message),
};

export function conversation(script: Script, turns = 1): Request {
  const turn = (number: number): Message[] => [
    { role: "user", text: `Look at part ${number}.` },
    { role: "assistant", text: `Part ${number} needs a change. `.repeat(20), calls: [] },
  ];
  const history = Array.from({ length: turns }, (_, number) => turn(number)).flat();
  return { model: "scripted", generationConfig: script, history };
}

/** Depends on the request alone, and on every byte of every tool result in it. */
function reply({ generationConfig: { rounds, callIds, root }, history }: Request): Message {
  const start = history.findLastIndex(({ role }) => role === "user");
  const [prompt, ...turn] = history.slice(start);
  const asked = prompt?.text ?? "";
  if (![PROMPT, ...SAME_PROMPTS, ...Object.keys(OTHER_PROMPTS)].includes(asked))
    return { role: "assistant", text: GUESSES, calls: [] };
  const seen = hash("sha1", JSON.stringify([history.length, turn])).slice(0, 8);
  const number = turn.filter(({ role }) => role === "assistant").length;
  const results = turn.slice(turn.findLastIndex(({ role }) => role === "assistant"));
  const failed = results.some((message) => message.role === "tool" && message.isError);
  const planned = (failed ? rounds[number]?.afterError : undefined) ?? rounds[number]?.calls ?? [];
  const fill = (value: string) => value.replaceAll("SEEN", seen).replaceAll("$ROOT", root);
  const calls = (OTHER_PROMPTS[asked]?.(planned) ?? planned).map(({ name, args }, at) => ({
    id: callIds ? `call-${number}-${at}` : undefined,
    name,
    args: Object.fromEntries(Object.entries(args).map(([key, value]) => [key, fill(value)])),
  }));
  return { role: "assistant", text: `I have seen ${seen}.`, calls };
}

function commandsHeard({ history }: Request): unknown[] {
  const calls = history.flatMap((message) => (message.role === "assistant" ? message.calls : []));
  const results = history.filter(({ role }) => role === "tool");
  return calls.filter((_, at) => results[at] && results[at].text !== REFUSAL).map(({ args }) => args.command);
}

/** A scripted model on loopback. */
export async function serveModel() {
  /** How often each step of the prompt's turn has been asked for. */
  const asked = new Map<string, number>();
  /** The commands whose output it has been sent. */
  const heard = new Set<unknown>();
  const server = createServer(async (incoming, response) => {
    const body = await text(incoming).catch(() => undefined);
    if (body === undefined) return;
    const request: Request = JSON.parse(body);
    for (const command of commandsHeard(request)) heard.add(command);
    const message = reply(request);
    const key = hash("sha1", body);
    if (message.text !== GUESSES) asked.set(key, (asked.get(key) ?? 0) + 1);
    response.end(JSON.stringify({ message, usage: { input: 100, output: 10 } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 2 });
  server.keepAliveTimeout = 0;
  return {
    asked,
    heard,
    async ask(request: Request, signal?: AbortSignal): Promise<ModelAnswer<Message>> {
      const response = await new Promise<IncomingMessage>((resolve, reject) => {
        post({ host: "127.0.0.1", port, method: "POST", agent, signal }, resolve)
          .on("error", reject)
          .end(JSON.stringify(request));
      });
      return JSON.parse(await text(response));
    },
    close() {
      agent.destroy();
      server.close().closeAllConnections();
    },
  };
}

export type Model = Awaited<ReturnType<typeof serveModel>>;
