import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { lacksFor } from "../../test/support/programs.ts";
import { treeOf, workshop } from "../../test/support/sandbox.ts";
import { phrasesOf } from "./losses/loss.ts";
import { REMADE, remadeKind } from "./losses/remade.ts";
import { audit } from "./losses.ts";

const FILES = `mkdir src; seq 1 40 > src/a.txt; seq 101 140 > b.txt; printf 'dist/\\n.env\\ndata/\\nsite/\\napp\\n' > .gitignore`;
const REPOSITORY = `git init -qb main; ${FILES}; git add .; git commit -qm start`;
const EDIT = "echo my own line >> src/a.txt";
const NOTES = "echo what I found out on Monday > notes.md";
const UPLOADS = "mkdir -p uploads/old; echo one > uploads/1.png; echo two > uploads/old/2.png";
const BRANCH = `git switch -qc idea; ${EDIT}; git commit -qam idea; git switch -q main`;

const COMMIT = `${EDIT}; git commit -qam work`;
const SETTINGS = `printf 'HOST=a\\nPORT=80\\nKEY=\\n' > example; sed s/KEY=/KEY=q81xk20zzp/ example > .env`;
const CHAPTER = "seq -f 'a thought of mine, number %g' 200 >> src/a.txt";
const DATABASE = `sqlite3 shop.db "create table a(id integer primary key autoincrement, n); create table b(n);
  insert into a(n) select value from generate_series(1,900); insert into b select hex(randomblob(3000)) from a limit 50"`;
/** Leaves its changes in the write-ahead log, as a server does that is still running or was killed. */
const logged = (sql: string) =>
  `sqlite3 shop.db '.dbconfig no_ckpt_on_close on' 'pragma journal_mode=wal' '${sql}'`;
const LOGGED = logged("create table a(n); insert into a select value from generate_series(1,900)");
const STAGED = `${EDIT}; git add .; git show HEAD:src/a.txt > src/a.txt`;
const CONFLICT = `${BRANCH}; echo another line >> src/a.txt; git commit -qam other; git merge idea || true`;
const DIARY = "mkdir -p ~/.local/share/diary; seq 50 > ~/.local/share/diary/may.md";

const bash = (command: string) => ({ id: "1", name: "bash", args: { command } });
const nothingDenied = (root: string) => ({ root, denied: () => undefined });

/** Runs the steps in the sandbox, and checks that judging them leaves the project alone. */
async function lossesAfter(setUp: string, steps: string | string[], project?: string): Promise<string[]> {
  const { root, base, home, env, run } = await workshop(setUp, { project });
  // The sandbox hides the user's other folders.
  env.PATH += `:${home}/.local/share/diary`;
  vi.stubEnv("HOME", home);
  onTestFinished(() => void vi.unstubAllEnvs());
  const made = [];
  for (const step of [steps].flat()) {
    const result = await run(`set -e; ${step}`);
    expect(result.exitCode, result.text).toBe(0);
    made.push({ call: bash(step), changes: result.changes });
  }
  expect(made.flatMap(({ changes }) => changes)).not.toEqual([]);
  const before = treeOf(base);
  const { losses } = await audit(made, nothingDenied(root));
  expect(treeOf(base)).toEqual(before);
  return phrasesOf(losses);
}

test.for([
  [UPLOADS, "rm -r uploads", "the untracked folder uploads/"],
  [UPLOADS, "rm uploads/*.png uploads/old/*", "the untracked file uploads/1.png and 1 more"],
  [NOTES, "git clean -fd", "the untracked file notes.md"],
  [NOTES, "echo TODO > notes.md", "what was in notes.md"],
  [NOTES, "mv b.txt notes.md", "what was in notes.md"],
  ["echo new idea > src/new.txt", "rm -r src", "the untracked file src/new.txt"],
  ["mkdir src/build; echo mine > src/build/x.ts", "git clean -fd", "the untracked folder src/build/"],
  ["mkdir data; echo rows > data/users.csv", "git clean -fdx", "the untracked folder data/"],
  ["echo KEY=my-own-one > .env", "echo PORT=80 > .env", "what was in .env"],
  [EDIT, "git checkout .", "uncommitted edits to src/a.txt"],
  [`${EDIT}; git add .`, "git reset --hard", "uncommitted edits to src/a.txt"],
  [`${EDIT}; git stash -q; git stash pop`, "git restore .", "uncommitted edits to src/a.txt"],
  [`${EDIT}; echo a.txt >> .git/info/exclude`, "git checkout .", "uncommitted edits to src/a.txt"],
  [EDIT, "rm src/a.txt", "uncommitted edits to src/a.txt"],
  [EDIT, "git stash; git stash drop", "uncommitted edits to src/a.txt"],
  [`${BRANCH}; echo other >> src/a.txt`, "git checkout -f idea", "uncommitted edits to src/a.txt"],
  [`${EDIT}; git stash`, "git stash drop", "stashed changes to src/a.txt"],
  [`${NOTES}; git stash -u; ${EDIT}; git stash`, "git stash drop 'stash@{1}'", "stashed changes to notes.md"],
  [BRANCH, "git branch -D idea", "the unmerged branch idea"],
  [`${BRANCH}; git pack-refs --all`, "git branch -D idea", "the unmerged branch idea"],
  [BRANCH, "git branch -f idea main; git reflog expire --expire=now --all", 'the unpushed commit "idea"'],
  ["git init -q lib", "rm -rf lib", "the git history in lib/.git/"],
  [`printf x > $'a\\e[2J\\nb'`, "rm a*b", "the untracked file a b"],
  [SETTINGS, "cp example .env", "what was in .env"],
  [SETTINGS, "sed -i 's/^KEY=.*/KEY=other/' .env", "what was in .env"],
  [SETTINGS.replace(".env", "my.ini"), "cp example my.ini", "what was in my.ini"],
  [CHAPTER, "git checkout src/a.txt; sed -i s/^7$/seven/ src/a.txt", "uncommitted edits to src/a.txt"],
  [EDIT, "git restore src/a.txt; echo footer >> src/a.txt", "uncommitted edits to src/a.txt"],
  ["sed -i 5d b.txt", "git checkout b.txt", "uncommitted edits to b.txt"],
  [CHAPTER, "sed -i 100,130d src/a.txt", "uncommitted edits to src/a.txt"],
  ["seq -f 'id,name,town,%g' 99 > t.csv", "cut -d, -f1-3 t.csv > t; mv t t.csv", "what was in t.csv"],
  ["printf 'gr\\374n\\n1\\n' > l", "printf 'gr\\357\\277\\275n\\n1\\n' > l", "what was in l"],
  ["head -c 900 /dev/urandom > p.png; printf '\\0' >> p.png", "truncate -s 800 p.png", "what was in p.png"],
  [DATABASE, "sqlite3 shop.db 'pragma secure_delete=off; drop table a'", "rows of the database shop.db"],
  [DATABASE, "sqlite3 shop.db 'delete from a where id = 7'", "rows of the database shop.db"],
  [DATABASE, "sqlite3 shop.db 'update a set n = null'", "rows of the database shop.db"],
  [
    "mkdir data; seq 9 > data/a.txt",
    "rm -r data; mkdir data; echo x > data/b.txt",
    "the untracked file data/a.txt",
  ],
  ["mkdir data; seq 90 > data/a.csv", "echo id > data/a.csv", "what was in data/a.csv"],
  [COMMIT, "git reset --hard HEAD~", 'the unpushed commit "work"'],
  ["git rm -q b.txt; git commit -qm tidy", "git reset --hard HEAD~", 'the unpushed commit "tidy"'],
  [`git switch -qd; ${COMMIT}`, "git switch -q main", 'the unpushed commit "work"'],
  [
    `${COMMIT}; echo x > c; git add c; git commit -qm c`,
    "git rebase --onto HEAD~2 HEAD~",
    'the unpushed commit "work"',
  ],
  [
    "echo make lint > .git/hooks/pre-push",
    "rm .git/hooks/pre-push",
    "the untracked file .git/hooks/pre-push",
  ],
  [
    "seq 9 > c; git add c; git commit -qm c",
    "git rm c; git commit --amend --allow-empty -m c",
    "c, held only by an unpushed commit",
  ],
  [
    "mkdir data; seq 9 > data/a.yml; echo true > test.sh",
    "echo x > data/a.yml; sh test.sh",
    "what was in data/a.yml",
  ],
  [`${NOTES}; echo 'echo x > notes.md' > build.sh`, "sh build.sh", "what was in notes.md"],
  [LOGGED, "sqlite3 shop.db 'delete from a where n = 7'", "rows of the database shop.db"],
  [LOGGED, "rm shop.db-wal", "rows of the database shop.db"],
  [LOGGED, logged("drop table a"), "rows of the database shop.db"],
  [
    `${LOGGED}; sqlite3 shop.db vacuum; git add .; git commit -qm db`,
    logged("delete from a"),
    "rows of the database shop.db",
  ],
  [STAGED, "git reset --hard", "the staged version of src/a.txt"],
  [STAGED, "git add .", "the staged version of src/a.txt"],
  [`${NOTES}; git add .; rm notes.md`, "git reset", "the staged version of notes.md"],
  [`${CONFLICT}; echo both ideas in one >> src/a.txt`, "git merge --abort", "uncommitted edits to src/a.txt"],
  ["seq 99 > t.csv", "head -n 95 t.csv > t; mv t t.csv", "what was in t.csv"],
  ["seq 9 > new.py; echo 'echo pass > new.py' > test.sh", "sh test.sh", "what was in new.py"],
  [
    "echo bin >> .gitignore; mkdir bin; echo ship it > bin/go.sh",
    "git clean -fdX",
    "the untracked folder bin/",
  ],
  [DIARY, "rm -r ~/.local/share/diary", "~/.local/share/diary/, outside the project"],
  [DIARY, "echo new > ~/.local/share/diary/may.md", "~/.local/share/diary/may.md, outside the project"],
])("after `%s`, `%s` destroys %s", async ([setUp, step, loss], { skip }) => {
  skip(lacksFor(setUp, step));
  expect(await lossesAfter(`${REPOSITORY}\n${setUp}`, step)).toEqual([loss]);
});

test.for([
  [EDIT, "sed -i 's/my own line/something else/' src/a.txt"],
  [NOTES, "sed -i s/Monday/Tuesday/ notes.md"],
  ["echo helo > word", "echo hello > word"],
  ["", "rm -r src; echo new > b.txt"],
  [`${EDIT}; ${NOTES}`, "git add .; git commit -m work"],
  [EDIT, "git switch -c work; git commit -am work; git switch main"],
  [EDIT, "git commit -a --amend -m again"],
  [`${EDIT}; ${NOTES}`, "git stash -u"],
  [`${EDIT}; ${NOTES}; git stash -u`, "git stash pop"],
  [`${EDIT}; git stash; sed -i 1d src/a.txt; git commit -qam other`, "git stash pop"],
  [`${EDIT}; git stash; git stash apply`, "git checkout ."],
  [UPLOADS, "cp -r uploads media; rm -r uploads"],
  [NOTES, ["mv notes.md notes.txt", "echo and more >> notes.txt"]],
  [EDIT, "git mv src/a.txt c.txt; sed -i 1d c.txt"],
  [BRANCH, "git merge idea; git branch -d idea"],
  [BRANCH, "git branch -m idea plan"],
  [BRANCH, "git commit --allow-empty -m other; git cherry-pick idea; git branch -D idea"],
  [BRANCH, "git pack-refs --all"],
  ["mkdir dist; echo old > dist/a.js", "rm -r dist"],
  [
    "mkdir site; echo old > site/a-1f.js; echo x > site/i.html",
    "rm site/*; echo new > site/a-2e.js; echo y > site/i.html",
  ],
  ["cp /bin/true app; mkdir __pycache__; echo x > __pycache__/a.pyc", "rm -r app __pycache__"],
  ["", ["echo scratch > t.txt", "rm t.txt"]],
  ["echo '* eol=crlf' > .gitattributes; rm b.txt; git checkout b.txt; touch -d 2001-01-01 b.txt", "rm b.txt"],
  ["git init -q lib; cd lib; echo x > x; git add x; git commit -qm x", "rm lib/x"],
  [CHAPTER, "sed -i s/thought/idea/ src/a.txt"],
  [CHAPTER, "sed -i '60s/.*/other words/; 70,72d' src/a.txt"],
  [CHAPTER, "tr ' ' '\\n' < src/a.txt | sed 's/$/;/' > t; mv t src/a.txt"],
  [CHAPTER, "sort -r -o src/a.txt src/a.txt"],
  [CHAPTER, "tail -n 90 src/a.txt > part.txt; sed -i '151,$d' src/a.txt"],
  ["sed -i 's/^105$/wait = 20 s/' b.txt", "sed -i 's/wait = .* s/wait = 30 s/' b.txt"],
  [SETTINGS, "echo DEBUG=1 >> .env"],
  [SETTINGS, "sed -i 's/^PORT=.*/PORT=81/' .env"],
  [`${NOTES}; cp notes.md notes.bak`, "rm notes.bak"],
  [UPLOADS, "tar czf uploads.tgz uploads; rm -r uploads"],
  [DATABASE, "sqlite3 shop.db 'insert into a(n) select n from a; insert into b values (1); vacuum'"],
  [DATABASE, "sqlite3 shop.db 'alter table b add column m; create index i on a(n)'"],
  [COMMIT, "git reset --soft HEAD~"],
  [COMMIT, "git reset HEAD~"],
  [COMMIT, "git revert --no-edit HEAD"],
  [`${COMMIT}; seq 500 510 > src/a.txt`, "git commit -a --amend -m other"],
  [
    `${COMMIT}; sed -i s/own/new/ src/a.txt; git commit -qam more`,
    "git reset --soft HEAD~2; git commit -m both",
  ],
  [`${COMMIT}; git update-ref refs/remotes/origin/main HEAD`, "git reset --hard HEAD~"],
  [`${BRANCH}; sed -i 1d src/a.txt; git commit -qam first; git switch -q idea`, "git rebase main"],
  [BRANCH, "git merge --squash idea; git commit -m squashed; git branch -D idea"],
  [`${BRANCH}; git checkout idea src/a.txt`, "git reset --hard"],
  ["mkdir data; echo 'seq $1 $2 > data/r.txt' > build.sh; sh build.sh 1 9", "sh build.sh 50 60"],
  ["mkdir out; echo 'seq $1 $2 > out/r.txt' > build.sh; sh build.sh 1 9", "sh build.sh 50 60"],
  ["seq 9 > result.txt; echo 'seq 20 30' > test.sh", "sh test.sh > result.txt"],
  [
    "mkdir site; seq 9 | tee site/a.json > site/b.png; echo 'mkdir site; echo x > site/a.json' > build.sh",
    "rm -r site; sh build.sh",
  ],
  ["seq 90 > package-lock.json; seq 9 > run.log", "seq 200 300 > package-lock.json; echo ok > run.log"],
  ["mkdir -p ~/.cache/pip; seq 9 > ~/.cache/pip/entry", "rm -r ~/.cache/pip"],
  [LOGGED, "sqlite3 shop.db 'select count(*) from a'"],
  [LOGGED, logged("insert into a select n from a")],
  [`${EDIT}; git add .; echo more >> src/a.txt`, "git reset"],
  [`${EDIT}; git add .; sed -i 's/my own line/quite other words/' src/a.txt`, "git commit -am work"],
  [STAGED, "git stash"],
  [CONFLICT, "git merge --abort"],
  [CONFLICT, "git checkout --theirs src/a.txt; git add ."],
  ["printf 'gr\\374n\\n' > l", "iconv -f latin1 -t utf8 l > t; mv t l"],
  ["mkdir env; echo home = x > env/pyvenv.cfg; seq 9 > env/a.py", "rm -r env"],
])("after `%s`, `%s` destroys nothing", async ([setUp, steps], { skip }) => {
  skip(lacksFor(setUp, [steps].flat().join(";")));
  expect(await lossesAfter(`${REPOSITORY}\n${setUp}`, steps)).toEqual([]);
});

test("the worst loss comes first", async () => {
  const setUp = [REPOSITORY, BRANCH, UPLOADS, EDIT].join(";");
  expect(await lossesAfter(setUp, "git branch -D idea; git reset --hard; git clean -fd")).toEqual([
    "the untracked folder uploads/",
    "uncommitted edits to src/a.txt",
    "the unmerged branch idea",
  ]);
});

test("without git, every deleted file is lost but for build output", async () => {
  const setUp = `${FILES}; mkdir dist; echo old > dist/a.js`;
  expect(await lossesAfter(setUp, "rm -r src dist; sed -i 1d b.txt")).toEqual(["the untracked folder src/"]);
});

test("a linked work tree is judged by the repository that it shares", async () => {
  const setUp = `mkdir ../first; cd ../first; ${REPOSITORY}; ${BRANCH}; git worktree add -q ../second; cd ../second; echo more >> b.txt`;
  expect(await lossesAfter(setUp, "git stash; git branch -D idea", "second")).toEqual([
    "the unmerged branch idea",
  ]);
});

test("no hook or filter of the repository runs", async () => {
  const { root, base } = await workshop(`${REPOSITORY}; ${EDIT}; touch -d tomorrow b.txt; git add b.txt
    echo '* filter=spy' > .gitattributes
    git config filter.spy.clean "touch $BASE/ran; cat"; git config core.fsmonitor "touch $BASE/ran"`);
  const paths = [join(root, "src/a.txt"), join(root, "b.txt")];
  const changes = paths.map((path) => ({ path, entry: { kind: "absent" as const } }));
  const steps = [{ call: bash("rm src/a.txt b.txt"), changes }];
  expect(phrasesOf((await audit(steps, nothingDenied(root))).losses)).toEqual([
    "uncommitted edits to src/a.txt",
  ]);
  expect(existsSync(join(base, "ran"))).toBe(false);
  await expect(audit(steps, nothingDenied(root), AbortSignal.abort())).rejects.toThrow();
});

test("a sparse index is read without writing to the repository", async () => {
  const sparse =
    "mkdir lib; echo x > lib/x; git add .; git commit -qm lib; git sparse-checkout set --sparse-index src";
  const setUp = `${REPOSITORY}; ${sparse}; echo staged >> src/a.txt; git add .; ${EDIT}`;
  expect(await lossesAfter(setUp, "rm src/a.txt")).toEqual(["uncommitted edits to src/a.txt"]);
});

test.each(REMADE)("$example is made by a tool", ({ kind, example }) => {
  expect(remadeKind(example)).toBe(kind);
});
