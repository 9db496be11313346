import { tmpdir } from "node:os";
import { expect, onTestFinished, test, vi } from "vitest";
import { PermissionRules } from "./permission-system.ts";

// The real package is driven in test/pi-permissions.test.ts, where no file can lie under /private.
test("a rule about /etc covers the place that it leads to on macOS", () => {
  vi.stubGlobal(Symbol.for("@gotgenes/pi-permission-system:service"), {
    checkPermission: (_: string, path: string) =>
      path.startsWith("/etc/hr/") ? { state: "deny", matchedPattern: "/etc/hr/*" } : { state: "allow" },
  });
  onTestFinished(() => void vi.unstubAllGlobals());
  const ctx = { cwd: tmpdir(), sessionManager: { getEntries: () => [] }, getSystemPrompt: () => "" };
  const rules = PermissionRules.of({ getCommands: () => [] }, ctx);
  expect(["/private/etc/hr/pay", "/private/etc/hosts"].map((path) => rules.ofFile(path))).toEqual([
    "your permission rules deny /private/etc/hr/pay",
    undefined,
  ]);
});
