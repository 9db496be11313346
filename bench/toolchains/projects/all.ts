import { COMPILED } from "./compiled.ts";
import { JAVASCRIPT } from "./javascript.ts";
import type { Project } from "./project.ts";
import { PYTHON } from "./python.ts";

export const PROJECTS: Record<string, Project> = { ...JAVASCRIPT, ...PYTHON, ...COMPILED };
