import { isOneWord } from "../arg.ts";
import type { Parsed } from "../flags.ts";
import { refuse } from "../refuse.ts";
import { type Call, type Program, readsContent, readsNothing, withFlags } from "./program.ts";

function readsOneFile(parsed: Parsed, call: Call): void {
  const { operands, late } = parsed;
  if (operands.length + late.length > 1 || !operands.every(isOneWord)) {
    refuse(`${call.name} writes to its second operand`);
  }
  readsContent(parsed, call);
}

function filter(flags: string, allowed: string, refused: string): Program {
  return withFlags({ flags, harmless: true, operands: readsContent, allows: [allowed], refuses: [refused] });
}

function checksum(name: string): [string, Program] {
  const flags = name === "shasum" ? "-bt -a=" : "-bqt --tag";
  // `-c` would read the files that another file names.
  return [name, filter(flags, `${name} a.txt`, `${name} -c sums`)];
}

/** Programs that print their files, or something made from them. */
export const TEXT_PROGRAMS: Readonly<Record<string, Program>> = {
  cat: filter("-AbeEnstTuv --number --show-all --squeeze-blank", "cat -n *.md", "cat /dev/zero"),
  head: filter("-# -qv -nc= --lines= --bytes= --quiet", "head -20 a", "head /proc/self/environ"),
  wc: filter("-clLmw --lines --words --bytes --chars", "wc -l *.ts", "wc --files0-from=list"),
  nl: filter("-p -bfhinsvw=", "nl -ba a", "nl $FILE"),
  tac: filter("-br -s=", "tac a", "tac /dev/urandom"),
  rev: filter("", "rev a", "rev /dev/tty"),
  cut: filter("-ns -bcdf= --complement --delimiter= --fields=", "cut -d: -f1 a", "cut -f1 $(cat list)"),
  paste: filter("-s -d=", "paste -sd, a", "paste /dev/zero"),
  comm: filter("-123i", "comm -12 <(sort a) <(sort b)", "comm a <(touch b)"),
  cmp: filter("-bls -n=", "cmp -s a b", "cmp /dev/zero /dev/zero"),
  fold: filter("-bs -w=", "fold -w 80 a", "fold /dev/zero"),
  expand: filter("-t=", "expand -t 2 a", "expand /dev/zero"),
  column: filter("-tx -cs=", "column -t -s, a", "column /dev/zero"),
  od: filter("-abcdovx -AjNt=", "od -An -tx1 a", "od /dev/random"),
  hexdump: filter("-bcCdovx -ns=", "hexdump -C a", "hexdump -f format a"),
  strings: filter("-a -nt=", "strings -n 8 a", "strings /proc/1/environ"),
  ...Object.fromEntries(
    ["cksum", "md5", "md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum"].map(checksum),
  ),
  tail: withFlags({
    flags: "-# -qrv -nc= --lines= --bytes= --quiet",
    operands(parsed, call) {
      if (parsed.operands.some(({ text }) => /^\+\d*[bcl]?f/.test(text))) refuse("tail +f never ends");
      readsContent(parsed, call);
    },
    allows: ["tail -n +5 a", "tail -20 logs/*.log"],
    refuses: ["tail -f a", "tail -5f a", "tail --follow a", "tail +1f a", "tail *"],
  }),
  sort: withFlags({
    flags: "-bcCdfghiMnrsuVz -kt= --reverse --unique --numeric-sort --version-sort --key= --field-separator=",
    operands: readsContent,
    allows: ["sort -t, -k2,2nr a", "sort -- *"],
    refuses: ["sort -uo b a", "sort --o=b a", "sort --compress-program=x a", "sort -T . a", "sort *"],
  }),
  uniq: withFlags({
    flags: "-cdiu -fs= --count",
    operands: readsOneFile,
    allows: ["uniq -c a"],
    refuses: ["uniq a b", "uniq - b", "uniq src/*", "uniq a -c"],
  }),
  xxd: withFlags({
    flags: "-abipu -cgls=",
    operands(parsed, call) {
      // xxd reads only a flag's first letter, and takes `-cols 8` for `-c 8`.
      const odd = call.args.some(({ text }) => text.startsWith("-") && !/^-([a-z]|[cgls]?\d+)?$/.test(text));
      if (odd) refuse("xxd takes its flags one at a time");
      readsOneFile(parsed, call);
    },
    allows: ["xxd -l 64 a"],
    refuses: ["xxd a b", "xxd -r a", "xxd -pl a b"],
  }),
  base64: withFlags({
    flags: "-dD -w= --decode",
    operands: readsOneFile,
    allows: ["base64 -d a"],
    refuses: ["base64 -o b a"],
  }),
  file: withFlags({
    flags: "-bhiL --brief --mime --mime-type --mime-encoding",
    operands: readsContent,
    allows: ["file -b a"],
    refuses: ["file -C -m magic", "file -z a.gz", "file *"],
  }),
  diff: withFlags({
    flags: `-abBcinNpqrsuwy -CUWx= --brief --recursive --unified? --color? --side-by-side --exclude=
      --ignore-all-space --strip-trailing-cr --suppress-common-lines`,
    operands({ operands }, call) {
      for (const path of operands) call.reach({ kind: "tree", path, followsLinks: true });
    },
    allows: ["diff -u a b", "diff <(sort a) <(sort b)"],
    refuses: ["diff -l a b", "diff --to-file=b a"],
  }),
  tr: withFlags({
    flags: "-cCdst",
    harmless: true,
    operands: readsNothing,
    allows: ["tr -d '\\n' < a"],
    refuses: ["tr a b < /dev/zero"],
  }),
};
