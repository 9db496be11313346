export { Observer } from "../strace/observer.ts";
