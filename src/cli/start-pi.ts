import { readdirSync } from "node:fs";
import { createRequire, registerHooks } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { ExtensionFactory, main } from "@earendil-works/pi-coding-agent";
import { PI, type Pi } from "./pi-package.ts";

type Modules = Record<string, object>;

const BUNDLED = "forerun-pi:";

/** Runs pi in this process, with the extension. */
export async function startPi({ bin, manifest }: Pi, args: string[]): Promise<void> {
  const modules = loadBundledModules(bin);
  if (modules) serveModules(modules);
  else resolveFrom(manifest);
  const pi = (modules?.[PI] ?? (await import(PI))) as { main: typeof main };

  // What pi's own command does before `main`.
  process.title = "pi";
  process.env.PI_CODING_AGENT = "true";
  process.env.AI_AGENT = "pi";
  process.emitWarning = () => {};

  const factory: ExtensionFactory = async (api) => (await import("../hosts/pi/forerun.ts")).default(api);
  // If `pi install` has added forerun too, both copies register /forerun, and pi drops the replaceable copy.
  await pi.main(args, { extensionFactories: [{ name: "forerun", factory, replaceable: true }] });
}

/**
 * pi's command is a bundle that starts several times faster than its package export. One chunk holds the
 * packages that pi gives to extensions. That chunk is not public, so if it is missing the export is used.
 */
function loadBundledModules(bin: string): Modules | undefined {
  try {
    const chunks = join(dirname(bin), "chunks");
    const chunk = readdirSync(chunks).find((name) => name.startsWith("virtual-modules"));
    // As pi's command does: `require` loads a large graph sooner than `import`.
    return chunk ? createRequire(import.meta.url)(join(chunks, chunk)).VIRTUAL_MODULES : undefined;
  } catch {
    return undefined;
  }
}

/** Points our imports of pi's packages at the bundle's copies, since a second copy has its own registries. */
function serveModules(modules: Modules): void {
  Reflect.set(globalThis, Symbol.for(BUNDLED), modules);
  registerHooks({
    resolve: (specifier, context, next) =>
      Object.hasOwn(modules, specifier)
        ? { url: BUNDLED + specifier, shortCircuit: true }
        : next(specifier, context),
    load(url, context, next) {
      if (!url.startsWith(BUNDLED)) return next(url, context);
      const specifier = url.slice(BUNDLED.length);
      const names = Object.keys(modules[specifier] ?? {}).filter((name) => name !== "default");
      const source = `export const { ${names} } = globalThis[Symbol.for("${BUNDLED}")]["${specifier}"];`;
      return { format: "module", source, shortCircuit: true };
    },
  });
}

/** A pi in the cache folder is out of reach of our imports, so pi's packages are looked for from pi's own. */
function resolveFrom(manifest: string): void {
  const parentURL = pathToFileURL(manifest).href;
  registerHooks({
    resolve: (specifier, context, next) =>
      next(specifier, specifier.startsWith("@earendil-works/") ? { ...context, parentURL } : context),
  });
}
