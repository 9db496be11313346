// For a host that sees the model at the HTTP level: `readRequest` each request, and pass on any that it does not
// know. Answer the rest with `recordedResponse`, or else live through `watchAnswer`.
export { watchAnswer } from "./answer.ts";
export { type Send, WireForks } from "./forks.ts";
export { type WireMessage, wireMessages } from "./messages.ts";
export { recordedResponse } from "./replay.ts";
export { type HttpRequest, readRequest, type WireConfig, type WireRequest } from "./request.ts";
