#!/usr/bin/env node
(await import("node:module")).enableCompileCache();
await (await import("../src/cli/start-pi.ts")).startPi(process.argv.slice(2));
