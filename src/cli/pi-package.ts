import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** The installed pi: its version, and its own command. */
export function findPi(): { version: string; bin: string } {
  // pi exports neither its package.json nor its bundle, so both are found from its main entry.
  const manifest = new URL("../package.json", import.meta.resolve("@earendil-works/pi-coding-agent"));
  const { version, bin } = JSON.parse(readFileSync(manifest, "utf8")) as {
    version: string;
    bin: { pi: string };
  };
  return { version, bin: fileURLToPath(new URL(bin.pi, manifest)) };
}
