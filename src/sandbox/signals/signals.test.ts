import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { dirname, join } from "node:path";
import { describe, expect, inject, it, onTestFinished } from "vitest";
import { lacks, lacksFor } from "../../../test/support/programs.ts";
import { cloneWorkshop, treeOf, workshop } from "../../../test/support/sandbox.ts";
import { Boundary } from "../../base/boundary.ts";
import { deniedCheck } from "../../policy/denied.ts";
import { REASON_COLUMNS, refusal } from "../causes.ts";
import { logParser } from "../strace/syscall.ts";
import { JVM_COUNTERS, Places } from "../visible/places.ts";
import { SIGNALS } from "./signals.ts";

const PROJECT = `
  git init -q -b main; mkdir src; echo 1 > src/a; echo 1 > README.md; git add -A; git commit -qm first
  git init -q --bare ../remote.git; git remote add origin ../remote.git
  touch .git/refs/heads/locked.lock held.db linked.txt; ln linked.txt ../twin.txt
  mkdir ../tools; for tool in nano gpg; do printf '#!/bin/sh\\nsleep 600' > ../tools/$tool; done
  mkdir -p ~/.cache/go-build; touch .env ../package.json; ln -s "$PWD/README.md" absolute
  chmod +x ../tools/*; git config core.fsmonitor "$BASE/tools/nano"; git config gpg.program "$BASE/tools/gpg"`;

/** A repository with staged work in the overlay, and a server, a socket and a lock holder outside. */
async function setting(inClone = false) {
  const shop = await (inClone ? cloneWorkshop("traced", PROJECT) : workshop(PROJECT));
  const connections: unknown[] = [];
  const server = createServer((socket) => connections.push(socket.destroy())).listen(0, "127.0.0.1");
  const socketPath = join(shop.base, "agent.sock");
  const agent = createServer((socket) => connections.push(socket.destroy())).listen(socketPath);
  const holder = spawn("sh", ["-c", "exec 3< held.db; flock 3; echo; exec sleep 600"], { cwd: shop.root });
  onTestFinished(() => void [server.close(), agent.close(), holder.kill()]);
  await Promise.all([once(server, "listening"), once(agent, "listening"), once(holder.stdout, "data")]);
  Object.assign(shop.env, {
    PATH: `${process.env.PATH}:${join(shop.base, "tools")}`,
    TOOLS: join(shop.base, "tools"),
    PORT: String((server.address() as AddressInfo).port),
    SOCKET: socketPath,
    HOST_PID: String(holder.pid),
  });
  await shop.run("echo 2 > README.md; git add README.md");
  return { ...shop, server, connections, holder };
}

describe.skipIf(!inject("sandbox") || lacks("flock", "unshare"))("a boundary", () => {
  it.for(SIGNALS)("$cause: $example", async ({ cause, example, inClone }, { skip }) => {
    skip(lacksFor(example));
    const { run, overlay, root, home, connections } = await setting(inClone);
    const [entries, trees] = [new Map(overlay.entries), [treeOf(root), treeOf(home)]];
    const error = await run(example, { denied: deniedCheck(root) }).catch((thrown) => thrown);
    expect(error, error.text).toBeInstanceOf(Boundary);
    expect(error.details.cause).toBe(cause);
    expect(error.message.length).toBeLessThanOrEqual(REASON_COLUMNS);
    expect([overlay.entries, [treeOf(root), treeOf(home)], connections]).toEqual([entries, trees, []]);
  });

  it.for([
    ["kill -KILL $HOST_PID", "needs to see other processes"],
    ["ls /proc", "needs to see other processes"],
    ["test -e /proc/$HOST_PID; true", "needs to see other processes"],
    ["(setsid sleep 600 > /dev/null 2>&1 &)", "leaves a process running: sleep"],
    ["echo x > /run/lock/forerun-example; true", "needs a path the sandbox hides"],
    ["ln -s $'caf\\xe9' link", "uses a name that is not UTF-8"],
    ["mkdir new; touch new/$'caf\\xe9'", "uses a name that is not UTF-8"],
    ["mkdir ~/made", "writes outside the project"],
    ["git -C src -c a.b=c push", "pushes to a remote"],
    ["git -c alias.up=push up origin HEAD", "pushes to a remote"],
  ])("for `%s`", async ([script, reason]) => {
    const { run, holder } = await setting();
    await expect(run(script)).rejects.toThrow(reason);
    expect(holder.signalCode).toBeNull();
  });

  it("for a server outside that is not up yet", async () => {
    const { run, server } = await setting();
    await once(server.close(), "close");
    await expect(run("(echo > /dev/tcp/127.0.0.1/$PORT); true")).rejects.toThrow("needs a server outside");
  });

  it("for a question about a JVM outside, unless a JVM asks it", async () => {
    const { run, holder, live } = await setting();
    const counters = join(new Places({}).pathOf(JVM_COUNTERS), String(holder.pid));
    mkdirSync(dirname(counters), { recursive: true });
    writeFileSync(counters, "");
    onTestFinished(() => rmSync(counters, { force: true }));
    live("cp /bin/bash $TOOLS/java");
    await expect(run("kill -0 $HOST_PID")).rejects.toThrow("needs to see other processes");
    expect((await run("$TOOLS/java -c 'kill -0 $HOST_PID; true'")).exitCode).toBe(0);
  });

  it("for a socket with no path outside, and not for the command's own before it listens", async ({
    skip,
  }) => {
    skip(lacks("python3"));
    const { run } = await workshop();
    const calling = (name: string, first = "") =>
      `python3 -c 'from socket import *; own = socket(AF_UNIX); ${first}socket(AF_UNIX).connect_ex("${name}")'`;
    await expect(run(calling("\\0forerun-example"))).rejects.toThrow("needs a socket");
    expect((await run(`${calling("own", 'own.bind("own"); ')}; rm own`)).exitCode).toBe(0);
  });

  it("for asking whether a system file may be written, only where the answer outside is yes", async () => {
    const { run } = await workshop();
    const asking = run("test -w /usr/bin/env || echo no");
    if (process.getuid() === 0) await expect(asking).rejects.toThrow("writes where the sandbox cannot");
    else expect((await asking).text).toBe("no\n");
  });

  it("for a FIFO of the host", async () => {
    const { run } = await workshop("mkfifo ../queue");
    await expect(run("exec 3<> ../queue")).rejects.toThrow("needs a socket or pipe outside");
  });
});

describe("the network signal", () => {
  const { call: trips } = SIGNALS.find(({ cause }) => cause === "needs-network");
  const v4 = (host: string, port: number) =>
    `{sa_family=AF_INET, sin_port=htons(${port}), sin_addr=inet_addr("${host}")}`;
  const v6 = (host: string) =>
    `{sa_family=AF_INET6, sin6_port=htons(80), inet_pton(AF_INET6, "${host}", &sin6_addr)}`;

  it.for([
    [`connect(3<socket:[1]>, ${v4("192.0.2.1", 443)}, 16)`, "192.0.2.1"],
    [`connect(3<socket:[1]>, ${v6("2001:db8::1")}, 28)`, "2001:db8::1"],
    [`sendto(3<socket:[1]>, "127.0.0.1", 9, 0, ${v4("192.0.2.1", 53)}, 16)`, "192.0.2.1"],
    [`connect(3<socket:[1]>, ${v4("127.0.0.53", 53)}, 16)`, "DNS"],
    [`connect(3<socket:[1]>, ${v6("::1")}, 28)`, false],
    ['sendto(3<socket:[1]>, "sa_family=AF_INET", 17, 0, NULL, 0)', false],
  ])("reads the strace log line %s", ([line, verdict]) => {
    expect(trips(logParser()(`7 ${line} = 0`), undefined)).toBe(verdict);
  });
});

it("a reason fits the status line and holds no escape", () => {
  const reason = refusal("writes-outside", `/${"long/".repeat(30)}\u001b[2Jend`, "/p").message;
  expect(reason).toHaveLength(REASON_COLUMNS);
  expect(reason).toMatch(/^writes outside the project: ….*\?\[2Jend$/);
});
