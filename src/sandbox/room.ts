export { checkDisk, memoryOf } from "./resources.ts";
