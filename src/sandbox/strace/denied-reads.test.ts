import { describe, expect, inject, it } from "vitest";
import { cloneWorkshop, WAYS_TO_CLONE, workshop } from "../../../test/support/sandbox.ts";
import { deniedCheck } from "../../policy/denied.ts";

const FIXTURE = "git init -q; mkdir test; echo COLOUR=blue > test/.env; git add -A; git commit -qm first";

async function setting(more = "") {
  const { run, root } = await workshop(`${FIXTURE}\n${more}`);
  const held = async (script: string, patterns?: string[]) => {
    const report = await run(script, { denied: deniedCheck(root, patterns) });
    expect(report.exitCode, report.text).toBe(0);
    return report.held;
  };
  return held;
}

describe.skipIf(!inject("sandbox"))("a committed fixture", () => {
  it("holds no command, unless the user's settings name it or the command prints it", async () => {
    const held = await setting();
    expect(await held(". test/.env")).toBeUndefined();
    expect(await held("grep -r COLOUR test")).toBe("test/.env may hold secrets");
    expect(await held(". test/.env", ["test"])).toBe("test/.env may hold secrets");
  });

  it.for([
    ["git update-index --assume-unchanged test/.env; echo KEY=mine > test/.env", [". test/.env"]],
    ["echo KEY=mine > test/.env; git add -A", [". test/.env"]],
    ["", ["echo KEY=mine >> test/.env; . test/.env"]],
    ["", ["echo KEY=mine >> test/.env", ". test/.env"]],
  ] as const)("is a secret again once it differs from the last commit: %s %s", async ([more, scripts]) => {
    const held = await setting(more);
    for (const script of scripts.slice(0, -1)) await held(script);
    expect(await held(scripts.at(-1))).toBe("test/.env may hold secrets");
  });

  it.skipIf(WAYS_TO_CLONE[0] !== "traced")(
    "is copied to the clone, where another `.env` is not",
    async () => {
      const { run, root } = await cloneWorkshop("traced", `${FIXTURE}; echo KEY=mine > .env`);
      const denied = deniedCheck(root);
      expect(await run(". test/.env; echo $COLOUR", { denied })).toMatchObject({
        text: "blue\n",
        held: undefined,
      });
      await expect(run("cat .env", { denied })).rejects.toMatchObject({ details: { cause: "closed-path" } });
    },
  );
});

describe.skipIf(!inject("sandbox"))("a `.env` that a command makes in the temporary folder", () => {
  it("holds it only if the file may have come out of an archive, or is a copy of a real one", async () => {
    const held = await setting(
      "tar -cf saved.tar test; mkdir -p ~/.cache/pip/old; echo A=1 > ~/.cache/pip/old/.env",
    );
    const making = (script: string) => `made=$(mktemp -d); ${script}; cat $made/test/.env`;
    expect(
      await held(making("mkdir $made/test; echo > $made/own.zip; cat $made/own.zip > $made/test/.env")),
    ).toBeUndefined();
    expect(await held(making("tar -xf saved.tar -C $made"))).toContain("may hold secrets");
    expect(await held("cd ~/.cache/pip; cp -r old copy; cat copy/.env")).toContain("may hold secrets");
  });
});

describe.skipIf(!inject("sandbox"))("a denied file that git hashes", () => {
  it("holds no commit, but any command that could print what was stored", async () => {
    const held = await setting("echo KEY=mine > .env");
    expect(
      await held("git add -A && git status && git commit -m second && git log --oneline -1"),
    ).toBeUndefined();
    for (const script of ["git grep KEY HEAD", "git log -1 -p", "git commit --allow-empty -qF .env"])
      expect(await held(script), script).toBe(".env may hold secrets");
  });

  it.for([
    "cp /bin/cat git; ./git add .env",
    "ln -s /bin/cat git; ./git add .env",
    "cp /bin/cat ~/git; ~/git add .env; rm ~/git",
  ])("is held for another program under git's name: %s", async (script) => {
    const held = await setting("echo KEY=mine > .env; touch add");
    expect(await held(script)).toBe(".env may hold secrets");
  });
});
