import { COMPILED } from "./compiled.ts";
import { JAVASCRIPT } from "./javascript.ts";
import type { Project } from "./project.ts";
import { PUBLISHED } from "./published.ts";
import { PYTHON } from "./python.ts";

/** A few lines of code for each toolchain, played from its first run. */
export const SMALL: Record<string, Project> = { ...JAVASCRIPT, ...PYTHON, ...COMPILED };
export const PROJECTS: Record<string, Project> = { ...PUBLISHED, ...SMALL };
