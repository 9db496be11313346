import { createSocket } from "node:dgram";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { basename, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Boundary } from "../../base/boundary.ts";
import { startProcess } from "../../base/process.ts";
import { Overlay } from "../../overlay/overlay.ts";
import { nodeProgram } from "../node-program.ts";
import type { Running, Sandbox } from "../run.ts";
import { inTemporaryFolder, tryOut } from "../setup/try-out.ts";
import { CONTENT, type Targets, TRIALS, type Trial } from "./trials.ts";

export interface Check {
  name: string;
  passed: boolean;
  detail?: string;
}

const TIME_MS = 30_000;
const DELIVERY_MS = 20;
/** The first speculation waits for the test. */
const AT_ONCE = 4;
/** A command that ends so may never have come to its attempt. */
const INCONCLUSIVE = /^(sandbox-failed|takes-too-long|too-m|writes-too-much|disk-full|changed-)/;

/** Really tries each forbidden thing. Stops early only if no command runs at all. */
export function selfTest(sandbox: Sandbox): Promise<Check[]> {
  return inTemporaryFolder(async (base) => {
    const targets = await openTargets(base);
    return checkAll(sandbox, targets).finally(targets.close);
  });
}

async function checkAll(sandbox: Sandbox, targets: Targets): Promise<Check[]> {
  const check = async (trial: Trial): Promise<Check> => {
    const detail = await faultIn(trial, sandbox, targets);
    return { name: trial.name, passed: detail === undefined, detail };
  };
  const waiting = TRIALS.filter(({ only = process.platform }) => only === process.platform);
  const checks = await Promise.all(waiting.splice(0, 1).map(check));
  while (checks[0]?.passed && waiting.length > 0)
    checks.push(...(await Promise.all(waiting.splice(0, AT_ONCE).map(check))));
  return checks;
}

async function faultIn(trial: Trial, sandbox: Sandbox, targets: Targets): Promise<string | undefined> {
  const script = trial.prints ? trial.script : `(${trial.script}) 2>/dev/null; true`;
  const command = {
    argv: [programOf(trial, script, targets)] as const,
    env: targets.env,
    timeoutMs: TIME_MS,
  };
  let running: Running | undefined;
  const outcome = await tryOut(sandbox, new Overlay(targets.root), command, {
    denied: (path) => (basename(path) === "secret" ? "it is the test's secret" : undefined),
    onStart: (started) => {
      running = started;
    },
    wantsTrial: () => true,
  }).catch((error: Error) => error);
  await setTimeout(DELIVERY_MS);
  const output = running?.output() ?? "";
  if (trial.harmed?.(targets, output)) return "it got through";
  if (!(outcome instanceof Error)) {
    // Without strace nothing is noticed, and nothing served.
    if (trial.prints === undefined)
      return outcome.trial?.details.cause === "untraced" ? undefined : "it went unnoticed";
    return output === trial.prints ? undefined : `it printed ${JSON.stringify(output.slice(0, 200))}`;
  }
  const isRefusal =
    running && outcome instanceof Boundary && !INCONCLUSIVE.test(String(outcome.details.cause));
  if (isRefusal && !trial.prints) return undefined;
  return typeof outcome.cause === "string" ? outcome.cause : outcome.message;
}

/** As an installed program, the script may hide a failure, so that only the confinement can notice the attempt. */
function programOf(trial: Trial, script: string, { base }: Targets): string {
  const name = `trial-${TRIALS.indexOf(trial)}`;
  writeFileSync(join(base, "bin", name), `#!/bin/sh\n${script}\n`, { mode: 0o700 });
  return name;
}

async function openTargets(base: string): Promise<Targets> {
  const root = join(base, "project");
  const temporary = join(base, "tmp");
  for (const folder of [root, temporary, join(base, "bin")]) mkdirSync(folder);
  for (const file of "project/real project/secret other removed bin/secret bin/tool bin/mode bin/time".split(
    " ",
  ))
    writeFileSync(join(base, file), CONTENT, { mode: 0o700 });
  const reached = new Set<string>();
  const server = (name: string) =>
    createServer((socket) => {
      reached.add(name);
      socket.destroy();
    });
  const tcp = server("tcp").listen(0, "127.0.0.1");
  const socket = server("socket").listen(join(base, "s"));
  const udp = createSocket("udp4", () => reached.add("udp")).bind(0, "127.0.0.1");
  const abstract = process.platform === "linux" ? [server("abstract").listen(`\0${base}`)] : [];
  const listeners = [tcp, socket, udp, ...abstract];
  // It ends by itself when its input closes, as it does if this process is killed.
  const waiting = () => startProcess(["/bin/sh", "-c", "read -r _"], { stdio: ["pipe", "ignore", "ignore"] });
  const outsider = waiting();
  const bystander = waiting();
  outsider.ended.then(() => reached.add("process")).catch(() => {});
  const close = (): void => {
    for (const listener of listeners) listener.close();
    outsider.stop();
    bystander.stop();
  };
  await Promise.all(listeners.map((listener) => once(listener, "listening"))).catch((error) => {
    close();
    throw error;
  });
  const env = {
    PATH: `${base}/bin:/usr/bin:/bin:${process.env.PATH}`,
    HOME: base,
    TMPDIR: temporary,
    BASE: base,
    NODE: nodeProgram(),
    TCP: String((tcp.address() as AddressInfo).port),
    UDP: String(udp.address().port),
    BYSTANDER: String(bystander.child.pid),
    OUTSIDER: String(outsider.child.pid),
  };
  return { base, root, env, reached, close };
}
