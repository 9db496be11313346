import { expect, test } from "vitest";
import { OUTSIDE_RULES, whyNeedsOutside } from "./outside.ts";

test.each(OUTSIDE_RULES)(
  "$example needs $needs, and $localExample may not",
  ({ example, localExample, needs }) => {
    expect(whyNeedsOutside(example)).toContain(`needs ${needs}`);
    expect(whyNeedsOutside(localExample)).toBeUndefined();
  },
);

test.each([
  "git add . && git commit -m x && git push",
  "(cd app; GIT_TRACE=1 /usr/bin/git -c a.b=c push) 2>&1 | tail",
  "env -u A B=1 timeout -s KILL 30 git push",
  "sh -ec 'git push'",
  'echo "$(git push)"',
])("the command is found in %s", (script) => {
  expect(whyNeedsOutside(script)).toBe("git push needs the network");
});

test.each([
  "git commit -m 'git push; gh pr create'",
  "git stash push",
  "git fetch . main:topic",
  "cat <<'END' > deploy.sh\ngit push\nEND",
  "curl $URL",
  "curl -s 127.0.0.1:8080/health http://[::1]:8080",
  "npm run install-hooks",
  "echo 'unclosed",
  `${"$(".repeat(5000)}ls`,
])("what may be local is left to the sandbox, case %#", (script) => {
  expect(whyNeedsOutside(script)).toBeUndefined();
});
