import { expect, inject, it } from "vitest";
import { workshop } from "../../test/support/sandbox.ts";
import { firstMisdated } from "./stand-ins.ts";

it.skipIf(!inject("sandbox")).for(["echo 1 > runs/a/new", "touch runs/a", "touch -d @3000 runs/a"])(
  "a listing by time that followed `%s` holds only once that has been done",
  async (script) => {
    const { run, live, root } = await workshop(
      "mkdir -p runs/{a,b}; touch -d @1000 runs/a; touch -d @2000 runs/b",
    );
    const startedAtMs = Date.now();
    const earlier = [{ ...(await run(script)), applied: false }];
    const { observations } = await run("ls -t runs");
    expect(firstMisdated(observations, earlier, startedAtMs)).toBe(`${root}/runs/a`);
    live(script);
    expect(firstMisdated(observations, earlier, startedAtMs)).toBeUndefined();
  },
);
