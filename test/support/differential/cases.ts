import * as fc from "fast-check";

/** Few, so that the turn and the outside edits keep meeting. Any of them can become a file, a folder or a link. */
const FILES = [
  "a.txt",
  "b é.txt",
  "src/c.txt",
  "src/d e.txt",
  "src/deep/f.txt",
  "run.sh",
  "link",
  "lib/c.txt",
];
const FOLDERS = ["src", "src/deep", "lib", "new"];
const RARE = ["new/g.txt", "data.bin", ".gitignore"];

/** Read as latin1, so that each character is one byte. */
const CONTENTS = [
  "alpha\nbeta\n",
  "alpha\r\ngamma\r\n",
  "\xef\xbb\xbfbeta caf\xc3\xa9\n",
  "caf\xe9 alpha",
  "\x00\x01alpha\xff\n",
  "",
  "#!/bin/sh\ncat a.txt >> src/c.txt\n",
  "deep\nb*\n",
];

export const oneOf = <const T>(values: readonly T[]) => fc.constantFrom(...values);
export const weighted = <T>(...rows: [weight: number, arbitrary: fc.Arbitrary<T>][]) =>
  fc.oneof(...rows.map(([weight, arbitrary]) => ({ weight, arbitrary })));
export const chance = (percent: number) =>
  weighted([100 - percent, fc.constant(false)], [percent, fc.constant(true)]);
export const sometimes = <T>(percent: number, arbitrary: fc.Arbitrary<T>) =>
  weighted<T | undefined>([100 - percent, fc.constant(undefined)], [percent, arbitrary]);

const file = weighted(
  [4, oneOf(FILES.slice(0, 3))],
  [5, oneOf(FILES)],
  [1, oneOf(RARE)],
  [1, oneOf(FOLDERS)],
);
const folder = weighted([3, fc.constant(".")], [5, oneOf(FOLDERS)], [1, oneOf(FILES)]);
const name = weighted([2, file], [1, oneOf(FOLDERS)]);
const content = oneOf(CONTENTS);
const word = oneOf(["alpha", "beta", "caf"]);
/** None climbs, so no link can lead out of the project wherever it is moved. `$ROOT` is the project. */
const target = oneOf([
  "a.txt",
  "b é.txt",
  "c.txt",
  "src",
  "src/deep",
  "$ROOT/src/c.txt",
  "$ROOT/src",
  "nowhere",
]);
/** Each leaves a folder searchable and a file readable by its owner. */
const mode = oneOf([0o755, 0o700, 0o555]);

/** A command with a generated word in each gap. The words come from the lists above. */
const sh = (parts: TemplateStringsArray, ...words: fc.Arbitrary<string>[]) =>
  fc.tuple(...words).map((values) => String.raw(parts, ...values.map((value) => `"${value}"`)));

const reading = fc.oneof(
  sh`cat ${file}`,
  sh`wc -c ${file} ${file}`,
  sh`ls -AF ${folder}`,
  sh`grep -rl --exclude-dir=.git ${word} ${folder} | sort`,
  sh`find ${folder} -name .git -prune -o -type f -print | sort`,
  sh`test -x ${name} && echo yes`,
  sh`readlink ${name}`,
  sh`stat -c '%a %F' ${name}`,
);
/** The model puts a digest of all that it has been told in place of `SEEN`. */
const writing = fc.oneof(
  sh`echo SEEN > ${file}`,
  sh`echo SEEN >> ${file}`,
  // In a read-only folder, the error would name a random temporary file.
  sh`sed -i s/alpha/SEEN/ ${file} 2>/dev/null`,
  sh`touch ${file}`,
  sh`cp ${file} ${name}`,
  sh`mkdir -p ${oneOf(FOLDERS)}`,
  sh`rm ${file}`,
  sh`rm -rf ${name}`,
  sh`rmdir ${oneOf(FOLDERS)}`,
  sh`mv ${name} ${name}`,
  sh`mv ${file} ${file}`,
  sh`chmod ${oneOf(["+x", "a-x,a+X", "go-rwx", "a-w"])} ${name}`,
  sh`ln -sfn ${target} ${name}`,
  sh`ln ${file} ${file}`,
  sh`./run.sh`,
);
/** Times, links and the temporary folder `$T`. Nothing is written within a clock tick of a build. */
const subtle = fc.oneof(
  sh`make; sh pause.sh`,
  sh`echo SEEN >> a.txt; make; sh pause.sh`,
  sh`make -q; echo $?`,
  sh`touch -d @1500000000.25 ${file}`,
  sh`cp -p ${file} ${file}`,
  sh`cp -l ${file} ${file}`,
  sh`cat ${file} >> "$T/log"; cat "$T/log"`,
  sh`cp ${file} "$T/copy"; mv "$T/copy" ${file}`,
  sh`mv ${file} "$T"`,
);
/** `side` adds one file and clashes in another. Those that undo a merge trust the index without a refresh. */
const MERGE = "git merge --allow-unrelated-histories side";
const afterMerge = oneOf([
  "git merge --abort",
  "git reset --merge",
  "git diff-files --name-only side.txt",
  "git diff -R --cached side.txt | git apply --index",
]);
const gitCommand = fc.oneof(
  sh`git status --short`,
  sh`git diff`,
  sh`git add -A && git commit -m SEEN`,
  sh`git checkout -- ${name}`,
  sh`git mv ${file} ${file}`,
);

const inRuns = oneOf(["runs/a/log", "runs/a/new"]);
const busyFile = oneOf(["a.txt", "src/c.txt"]);
const everydayCommand = fc.oneof(
  sh`cat ${busyFile}`,
  sh`cat a.txt src/c.txt`,
  sh`echo ${word} >> ${busyFile}`,
  sh`sort ${busyFile} > data.bin`,
);

const tracked = oneOf(FILES.slice(0, 3));
const changeToTracked = fc.oneof(
  sh`echo ${word} >> ${tracked}`,
  sh`sed -i s/alpha/beta/ ${tracked} 2>/dev/null`,
  sh`chmod +x ${tracked}`,
  sh`rm -rf ${name}`,
  sh`git mv ${tracked} ${oneOf(["moved.txt", "src/moved.txt"])}`,
);

/** The commands that one kind of case is about. */
const THEMES = {
  /** A clone serves little else. */
  commits: weighted(
    [3, changeToTracked],
    [3, changeToTracked.map((change) => `${change} && git add -A && git commit --allow-empty -m SEEN`)],
    [1, sh`git checkout -- ${tracked}`],
  ),
  /** While one of these waits, a watcher copies a.txt to built.txt. */
  waits: fc.oneof(
    sh`echo SEEN >> a.txt`,
    oneOf([
      "sleep 0.01; cat built.txt",
      "sleep 0.01 && cp built.txt data.bin",
      "sh -c 'sleep 0.01'; cat built.txt",
      "until test -e built.txt; do sh pause.sh; done; cat built.txt",
    ]),
  ),
  /** runs/a is older than runs/b. Only runs/a gets a new time, since two in one clock tick would have no order. */
  "folder times": fc.oneof(
    oneOf([
      "echo SEEN > runs/a/log",
      "echo SEEN > runs/a/new",
      "rm runs/a/log",
      "sed -i s/1/2/ runs/a/log 2>&-",
    ]),
    oneOf(["touch runs/a", "touch -d @1550000000 runs/a", "touch -d @1400000000 runs/b", "chmod 700 runs/a"]),
    oneOf(["ls -t runs", "ls -td runs/* | tail -n +2 | xargs rm -r"]),
    oneOf(["find runs src -type d -newer pause.sh | sort", "test runs/a -nt runs/b && echo newer"]),
  ),
  neighbours: fc.oneof(
    sh`cp -r ../spare/draft ${oneOf(FOLDERS)}`,
    sh`cp ../spare/draft/one.txt ${file}`,
    sh`mv ../spare/draft ${oneOf(FOLDERS)}`,
    sh`echo SEEN >> ${oneOf(["../spare/draft/one.txt", "new/one.txt", "lib/one.txt"])}`,
    sh`cp ${file} ../spare/draft`,
    oneOf(["rm -r ../spare/draft", "cat ../spare/draft/one.txt", "ls -F ../spare/draft", "cat new/one.txt"]),
  ),
};
export type Theme = keyof typeof THEMES;

export interface PlannedCall {
  name: string;
  args: Record<string, string>;
}

const call = (tool: string, args: Record<string, fc.Arbitrary<string>>): fc.Arbitrary<PlannedCall> =>
  fc.record({ name: fc.constant(tool), args: fc.record(args, { noNullPrototype: true }) });

interface Setting {
  git: boolean;
  sandbox: boolean;
  /** Whether the model also calls the tools that only the user's lists let through. */
  listed?: boolean;
  /** Whether most commands are ones that always run ahead, and that meet on two files. */
  everyday?: boolean;
  theme?: Theme | undefined;
}

function anyCall({ git, sandbox, listed, everyday, theme }: Setting) {
  const readOnly = weighted([5, reading], [git ? 2 : 0, oneOf(["git status --short", "git diff"])]);
  const any = weighted([2, reading], [6, writing], [sandbox ? 4 : 0, subtle], [git ? 3 : 0, gitCommand]);
  const script = fc.array(any, { minLength: 1, maxLength: 3 }).map((commands) => commands.join("; "));
  const path = weighted([5, file], [1, file.map((each) => `$ROOT/${each}`)]);
  const written = content.map((text) => `${text}SEEN`);
  return weighted(
    [5, call("read", { path })],
    [4, call("write", { path, content: written })],
    [4, call("edit", { path, word })],
    [1, call("stat", { path: name })],
    [2, call("ls", { path: folder })],
    [1, call("glob", { path: folder, suffix: oneOf([".txt", ""]) })],
    [2, call("grep", { path: folder, word })],
    [3, call("read_file", { path })],
    [3, call("write_file", { path, content: weighted([3, written], [1, content]) })],
    [3, call("edit_file", { path, word })],
    [1, call("save_file", { path, content: written })],
    [1, call("delete_file", { path })],
    [1, call("list_directory", { path: folder })],
    [1, call("grep_search", { path: folder, pattern: word })],
    [listed ? 14 : 0, call("note", { word })],
    [listed ? 7 : 0, call("peek", { path })],
    [everyday ? 120 : 0, call("bash", { command: everydayCommand })],
    [theme ? 300 : 0, call("bash", { command: THEMES[theme ?? "waits"] })],
    [theme === "folder times" ? 60 : 0, call("write", { path: inRuns, content: written })],
    [1, call("run_shell_command", { command: readOnly })],
    [sandbox ? 30 : 2, call("bash", { command: sandbox ? script : weighted([3, readOnly], [1, script]) })],
  );
}

/** One answer of the model: `calls`, or `afterError` if there is one and a call of its last answer failed. */
export interface Round {
  calls: PlannedCall[];
  afterError?: PlannedCall[] | undefined;
}

const kind = <const Kind extends string>(value: Kind) => fc.constant(value);

export const edit = fc.oneof(
  fc.record({ kind: kind("write"), path: file, content }),
  fc.record({ kind: kind("save by rename"), path: file, content }),
  fc.record({ kind: kind("keep size and mtime"), path: file }),
  fc.record({ kind: kind("chmod"), path: name, mode }),
  fc.record({ kind: kind("mkdir"), path: oneOf(FOLDERS) }),
  fc.record({ kind: kind("delete"), path: name }),
  fc.record({ kind: kind("rename"), path: name, to: name }),
  fc.record({ kind: kind("link"), path: oneOf(["link", "lib", "a.txt", "src/c.txt"]), target }),
  fc.record({ kind: kind("make") }),
  fc.record({ kind: kind("git"), args: oneOf(["status", "add -A", "commit -qam outside"]) }),
);
export type Edit = typeof edit extends fc.Arbitrary<infer Value> ? Value : never;

/** The host's code passes a numbered point several times in each step. A delay lands inside a command. */
const moment = (last: number) =>
  fc.record({ point: fc.noBias(fc.nat(last)), delayMs: sometimes(35, fc.noBias(fc.nat(25))) });
export type Moment = { point: number; delayMs: number | undefined };

/** An edit that is taken back, as by an editor's undo or its temporary files. */
const undone = fc.oneof(
  fc.tuple(name, oneOf(["away", "src/away"])).map(([path, to]): Edit[] => [
    { kind: "rename", path, to },
    { kind: "rename", path: to, to: path },
  ]),
  file.map((path): Edit[] => [
    { kind: "keep size and mtime", path },
    { kind: "keep size and mtime", path },
  ]),
);

const THEMED_EDITS: Record<Theme, fc.Arbitrary<Edit>> = {
  commits: fc.record({ kind: kind("write"), path: tracked, content }),
  waits: fc.record({ kind: kind("write"), path: oneOf(["a.txt"]), content }),
  "folder times": fc.record({ kind: oneOf(["write", "save by rename"]), path: inRuns, content }),
  neighbours: fc.record({
    kind: oneOf(["write", "delete"]),
    path: oneOf(["../spare/draft/one.txt"]),
    content,
  }),
};

function outsideEdits(theme: Theme | undefined) {
  const one = theme ? fc.oneof(edit, THEMED_EDITS[theme]) : edit;
  const single = fc.record({ edit: one, at: moment(18) }).map((timed) => [timed]);
  const pair = fc
    .tuple(undone, moment(10), fc.nat(4))
    .map(([edits, at, gap]) =>
      edits.map((edit, index) => ({ edit, at: { ...at, point: at.point + index * gap } })),
    );
  return fc
    .array(weighted([3, single], [1, pair]), { minLength: 1, maxLength: 3 })
    .map((groups) => groups.flat());
}

const entry = fc.record({ content, executable: chance(20) });
const project = fc.record({
  files: fc.record(
    Object.fromEntries(
      ["a.txt", "b é.txt", "src/c.txt", "src/d e.txt", "src/deep/f.txt", "data.bin", ".gitignore"].map(
        (path) => [path, sometimes(RARE.includes(path) ? 30 : 85, entry)],
      ),
    ),
  ),
  script: chance(70),
  /** Whether `src/c.txt` has a second name. */
  hardLink: chance(8),
  /** Whether the files have an extended attribute. */
  tagged: chance(2),
  links: fc.record({ link: sometimes(80, target), lib: sometimes(70, oneOf(["src", "$ROOT/src"])) }),
});
export type Project = typeof project extends fc.Arbitrary<infer Value> ? Value : never;

export function casesIn(setting: Setting) {
  const calls = fc.array(anyCall(setting), { minLength: 1, maxLength: 3 });
  const rounds = fc.array<Round>(fc.record({ calls, afterError: sometimes(25, calls) }), {
    minLength: 1,
    maxLength: setting.sandbox ? 2 : 3,
  });
  const bash = (command: string): Round => ({ calls: [{ name: "bash", args: { command } }] });
  const merging = fc
    .tuple(sometimes(50, calls), afterMerge)
    .map(([calls, last]) => [bash(MERGE), ...(calls ? [{ calls }] : []), bash(last)]);
  return fc.record({
    git: fc.constant(setting.git),
    sandbox: fc.constant(setting.sandbox),
    theme: fc.constant(setting.theme),
    project,
    /** Files at rest are checked by their stamps, and young ones by their content. */
    atRest: fc.boolean(),
    approvalMode: weighted([10, kind("yolo")], [1, oneOf(["auto-edit", "default"] as const)]),
    rounds: weighted([2, rounds], [setting.git && setting.sandbox && !setting.theme ? 1 : 0, merging]),
    callIds: chance(80),
    way: weighted([2, kind("replay")], [1, kind("inject")], [1, kind("acceptSpeculation")]),
    siblings: oneOf(["in turn", "together", "reversed"] as const),
    edits: sometimes(70, outsideEdits(setting.theme)),
    /** Made during a replay, before the host's model call of this number. */
    lateEdit: sometimes(15, fc.record({ edit, round: fc.nat(2) })),
    /** The user looks at the other suggestion and comes back, or starts to type. */
    halt: sometimes(15, fc.record({ by: oneOf(["cycling", "typing"] as const), at: moment(12) })),
    ending: weighted([4, kind("accept")], [1, kind("abort")]),
    /** Undefined is when the speculation has stopped. */
    endsAt: sometimes(50, moment(16)),
  });
}
