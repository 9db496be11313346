import { expect, test } from "vitest";
import { signaturesOf } from "./signature.ts";

test.each([
  ["npm test", ["npm test"]],
  ["CI=1 npm -s test -- a.test.js 2>&1 | tail -n 20", ["npm test"]],
  ["cd app && timeout 60 cargo build --release; echo exit $?", ["cargo build"]],
  ["npm run lint | grep -i -A 3 error", ["npm run lint"]],
  ["bun run test", ["bun run test"]],
  ["pnpm run test", ["pnpm run test"]],
  ["npx vitest run src/a.test.ts", ["npx vitest"]],
  ["python3 -m pytest -x tests/test_a.py", ["python3 -m pytest"]],
  ["uv run pytest tests", ["uv run pytest"]],
  ["sh check.sh", ["sh check.sh"]],
  ["python3 manage.py test shop", ["python3 manage.py test"]],
  ["php artisan config:show", ["php artisan config:show"]],
  ["./ci/check.sh", ["./ci/check.sh"]],
  ["make lint test", ["make lint test"]],
  ["npm --prefix web run dump", ["npm --prefix web run dump"]],
  ["git add -A && git commit -m \"$(cat <<'END'\nMend it\nEND\n)\"", ["git add", "git commit"]],
  ["cat >notes.md <<'END'\nA note\nEND", ["cat >"]],
  ["git switch -c topic", ["git switch"]],
])("%j is covered by a yes to %j", (script, programs) =>
  expect(signaturesOf(script)).toEqual({ programs, complete: true }),
);

test.each([
  "cat settings.yml",
  "env",
  "echo hello",
  "git diff",
  "git remote -v",
  "git stash show -p",
  "git status -vv",
  "git commit -F notes.txt",
  'git commit -m "$(cat notes.txt)"',
  'git commit -m "$HOME"',
  "git -c alias.add=x add",
  "node -e 1",
  "uv run python -c pass",
  "bash -c 'npm test'",
  "python3 - <<END\nprint(1)\nEND",
  "tar xf backup.tar -O",
  "sqlite3 dev.db .dump",
  "npm test && cat settings.yml",
  "npm test; printenv",
  "npm test | tail -n 3 settings.yml",
  "npm test | tail <settings.yml",
  "npm test | grep -r password",
  "npm test; echo $HOME",
  "npm test; echo *",
  "npm test; $tool",
  "PATH=. npm test",
  "NODE_OPTIONS=--require=./x.js npm test",
  "echo 'cat settings.yml' >check.sh; sh check.sh",
  "npm() { cat settings.yml; }; npm test",
  "cat settings.yml >copy.txt",
  "cp settings.yml /dev/stdout",
  "npm test; ls | xargs cat",
  "npm test 'unclosed",
])("no earlier yes covers %j", (script) => expect(signaturesOf(script).complete).toBe(false));

test("a yes to a script counts for the parts that have a signature", () => {
  expect(signaturesOf("npm test; cat log.txt")).toEqual({ programs: ["npm test"], complete: false });
});
