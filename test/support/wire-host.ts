// biome-ignore-all lint/suspicious/noExplicitAny: two clients' messages pass through here unread.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { onTestFinished } from "vitest";
import {
  readRequest,
  recordedResponse,
  WireForks,
  type WireRequest,
  watchAnswer,
  wireMessages,
} from "../../src/hosts/wire/index.ts";
import { Forerun, type ForerunEvent, type Settings } from "../../src/index.ts";

/** The least host that sees the model at the HTTP level: a proxy before `provider`, and one tool, `read_file`. */
export async function wireHost(cwd: string, provider: string, settings: Partial<Settings> = {}) {
  const events: ForerunEvent[] = [];
  const forks = new WireForks();
  const execute = async ({ args }, { view }) => ({ text: String(await view.read(args.path)) });
  const forerun = new Forerun<any, any>(
    {
      cwd,
      messages: wireMessages,
      callModel: (request, options) => forks.call(request, options),
      tools: { read_file: { files: "view", execute } },
    },
    { settings: { history: false, maxWasteShare: 10, ...settings }, onEvent: (event) => events.push(event) },
  );
  let last: Promise<WireRequest | undefined> = Promise.resolve(undefined);

  async function respond(url: string, headers: any, body: Buffer): Promise<Response> {
    const live = () => fetch(url, { method: "POST", headers, body });
    const request = readRequest({ url, headers, body });
    if (!request) return live();
    const follow = (answer: Promise<any>) => {
      last = answer.then(
        (given) => given && { ...request, history: [...request.history, given.message] },
        () => undefined,
      );
      return answer;
    };
    const recorded = await recordedResponse((options) =>
      follow(forerun.answer(request, options)).then(Boolean),
    );
    if (recorded) return recorded;
    const { response, answer } = watchAnswer(request, await live());
    follow(answer).then(
      ({ usage }) => forerun.recordCall({ request, usage }),
      (error) => forerun.recordCall({ error }),
    );
    return response;
  }

  const server = createServer(async (incoming, outgoing) => {
    const response = await respond(provider + incoming.url, incoming.headers, await buffer(incoming));
    outgoing.writeHead(response.status, { "content-type": response.headers.get("content-type") ?? "" });
    await pipeline(Readable.fromWeb(response.body as any), outgoing).catch(() => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(async () => {
    await forerun.close();
    server.closeAllConnections();
    await new Promise((resolve) => server.close(resolve));
  });
  return {
    origin: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    forerun,
    events,
    turnEnded: async () => forerun.turnEnded(await last),
  };
}
