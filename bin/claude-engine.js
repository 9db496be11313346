// What forerun's plugin in Claude Code starts, with whichever Node is on the user's PATH.
import { runMain } from "./main.js";

await runMain("hosts/claude/engine");
