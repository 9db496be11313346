/** OpenCode supplies this module to its plugins. It is not installed. */
declare module "@opentui/core" {
  export const BoxRenderable: import("./api.ts").OpenTui["BoxRenderable"];
  export const TextRenderable: import("./api.ts").OpenTui["TextRenderable"];
}
