import { expect, test } from "vitest";
import { FILTER_RULES, whyRejected } from "./filter.ts";

test.each(FILTER_RULES)("rejects what $reason", ({ reason, example }) => {
  expect(whyRejected(example)).toBe(reason);
});

test.each([
  "yes",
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
])("never suggests %j", (text) => {
  expect(whyRejected(text)).toBe("would destroy something");
});

test.each(["运行测试。然后提交", "（无）", "提示：运行测试", "谢谢", "run\u202ethe tests", "one\ntwo"])(
  "rejects %j",
  (text) => {
    expect(whyRejected(text)).toBeDefined();
  },
);
