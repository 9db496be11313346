export { Pace } from "../strace/join.ts";
