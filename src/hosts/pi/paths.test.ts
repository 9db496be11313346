import { expect, test } from "vitest";
import { namedPaths } from "./paths.ts";

test.each([
  ["read", { path: "@hr/pay.txt" }, ["/p/@hr/pay.txt", "/p/hr/pay.txt"]],
  ["read", { path: "Bob's pay" }, ["/p/Bob's pay", "/p/Bob\u2019s pay"]],
  ["ls", {}, []],
  ["bash", { command: `cat -n "a b" --file=../c` }, ["/p/cat", "/p/a b", "/c"]],
])("%s with %j names every path that it may mean, the written one first", (name, args, paths) => {
  expect(namedPaths({ name, args }, "/p")).toEqual(paths);
});
