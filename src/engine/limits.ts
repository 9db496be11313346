/** Model calls in one speculation. */
export const MAX_SPECULATION_TURNS = 20;
/** Messages that one speculation adds to the history, its prompt included. */
export const MAX_SPECULATION_MESSAGES = 100;
/** Tokens in one speculation, not counting those read from the provider's cache. */
export const DEFAULT_MAX_TOKENS = 200_000;
/** A command's result that is older than this is not served. */
export const DEFAULT_EXPIRY_MS = 30 * 60_000;
/** A speculation that nobody has decided on gives its disk space back after this long. */
export const MAX_LIFE_MS = 24 * 60 * 60_000;
/** A joined model call that has been silent for this long is given up, and made again live. */
export const MIN_PATIENCE_MS = 10_000;
