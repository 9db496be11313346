// `job.ts CACHE NAME ahead|clone|live` runs one project, or the control, and writes to descriptor 3 its rows or why
// it has none.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { lock } from "proper-lockfile";
import { differences, withoutCaches } from "./compare.ts";
import { checkComparison } from "./control.ts";
import { Home, remove } from "./home.ts";
import { REGISTRY_SETTINGS } from "./machine.ts";
import { PROJECTS } from "./projects/all.ts";
import type { Project } from "./projects/project.ts";
import type { Row } from "./table.ts";
import { ahead, live, play } from "./turn.ts";

const [cache = "", name = "", mode] = process.argv.slice(2);
const folder = join(cache, "projects", name);
mkdirSync(folder, { recursive: true });
// Installs hold absolute paths, so a project has one place, and two runs take turns in it.
const release = await lock(folder, { stale: 60_000, retries: { retries: 1800, factor: 1, minTimeout: 500 } });
// The caches of earlier runs hold its path, so that is the same each time.
const temporary = `/tmp/forerun-toolchains-${createHash("sha256").update(folder).digest("hex").slice(0, 6)}`;
remove(temporary);

// Tools keep their default settings, so some report their use or look for updates. They get a proxy that refuses.
const proxy = createServer((socket) => socket.on("error", () => {}).end("HTTP/1.1 403 Forbidden\r\n\r\n"));
await once(proxy.listen(0, "127.0.0.1"), "listening");
const proxyUrl = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;

const home = new Home(folder, temporary);
Object.assign(process.env, home.env);
const installEnv = { ...process.env };
for (const key of Object.keys(process.env)) if (REGISTRY_SETTINGS.test(key)) delete process.env[key];
Object.assign(process.env, { http_proxy: proxyUrl, https_proxy: proxyUrl, no_proxy: "localhost,127.0.0.1" });

async function rowsOf(project: Project): Promise<Row[]> {
  await home.install(project, installEnv);
  const twins = await play(home, project, live);
  for (const { command, exitCode, stdout, stderr } of twins.flatMap((twin) => [
    ...twin.steps,
    twin.following,
  ])) {
    if (exitCode === 0) continue;
    console.error(stdout, stderr);
    throw new Error(`\`${command}\` fails without forerun`);
  }
  const accepted = await play(home, project, mode === "live" ? live : ahead);
  return accepted.map((turn, index) => {
    const twin = twins[index] ?? turn;
    const servedMs = ({ steps }: typeof turn) =>
      steps.slice(0, turn.served).reduce((sum, { ms }) => sum + ms, 0);
    return {
      name,
      title: project.title,
      run: turn.run,
      differences:
        mode === "clone"
          ? differences(withoutCaches(twin), withoutCaches(turn), project)
          : differences(twin, turn, project),
      commands: turn.steps.length,
      served: turn.served,
      shown: turn.shown,
      miss: turn.miss,
      tracedMs: servedMs(turn),
      liveMs: servedMs(twin),
      claimedMs: turn.steps.reduce((sum, { claimedMs = 0 }) => sum + claimedMs, 0),
      acceptMs: turn.acceptMs,
    };
  });
}

const project = PROJECTS[name];
const result = await (project ? rowsOf(project) : checkComparison(home).then(() => [])).catch(
  (error: Error) => error.message,
);
writeFileSync(3, JSON.stringify(result));
remove(temporary, home.path);
await release();
process.exit();
