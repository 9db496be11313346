// Preloaded into a helper that runs from source, so it is plain JavaScript. Starting Node's type stripper takes
// longer than the rest of the helper, and Node 22 does not cache its work.
const { mkdirSync, readFileSync, renameSync, writeFileSync } = process.getBuiltinModule("node:fs");
const { registerHooks, stripTypeScriptTypes } = process.getBuiltinModule("node:module");

const folder = process.env.FORERUN_STRIPPED;

registerHooks({
  load(url, context, next) {
    if (!url.endsWith(".ts")) return next(url, context);
    const file = `${folder}/${url.split("/").slice(-2).join("-")}.json`;
    const source = readFileSync(new URL(url), "utf8");
    return { format: "module", shortCircuit: true, source: kept(file, source) ?? strip(file, source) };
  },
});

/** The whole source is kept beside its result, so the result of another version is never used. */
function kept(file, source) {
  try {
    const entry = JSON.parse(readFileSync(file, "utf8"));
    return entry.source === source ? entry.stripped : undefined;
  } catch {
    return undefined;
  }
}

function strip(file, source) {
  const stripped = stripTypeScriptTypes(source);
  try {
    mkdirSync(folder, { recursive: true });
    writeFileSync(`${file}.${process.pid}`, JSON.stringify({ source, stripped }));
    renameSync(`${file}.${process.pid}`, file);
  } catch {
    // The next start strips it again.
  }
  return stripped;
}
