import { expect, test } from "vitest";
import { tellsTime, waits } from "./waits.ts";

test.each([
  "sleep 2; cat out.txt",
  "make && /bin/sleep 1 && cat log",
  "timeout 9 bash -c 'sleep 3; ls'",
  "until test -s done.txt; do :; done",
  "while ! grep -q up log\ndo true; done",
  "timeout 5 tail -n 2 -f app.log",
  "npx wait-on dist/index.js",
  "gtimeout 5 stdbuf -oL tail -20f app.log",
  "python3 -u <<'END'\nimport time\ntime.sleep(2)\nEND",
  "read -t 2 x",
  'python3 -c "import time; time.sleep(2)"; cat out',
  "node - <<'END'\nsetTimeout(() => {}, 900)\nEND",
])("%j waits", (script) => expect(waits(script)).toBe(true));

test.each([
  "npm test",
  "sh slow-test.sh",
  "grep -rn sleep src",
  "tail -n 5 app.log",
  'git commit -m "Retry until it works; sleep 1 between tries"',
  "ls | while IFS= read -r name; do wc -l $name; done",
  "cat >t.py <<'END'\nimport time\ntime.sleep(1)\nEND\npython3 t.py",
])("%j does not wait", (script) => expect(waits(script)).toBe(false));

test.each([
  ["date", true],
  ['touch "report-$(date +%F).txt"', true],
  ["echo $EPOCHSECONDS", true],
  ["find . -mmin -5", true],
  ["git log --since=1.hour", true],
  ["node -p 'Date.now()'", true],
  ["sqlite3 dev.db \"delete from jobs where due < datetime('now')\"", true],
  ["npm test", false],
  ["grep -n Date src/a.ts", false],
  ["git log -3", false],
])("whether %j tells the time: %s", (script, expected) => expect(tellsTime(script)).toBe(expected));
