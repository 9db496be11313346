// `node scripts/node.js ARGS` is `node ARGS` on a Node that is new enough.
import { runNode } from "../bin/launcher.js";

await runNode(process.argv.slice(2));
