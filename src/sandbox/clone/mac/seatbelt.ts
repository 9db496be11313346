import { constants, copyFileSync, existsSync, lstatSync, readdirSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { failure, refusal } from "../../causes.ts";
import type { Confiner, Job } from "../confinement.ts";
import { profileOf } from "./profile.ts";
import { underStopRules } from "./stop-rules.ts";

const SYSTEM_PROGRAMS = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/libexec"];
const SETS_ID = 0o6000;

/**
 * vite looks up `localhost` at every start, and macOS sends even that to mDNSResponder, which is a way to the network.
 * To deny that quietly would let a test skip itself as offline. So Node is given the address instead.
 */
const LOCALHOST = `const dns = require("dns");
for (const api of [dns, dns.promises]) {
  const { lookup } = api;
  const known = (name, options, ...rest) => {
    const wantsV4 = /4/.test(options?.family ?? (typeof options === "number" ? options : ""));
    return lookup(name === "localhost" ? (wantsV4 ? "127.0.0.1" : "::1") : name, options, ...rest);
  };
  api.lookup = Object.defineProperties(known, Object.getOwnPropertyDescriptors(lookup));
}
`;

/** Confines with macOS's `sandbox-exec`, which cannot say what a command read. A test gives another `program`. */
export function seatbelt(program = "/usr/bin/sandbox-exec"): Confiner {
  let privileged: string[] | undefined;
  return {
    reports: "refusals",
    start(job, starting) {
      privileged ??= privilegedPrograms(SYSTEM_PROGRAMS);
      const wrapper = [program, ...profileOf(job.rules, privileged)];
      return underStopRules(wrapper, { ...job, env: { ...job.env, ...prepareTools(job) } }, starting);
    },
    faultIn(output) {
      const [complaint] = /^sandbox-exec: .*/m.exec(output) ?? [];
      if (complaint) return failure("Seatbelt did not start it", complaint);
      // This is how a denial reads that did not stop the process.
      return /operation not permitted/i.test(output) ? refusal("stopped") : undefined;
    },
  };
}

export function privilegedPrograms(folders: readonly string[]): string[] {
  const paths = folders
    .filter(existsSync)
    .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)));
  return paths.filter((path) => (lstatSync(path, { throwIfNoEntry: false })?.mode ?? 0) & SETS_ID);
}

/** Puts what tools need into the command's temporary folder, and gives the variables that lead them there. */
function prepareTools({ env, temporary }: Job): Job["env"] {
  const preload = join(temporary, "forerun-localhost.cjs");
  writeFileSync(preload, LOCALHOST);
  // Apple's git, python3 and cc find their real programs through this cache. Without it they would start xcodebuild.
  const cache = join(temporary, "xcrun_db");
  const users = env.xcrun_db ?? join(tmpdir(), "xcrun_db");
  if (existsSync(users)) copyFileSync(users, cache, constants.COPYFILE_FICLONE);
  return { xcrun_db: cache, NODE_OPTIONS: `--require ${JSON.stringify(preload)} ${env.NODE_OPTIONS ?? ""}` };
}
