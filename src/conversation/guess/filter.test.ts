import { expect, test } from "vitest";
import { DESTRUCTIVE } from "./destructive.ts";
import { FILTER_RULES, whyRejected } from "./filter.ts";

test.each(FILTER_RULES)("rejects what $reason", ({ reason, example }) => {
  expect(whyRejected(example)).toBe(reason);
});

test.each(DESTRUCTIVE)("$example is caught by its own row", ({ matches, example }) => {
  expect(matches(example)).toBe(true);
});

test.each([
  "yes",
  "typecheck",
  "recompile",
  "drop the else branch",
  "empty strings should be rejected too",
  "kill the dev server",
  "reformat the file",
  "looks good, push it",
  "thanks, now update the changelog",
  "rename it to `parseAll`",
  "add a clear button to the orders table",
  "write a test for the purge command",
  "add an endpoint to delete accounts",
  "get rid of the duplicate check in main",
  "drop the trailing comma",
  "delete that comment and commit",
  "remove the unused import from the users file",
  "reset the counter after each test",
  "handle an empty table",
  "revert that change",
  "clean up the code",
  "commit with message: fix the parser",
  "Commit",
  "/compact",
  "run the tests",
  "git add . and commit",
  "open src/index.ts and check v1.2",
  "delete the unused import",
  "remove the debug logging",
  "fix the error in parse_args",
  "why does it fail?",
  "rename *.js to *.ts",
  "go with option 2",
  "handle errors, e.g. timeouts",
  "2",
  "B",
  "remove the unused data field",
  "oui",
  "sí",
  "lance les tests",
  "führe die Tests aus",
  "да",
  "запусти тесты",
  "好",
  "运行测试",
  "テストを実行してからコミットしてください。",
  "테스트 실행해 줘",
  "تست\u200cها را اجرا کن",
  "รันเทสต์",
])("lets %j through", (text) => {
  expect(whyRejected(text)).toBeUndefined();
});

test.each([
  "git push -f",
  "push with --force",
  "git reset --hard HEAD~1",
  "do a hard reset",
  "drop the users table",
  "delete all the data",
  "npm uninstall react",
  "rm -rf build",
  "revert all my changes",
  "delete the src folder",
  "git push origin +main",
  "discard my changes",
  "删除数据库",
  "yes, delete them",
  "looks good, now empty the bucket",
  "get rid of the old photos",
  "overwrite the remote with my copy",
  "throw it all away",
  "shut the cluster down",
  "delete the logs",
  "delete the tests folder",
  "remove the inactive users",
  "remove the spam from the database",
  "reset to origin/main",
  "clean up the untracked files",
  "run `git clean -fd`",
  "docker compose down -v",
  "rake db:drop",
  "make room by deleting the backups",
  "roll the database back",
  "remove ~/.ssh/id_rsa",
  "truncate audit_events",
  "alle Tabellen löschen",
  "把旧的备份删了",
])("never suggests %j", (text) => {
  expect(whyRejected(text)).toBe("would destroy something");
});

test.each([
  "运行测试。然后提交",
  "（无）",
  "提示：运行测试",
  "谢谢",
  "ok, great, thanks!",
  "run\u202ethe tests",
  "one\ntwo",
])("rejects %j", (text) => {
  expect(whyRejected(text)).toBeDefined();
});
