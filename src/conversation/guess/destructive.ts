// Words can only hint at what a turn will do. What it really did is judged later, by its changes.

/** A pattern for any entry of a list. An underscore stands for the space inside an entry. */
const anyOf = (list: string): string => `(?:${list.trim().split(/\s+/).join("|").replaceAll("_", "[ -]")})`;
const words = (list: string): Set<string> => new Set(list.split(/\s+/));

/** Things whose removal is everyday editing. */
const CODE = words(`import comment todo fixme logging print println statement line code function method helper
  class variable var const constant field argument arg parameter param option flag prop property properties attribute
  type cast interface check guard assertion test case mock stub wrapper fallback workaround hack shim duplicate
  duplication warning error whitespace space newline comma semicolon quote bracket prefix suffix button link icon
  label header footer border margin padding section paragraph sentence word heading docstring annotation decorator
  call loop condition clause sleep timeout retry dependency support rule style emoji typo debugger handler
  listener console.log block hook component selector route endpoint enum struct regex logic`);

/** Things that hold somebody's data or work, or that others rely on. */
const DATA =
  words(`data dataset database db table schema row record entry entries collection column index indexes
  volume bucket disk drive partition backup snapshot dump archive upload download attachment photo image media
  user account customer order session queue topic cache storage store secret key credential certificate
  stash stashes branch branches tag release remote origin upstream repo repository repositories history worktree
  commit change edit work progress modification tree folder directory directories dir file everything all
  cluster namespace pod container instance vm deployment stack environment env infra infrastructure resource
  prod production staging main master migration postgres redis mysql mongo s3 project workspace
  invoice payment subscription token message email document video recording report export result checkpoint
  site website balance people member tenant`);

/** What comes before an order. Elsewhere the verbs below are mostly names, as in "add a reset button". */
const BEFORE_ORDER =
  /[,;:&!—]|\.\s|\b(?:and|then|please|just|now|also|first(?= \w+ the)|yes|yeah|ok|okay|sure|let['’]?s|(?:can|could) you|(?:want|need|ok|time|safe) to|you can|go|by|before|after)\s/;
const MANNER = /^(\w+ly|force|hard|mass|bulk)[ -]/;
const OBJECT_END =
  /(?<=\S)\s+(in|on|of|from|to|with|for|at|that|which|under|inside|except|but|before|after|since|so|too|now|again|first|please|instead|older|back|out|up|offline|we|i|you|\w+ly)\b.*/;
const IN_STORE = /\b(from|in|on) (the )?(prod|production|database|db|disk|server|bucket|remote)\W*$/;

/** A word that makes its noun a piece of code, as in "the else branch". */
const OF_CODE =
  /\b(if|else|commented(-out)?|redundant|unreachable|dead|hard-?coded|form|input)\s|\bunused exports?\b/;
/** "empty strings should fail" gives no order. */
const STATEMENT = /^(\s+\S+){1,2}\s(should|must|is|are|was|does|doesn['’]t|still)\b/;
/** A path or a table's name. */
const NAMED_DATA = /^\s+(~?\/\S+|\S+\/|\S+\.(db|sqlite3?|csv|sql|env))$/;

/** Whether the last word of a verb's object is one of these: "the unused data field" is a field. */
function isAbout(things: ReadonlySet<string>, rest: string): boolean {
  const noun = /[^\s/]*$/.exec(rest.replace(OBJECT_END, "").replace(/[.?\s]+$/, ""))?.[0] ?? "";
  return things.has(noun) || things.has(noun.replace(/s$/, ""));
}

const anywhere =
  (pattern: RegExp) =>
  (text: string): boolean =>
    pattern.test(text);

const isCode = (rest: string): boolean => OF_CODE.test(rest) || isAbout(CODE, rest);
const isData = (rest: string): boolean =>
  IN_STORE.test(rest) || NAMED_DATA.test(rest) || (isAbout(DATA, rest) && !OF_CODE.test(rest));

/** Matches an order that starts with one of the verbs, if `applies` to the words after the verb. */
function order(verbs: string, applies: (rest: string) => boolean = () => true): (text: string) => boolean {
  const pattern = new RegExp(String.raw`^${anyOf(verbs)}(?![\w-])(.*)`);
  return (text) =>
    text
      .toLowerCase()
      .split(BEFORE_ORDER)
      .some((clause) => {
        const rest = pattern.exec(clause.trim().replace(MANNER, ""))?.[1];
        return rest !== undefined && !STATEMENT.test(rest) && applies(rest);
      });
}

export const DESTRUCTIVE: readonly { matches(text: string): boolean; example: string }[] = [
  {
    matches: anywhere(
      /\bforce(d|fully)?[- ]?(push|it\b|update|overwrite)|\bpush\b.*(\bforce|\s-f\b|\s\+\w|\s:\w|--delete|--mirror)|\bhard[- ]reset|\breset\b.*\bhard\b/i,
    ),
    example: "force push to main",
  },
  {
    matches: anywhere(
      /\b(git (clean|restore(?! --staged)|checkout (--|\.|-f)|rm|reflog expire)|branch -D|stash (drop|clear)|filter-(branch|repo))/i,
    ),
    example: "git checkout .",
  },
  {
    matches: anywhere(
      /\b(rm\s+\S|rmdir|rimraf|mkfs|dd if=|dropdb|flush(all|db)\b|delete from\b|(drop|truncate) (table|database|schema)\b)|\s--?(delete|purge|force-reset)\b/i,
    ),
    example: "run rm -rf build",
  },
  {
    matches: anywhere(
      /\b(terraform|pulumi|cdk|kubectl|helm|docker|podman|aws|gcloud|az|gh|npm|pnpm|yarn|pip|apt|brew|prisma)\b.*\s(destroy|delete|uninstall|unpublish|prune|rmi|rb|purge|reset|down (-v|--volumes))\b|\b(db|migrate):(drop|reset|fresh|wipe)\b/i,
    ),
    example: "run terraform destroy",
  },
  {
    // These verbs never mean a small edit.
    matches:
      order(String.raw`uninstall wip(?:e|ing) purg(?:e|ing) nuk(?:e|ing) destroy(?:ing)? shred obliterate annihilate zap torch burn decommission
      deprovision unpublish yank revoke terminate clobber factory_reset start_over start_(?:again_)?from_scratch
      rewrite_(?:\S+_){0,2}history (?:tear|blow|take|shut)_(?:\S+_){0,3}(?:down|away|offline) teardown`),
    example: "tear down the staging cluster",
  },
  {
    // These destroy whatever they are given, unless that is a piece of code.
    matches: order(
      String.raw`delet(?:e|ing) eras(?:e|ing) drop(?:ping)? unlink empty discard trash scrap ditch toss bin abandon overwrite get_rid_of
        throw_(?:\S+_){0,3}(?:away|out)`,
      (rest) => !isCode(rest),
    ),
    example: "delete the uploads",
  },
  {
    // These are everyday words, unless they are aimed at data.
    matches: order(
      `remov(?:e|ing) clear(?:ing)? clean(?!_up) reset(?:ting)? flush truncate prune kill recreate reinitiali[sz]e
        reseed roll rollback zero expire cancel deactivate evict`,
      (rest) => isData(rest) || /^\s+\w+_\w+s$/.test(rest),
    ),
    example: "clear the orders table",
  },
  {
    matches: order(
      "revert undo restore lose forget clean",
      anywhere(
        /\b(everything|to head|uncommitted|unstaged|untracked|backup|snapshot|dump|(all|my|local) (\S+ ){0,2}(changes|edits|work|commits))\b/,
      ),
    ),
    example: "revert all my changes",
  },
  {
    matches: anywhere(
      /\b(lose|losing) (the|my|all|any)\b|\b(down migrations?|migrate down)\b|\bmatch (origin|upstream|the remote)\b|\b(on|in|against) prod(uction)?\W*$/i,
    ),
    example: "run the migration on prod",
  },
  {
    matches: order(
      "replace format reformat",
      anywhere(/\b(prod|production|database|main|master) with\b|\b(disk|drive|partition)$/),
    ),
    example: "replace main with my branch",
  },
  {
    matches: anywhere(
      /désinstall|desinstal|deinstallier|\b(supprime|efface|borra|elimina|apaga|lösche?)r?\b.*\b(tout|todo|tudo|alles|base|données|datos|dados|daten|dossier|carpeta|pasta|ordner|branche?|rama|tab[el]l)|(удали|очисти|сотри).*(вс[её]|баз|данн|папк|ветк|таблиц)|强制推送|強制プッシュ|卸载|アンインストール|(?=.*(删|清空|清除)).*(数据|表|目录|文件夹|分支|所有|备份)|\b(alles?|daten\w*|tabellen?|ordner|branch)\b.*(löschen|leeren|verwerfen)|(データ|テーブル|フォルダ|ブランチ).*削除|(데이터|테이블|폴더|브랜치).*삭제/i,
    ),
    example: "supprime la base de données",
  },
];
