import { refuse } from "../refuse.ts";
import { type Program, readsNames, withFlags } from "./program.ts";

/** Programs that show names, sizes and times. None may follow links down a tree, which could lead anywhere. */
export const LISTING_PROGRAMS: Readonly<Record<string, Program>> = {
  ls: withFlags({
    flags: `-1@aAbBcCdfFgGhiklmnopqQrRsStuUvxX --all --almost-all --color? --classify --directory --full-time
      --group-directories-first --human-readable --recursive --reverse --sort= --time-style= --ignore=`,
    harmless: true,
    operands: readsNames,
    allows: ["ls -la src", "ls -d */", "ls ~/notes"],
    refuses: ["ls -RL", "ls $DIR"],
  }),
  tree: withFlags({
    flags: "-adfFhinpsC -ILP= --dirsfirst --gitignore --noreport --prune --charset= --filelimit=",
    operands(parsed, call) {
      // tree takes a value from the next word even inside a cluster, so `-Lo 2 out` has `-o out` in it.
      if (call.args.some(({ text }) => /^-[a-zA-Z]*[ILP]\D/.test(text))) refuse("tree's flags are unclear");
      readsNames(parsed, call);
    },
    allows: ["tree -L 2 -I node_modules src"],
    refuses: ["tree -o out", "tree -R -L 1", "tree -Lo 2 out", "tree *"],
  }),
  du: withFlags({
    flags: "-achkmsx -d= --max-depth= --exclude= --apparent-size --summarize --human-readable",
    harmless: true,
    operands: readsNames,
    allows: ["du -sh *"],
    refuses: ["du --files0-from=list"],
  }),
  stat: withFlags({
    // `-f` takes a format on BSD and nothing on GNU; as an operand the format names no file.
    flags: "-fLtx -c= --format= --printf=",
    harmless: true,
    operands: readsNames,
    allows: ["stat -c %s a", "stat -f %m a"],
    refuses: ["stat $(cat list)"],
  }),
  readlink: withFlags({
    flags: "-efmn",
    harmless: true,
    operands: readsNames,
    allows: ["readlink -f a"],
    refuses: ["readlink $X"],
  }),
  realpath: withFlags({
    flags: "-emqs",
    harmless: true,
    operands: readsNames,
    allows: ["realpath a"],
    refuses: ["realpath $X"],
  }),
};
