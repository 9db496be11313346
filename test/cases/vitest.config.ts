import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/cases/play-files.ts"],
    globalSetup: "test/support/global-setup.ts",
    reporters: ["verbose"],
    hideSkippedTests: true,
    // A user who cannot write in the checkout may run it too, with `--configLoader native`.
    cache: false,
    testTimeout: 240_000,
  },
});
