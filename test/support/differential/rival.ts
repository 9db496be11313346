// A second forerun process. It runs the calls that it is sent ahead, says so, and accepts them when told to.
import { on } from "node:events";
import { acceptSpeculation, startSpeculation } from "../../../src/index.ts";
import { Agent } from "./agent.ts";
import { conversation, PROMPT, serveModel } from "./model.ts";

const model = await serveModel();
const inbox = on(process, "message", { close: ["disconnect"] });
process.send?.("listening");
for await (const [{ place, calls, sandbox }] of inbox) {
  const base = conversation({ rounds: [{ calls }], callIds: true, root: place.root });
  const { host } = new Agent(model, place, base);
  const speculation = startSpeculation(host, base, PROMPT, {
    approvalMode: "yolo",
    sandbox,
    pipeline: false,
  });
  await speculation.settled;
  process.send?.(speculation.state);
  await inbox.next();
  const { completed, reason } = await acceptSpeculation(speculation);
  process.send?.({ completed, reason });
}
model.close();
