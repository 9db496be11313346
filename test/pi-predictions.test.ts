import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, test } from "vitest";
import { call, ECHO, EDIT, stepsAsked, suggesting } from "./support/fix-story.ts";
import { type Pi, scriptTurns, startPi } from "./support/pi.ts";

const READY = /^ready/m;
/** A folder in which the oldest pi that forerun supports is installed. `.ci/run` makes one. */
const OLDEST = process.env.OLDEST_PI;
const PACKAGE = "@earendil-works/pi-coding-agent";

const together = (...steps) => ({ calls: steps.flatMap(({ calls }) => calls) });
const results = (pi: Pi) =>
  pi.sessionMessages().flatMap(({ role, content }) => (role === "toolResult" ? content[0].text : []));

async function accept(pi: Pi) {
  await pi.terminal.waitFor(READY);
  pi.terminal.press("tab");
  await pi.terminal.waitUntil(() => /The end\./.test(pi.sessionMessages().at(-1)?.content[0]?.text));
  await pi.ended("The end.");
}

describe.for(["newest", "oldest"])("in the %s pi", (age) => {
  const piBin = age === "oldest" && OLDEST ? oldestBin(OLDEST) : undefined;

  test.skipIf(!inject("sandbox") || (age === "oldest" && !piBin))(
    "pi runs its own file tools, and the answers and the command between them are served",
    async () => {
      const many = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`d${n}/f.txt`, "needle\n"]));
      const listing = `export default (pi) => pi.registerCommand("owners", { handler: async (_, ctx) =>
        ctx.ui.notify("Owners: " + [...new Set(pi.getAllTools().map((tool) => tool.sourceInfo.source))]) });`;
      const steps = [
        together(EDIT, call("bash", { command: "cat a.txt >> log.txt" }), call("read", { path: "log.txt" })),
        together(call("grep", { pattern: "needle" }), call("read", { path: "Bob's notes.md" })),
        ECHO,
      ];
      const pi = await suggesting(steps, {
        piBin,
        files: { ...many, "a.txt": "one bug\n", "Bob\u2019s notes.md": "curly\n" },
        extensions: { "owners.ts": listing },
        args: ["--tools", "read,edit,bash,grep"],
      });
      await accept(pi);
      expect([pi.read("log.txt"), results(pi).at(-1)]).toEqual(["one fix\n", "curly\n"]);
      expect(stepsAsked(pi)).toEqual([0, 1, 2]);
      pi.submit("/owners");
      await pi.terminal.waitFor(/Owners: builtin *$/m);
    },
  );
});

test("where a prediction may be off, the conversation is that of pi alone", async () => {
  const options = {
    files: { "a.txt": "one bug\n", "@types/t.txt": "at\n", "types/t.txt": "plain\n" },
    args: ["--tools", "read,write,grep"],
  };
  const steps = [
    together(
      call("read", { path: "@types/t.txt" }),
      call("write", { path: "@types/new.txt", content: "new\n" }),
      call("grep", { pattern: "bug(" }),
      call("grep", { pattern: "bug", path: "a.txt/inside" }),
    ),
    ECHO,
  ];
  const pi = await suggesting(steps, options);
  await accept(pi);
  const twin = await startPi({ ...options, bare: true, script: scriptTurns({ "fix it": { steps } }) });
  twin.submit("fix it");
  await twin.terminal.waitUntil(() => twin.sessionMessages().at(-1)?.stopReason === "stop");

  const seen = (one: Pi) =>
    JSON.stringify([results(one), one.sessionMessages().at(-1).content]).replaceAll(one.project, "");
  expect([seen(pi), pi.snapshot()]).toEqual([seen(twin), twin.snapshot()]);
  // pi's words for a path under a file are not the predicted ones, so the last answer is asked for again.
  expect(stepsAsked(pi)).toEqual([0, 1, 1]);
});

test.skipIf(!inject("sandbox"))(
  "/forerun undo puts back pi's own edit and a served command after a yes",
  async () => {
    const pi = await suggesting([EDIT, call("bash", { command: "cp a.txt b.txt" }), ECHO], { rows: 50 });
    const before = pi.snapshot();
    await accept(pi);
    const after = pi.snapshot();
    for (const [key, shown, tree] of [
      ["escape", "Nothing was changed", after],
      ["enter", 'Undid "fix it"', before],
    ] as const) {
      pi.submit("/forerun undo");
      await pi.terminal.answer(/b\.txt.*Undo these changes\?/s, key);
      await pi.terminal.waitFor(shown);
      expect(pi.snapshot()).toEqual(tree);
    }
  },
);

function oldestBin(folder: string): string {
  const read = (file) => JSON.parse(readFileSync(file, "utf8"));
  const home = join(folder, "node_modules", PACKAGE);
  const { version, bin } = read(join(home, "package.json"));
  const supported = read(new URL("../package.json", import.meta.url)).peerDependencies[PACKAGE];
  if (supported !== `>=${version}`)
    throw new Error(`OLDEST_PI holds ${version}, but forerun supports ${supported}`);
  return join(home, bin.pi);
}
